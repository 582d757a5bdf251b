"""model.json: what a model is, and what is known of it."""

from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel

from wavesmith.audio.bandwidth import least_rate_by_rule, lowest_rate_for
from wavesmith.audio.decode import SAMPLE_RATE
from wavesmith.errors import WavesmithError, some_of
from wavesmith.files import read_json
from wavesmith.migrations import FORMAT, MODEL_MIGRATIONS, migrated
from wavesmith.settings import Section, check, validated

S = TypeVar("S", bound=Section)


class Card(BaseModel):
    format: int = FORMAT
    task: str
    settings: dict[str, Any]
    labels: list[str] = []
    """The training classes, in order."""
    preprocessing: dict[str, Any]
    thresholds: dict[str, float] = {}
    calibration: dict[str, Any] | None = None
    """What a speaker model's scores mean by the seconds of speech, and for which audio."""
    figures: dict[str, Any] = {}
    """The metrics on validation data. Empty if nothing was ever fitted here."""
    seen_speakers: dict[str, list[str]] = {}
    """The speakers in `training` and in `validation`, those of any --init model included."""
    imported: str | None = None
    """The format that these weights, or those that they were trained from, came in."""
    licence: str | None = None
    """The terms of those weights, where they are known."""
    export: dict[str, Any] | None = None
    """How an exported graph compared with its source."""
    weights_digest: str | None = None
    """Of the file of weights, or of the graph, that this card describes."""

    @property
    def sample_rate(self) -> int:
        return int(self.preprocessing.get("sample_rate") or SAMPLE_RATE)

    @property
    def least_rate(self) -> int:
        """Audio at a lower rate cannot hold what the model listens for."""
        unmeasured = 0 if self.imported else least_rate_by_rule(self.sample_rate)
        return int(self.preprocessing.get("least_rate", unmeasured)) or lowest_rate_for(self.sample_rate)

    @property
    def sensor_scale(self) -> float:
        """By which a sensor's samples are multiplied. 0 if the model was not trained on any."""
        return float(self.settings.get("data", {}).get("scale") or 0)

    def tables(self, kind: type[S], source: object) -> S:
        """Only the settings that `kind` names, so that a model opens whatever has become of those of training."""
        if missing := {"encoder"} & kind.model_fields.keys() - self.settings.keys():
            raise WavesmithError(f"{source}: is damaged: its settings lack {some_of(missing)}.")
        return check(kind, {name: table for name, table in self.settings.items() if name in kind.model_fields}, source)


def with_least_rate(preprocessing: dict[str, Any], least_rate: int | None) -> dict[str, Any]:
    return preprocessing if least_rate is None else preprocessing | {"least_rate": least_rate}


def read_card(path: Path) -> Card:
    return validated(Card, migrated(read_json(path), MODEL_MIGRATIONS, path), path)
