"""The manual's generated pages. `scripts/write_reference.py` writes them."""
