"""A run of a user's own task in its report."""

from typing import Any

from wavesmith.reports.history import History
from wavesmith.reports.page import Panel, Result


def result(figures: dict[str, Any]) -> Result:
    return Result("Loss", figures["loss"], None, False, f"{figures['recordings']:,} recordings")


def panels(history: History, audio: bool) -> list[Panel]:
    return []
