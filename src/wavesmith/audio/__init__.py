"""Decoding, generating and altering sound."""
