"""The model folders of Dorado and Bonito."""
