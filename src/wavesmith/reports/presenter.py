"""How a task shows its results."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from wavesmith.reports.history import History
from wavesmith.reports.page import Panel, Result


@dataclass(frozen=True, kw_only=True)
class Presenter:
    headline: Callable[[dict[str, Any]], Result]
    """From the metrics of a validation or an evaluation."""
    text: Callable[[dict[str, Any]], str]
    """The same metrics, for a terminal."""
    panels: Callable[[History, bool], list[Panel]] = lambda history, with_audio: []
    paired_gain: Callable[[dict[str, Any], dict[str, Any], dict[str, Any]], list[float]] | None = None
    """The 95% interval of one run's headline less another's, from the first's metrics and the `outcomes` in both
    runs' details."""
