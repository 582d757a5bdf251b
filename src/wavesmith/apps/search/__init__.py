"""Searching an index of sounds by example."""
