"""The commands: each module holds the grammar and the handlers of a few."""
