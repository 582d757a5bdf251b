"""The MODEL folder: its card, its weights and what it has seen."""
