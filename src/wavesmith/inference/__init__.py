"""Storing models and running them."""
