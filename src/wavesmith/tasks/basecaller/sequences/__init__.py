"""Bases as letters and as numbers, and their alignment."""
