"""Watching a run from outside the engine."""

from typing import Any

from torch import nn

from wavesmith.engine.recipe import Figures


class Observer:
    """Called on the main process only."""

    def record(self, record: dict[str, Any]) -> None:
        """A line has gone into metrics.jsonl."""

    def validated(self, step: int, progress: float, figures: Figures, objective: nn.Module) -> None:
        """A validation is saved. A WavesmithError from here stops every process."""
