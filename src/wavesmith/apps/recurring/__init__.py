"""Recurring voices: the speakers of an index's recordings, linked into people."""
