"""What a speaker model's scores mean, and for which audio."""
