"""Other people's released models: which have names, and fetching them."""
