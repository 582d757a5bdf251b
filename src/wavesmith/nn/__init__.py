"""Network parts. They know nothing of training."""
