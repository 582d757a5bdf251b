"""Other tools' models as ours."""
