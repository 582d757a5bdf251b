"""From raw reads to files of calls."""
