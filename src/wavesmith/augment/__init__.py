"""Data augmentation: one set of effects, behind both [augment] and [distortions]."""
