"""From a network's scores to bases with qualities."""
