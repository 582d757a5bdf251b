"""The JSON that the server answers with."""

from pydantic import BaseModel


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


class Embedding(Answer):
    embedding: list[float]


class Verdict(Answer):
    score: float
    probability: float | None
    same: bool | None
    threshold: float | None
    speech: list[list[tuple[float, float]]]


class Match(Answer):
    name: str | None
    score: float


class Enrolment(Answer):
    added: int
    people: int
    clips: int


class Turn(BaseModel):
    start: float
    end: float
    speaker: str


class Speaker(BaseModel):
    label: str
    seconds: float
    share: float
    name: str | None
    score: float | None
    channel: int | None


class Diarization(Answer):
    turns: list[Turn]
    speakers: list[Speaker]


class Prediction(Answer):
    label: str
    confidence: float
    probabilities: dict[str, float]
    labels: list[str]


class Event(BaseModel):
    start: float
    end: float
    label: str
    confidence: float


class Detection(Answer):
    events: list[Event]


class Features(Answer):
    features: list[list[float]]
    frame_seconds: float


class Outputs(Answer):
    outputs: list[float]
