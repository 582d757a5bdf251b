"""A regular package, so that child processes find it ahead of the `tests` that dcase_util installs."""
