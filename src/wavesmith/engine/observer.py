"""Watching a run from outside the engine."""

from typing import Any

from wavesmith.engine.recipe import Metrics, Objective


class Observer:
    """Called on the main process only."""

    def record(self, record: dict[str, Any]) -> None:
        """A line has gone into metrics.jsonl."""

    def validated(self, step: int, progress: float, metrics: Metrics, objective: Objective) -> None:
        """A validation is saved. A WavesmithError from here stops every process."""
