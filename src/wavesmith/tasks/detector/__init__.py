"""Finding timed events in long recordings."""
