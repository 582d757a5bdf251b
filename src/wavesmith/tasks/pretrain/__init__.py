"""Learning frame features from unlabelled audio."""
