"""The tasks. Each declares itself in its task.py, and has one line in registry.py."""
