"""`train basecaller`."""
