"""A run of a user's own task in its report, and on a terminal."""

from typing import Any

from wavesmith.reports.page import Result
from wavesmith.reports.presenter import Presenter


def _loss(metrics: dict[str, Any]) -> Result:
    return Result("Loss", metrics["loss"], None, False, f"{metrics['recordings']:,} recordings")


def _loss_text(metrics: dict[str, Any]) -> str:
    return f"Loss  {metrics['loss']:.4f}"


CUSTOM_PRESENTER = Presenter(headline=_loss, text=_loss_text)
