"""Synthetic current, from a table of levels or fitted to real chunks."""
