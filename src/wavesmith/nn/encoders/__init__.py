"""Encoders, from a front end's output to frames."""
