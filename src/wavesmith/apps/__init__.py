"""Jobs that use trained models: diarization, galleries and choosing among candidates."""
