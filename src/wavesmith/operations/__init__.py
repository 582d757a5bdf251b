"""Running a model over recordings: each operation declared once, with the files that it writes."""
