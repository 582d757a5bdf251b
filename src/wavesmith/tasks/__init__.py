"""The tasks. Each is a package with presets/*.toml and a `task` module that defines TASK."""

TASK_NAMES = ("speaker", "classifier")
