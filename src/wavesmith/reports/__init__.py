"""Self-contained HTML pages: of a run, of several runs, and of a study."""
