"""Galleries: enrolled people, and naming them in new recordings."""
