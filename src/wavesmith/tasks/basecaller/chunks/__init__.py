"""Training folders of labelled chunks, and the sequence that they hold."""
