"""Local speaker segmentation, for diarization. Its models are imported, not trained."""
