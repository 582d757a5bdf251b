"""The JSON that the server answers with."""

from dataclasses import asdict
from typing import Any

from pydantic import BaseModel

from wavesmith.apps.diarization.results import Speaker


class Failure(BaseModel):
    error: str
    kind: str


class Health(BaseModel):
    status: str
    task: str
    operations: list[str]
    needs_token: bool
    limits: dict[str, int | float]


class Answer(BaseModel):
    warnings: list[str]
    warning_kinds: list[str]
    """One word for each warning, by which a program can tell them apart."""

    @classmethod
    def fields_of(cls, result: Any, model: Any) -> dict[str, Any]:
        """From what the model's method returned."""
        return asdict(result)


class Embedding(Answer):
    """The recording's unit vector. The dot product of two is their score."""

    embedding: list[float]

    @classmethod
    def fields_of(cls, result: Any, model: Any) -> dict[str, Any]:
        return {"embedding": result.tolist()}


class Verdict(Answer):
    score: float
    probability: float | None
    same: bool | None
    threshold: float | None
    speech: list[list[tuple[float, float]]]


class Match(Answer):
    """Who of the gallery speaks. The name is null for someone unknown."""

    name: str | None
    score: float


class Enrolment(Answer):
    added: int
    people: int
    clips: int
    name: str
    """As the gallery spells it."""
    ids: list[str]
    """Those of the new clips, by which they can be removed."""


class Person(BaseModel):
    name: str
    clips: list[str]


class People(BaseModel):
    people: list[Person]


class Turn(BaseModel, from_attributes=True):
    start: float
    end: float
    speaker: str


class Diarization(Answer):
    """Who speaks when. The gallery's people, if there is one, get their names."""

    turns: list[Turn]
    speakers: list[Speaker]

    @classmethod
    def fields_of(cls, result: Any, model: Any) -> dict[str, Any]:
        return {"turns": result.turns, "speakers": result.speakers}


class Prediction(Answer):
    """The recording's label, which is empty for none of the classes, and each class's probability."""

    label: str
    confidence: float
    probabilities: dict[str, float]
    labels: list[str]
    nearest: str
    unfamiliar: bool


class Event(BaseModel, from_attributes=True):
    start: float
    end: float
    label: str
    confidence: float


class Detection(Answer):
    """The events in the recording."""

    events: list[Event]

    @classmethod
    def fields_of(cls, result: Any, model: Any) -> dict[str, Any]:
        return {"events": result}


class Features(Answer):
    """A vector for each frame."""

    features: list[list[float]]
    frame_seconds: float

    @classmethod
    def fields_of(cls, result: Any, model: Any) -> dict[str, Any]:
        return {"features": result.tolist(), "frame_seconds": model.frame_seconds}


class Outputs(Answer):
    """The outputs of a task of your own."""

    outputs: list[float]

    @classmethod
    def fields_of(cls, result: Any, model: Any) -> dict[str, Any]:
        return {"outputs": result.tolist()}


class Estimate(Answer):
    """The recording's predicted value, and the ends of its 90% prediction interval."""

    value: float
    low: float
    high: float


class Anomaly(Answer):
    """How unusual the recording is, and whether that passes the model's threshold."""

    score: float
    anomalous: bool


BY_OPERATION: dict[str, type[Answer]] = {
    "embed": Embedding,
    "classify": Prediction,
    "detect": Detection,
    "identify": Match,
    "diarize": Diarization,
    "features": Features,
    "predict": Outputs,
}
_PREDICTED_BY_TASK: dict[str, type[Answer]] = {"regressor": Estimate, "anomaly": Anomaly}


def answer_to(operation: str, task: str) -> type[Answer]:
    if operation == "predict":
        return _PREDICTED_BY_TASK.get(task, Outputs)
    return BY_OPERATION[operation]
