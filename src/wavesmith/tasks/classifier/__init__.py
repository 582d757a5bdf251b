"""Classification: one label for each recording."""
