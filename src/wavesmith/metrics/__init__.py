"""Metrics, as plain functions over whole arrays."""
