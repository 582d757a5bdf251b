"""Losses, with the layers that only they need."""
