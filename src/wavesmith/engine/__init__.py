"""The training loop and its parts, shared by every task."""
