"""Checking a table by ear: its decisions, its sounds, and the commands that follow from them."""
