"""Readers of the folders and lists that name recordings."""
