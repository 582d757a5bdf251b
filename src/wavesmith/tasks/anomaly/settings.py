"""The anomaly task's settings."""

from typing import Annotated

from pydantic import Field

from wavesmith.data.settings import GroupedDataSettings
from wavesmith.engine.settings import EngineSettings
from wavesmith.nn.frontends.mel import MelSettings
from wavesmith.settings import AUTO, Auto, Section


class NormalDataSettings(GroupedDataSettings):
    normal: tuple[str, ...] = ()
    """The labels of normal recordings. Unset finds the usual names, such as normal and healthy, or else takes all."""


class AnomalySettings(Section):
    false_alarm: float = Field(0.05, gt=0, le=0.5)
    """The share of new normal recordings that may pass the threshold."""
    window_seconds: Annotated[float, Field(ge=0.1, le=3600)] | Auto = AUTO
    """The stretch that is scored at once. auto is the usual length of a recording, up to 10 s for sound."""
    most_windows: int = Field(2000, ge=8, le=50_000)
    """The most windows that are learned from. They are drawn evenly from the recordings."""


class AnomalyTaskSettings(EngineSettings):
    features: MelSettings = MelSettings()
    data: NormalDataSettings = NormalDataSettings()
    anomaly: AnomalySettings = AnomalySettings()

    def unused(self) -> dict[str, str]:
        tables = ("optimiser", "schedule", "validation", "checkpoints", "tracking")
        unused = dict.fromkeys((*tables, "budget.steps", "budget.epochs"), "an anomaly model is fitted at once")
        return unused | {"data.validation_share": "each recording is held out in turn"}
