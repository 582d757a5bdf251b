"""A run of a user's own task in its report, and on a terminal."""

from typing import Any

from wavesmith.reports.page import Result
from wavesmith.reports.presenter import Presenter


def headline(metrics: dict[str, Any]) -> Result:
    return Result("Loss", metrics["loss"], None, False, f"{metrics['recordings']:,} recordings")


def text(metrics: dict[str, Any]) -> str:
    return f"Loss  {metrics['loss']:.4f}"


PRESENTER = Presenter(headline=headline, text=text)
