"""From the network's outputs to a score: one for a recording, or one for each window of it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from wavesmith.audio.clips import Clip
from wavesmith.audio.decode import MIN_SECONDS
from wavesmith.errors import AudioError
from wavesmith.inference.pipeline import Outputs, Pipeline
from wavesmith.inference.runtime import Runtime
from wavesmith.models.card import Card
from wavesmith.notices import Notice
from wavesmith.windows import Window, sliding_windows


@dataclass(frozen=True)
class Anomaly:
    score: float
    """A higher one is stranger. Normal recordings score about 0, give or take 1."""
    anomalous: bool
    """Whether the score is above the model's threshold."""


@dataclass(frozen=True)
class ScoredWindow:
    start: float
    """In seconds of the whole file."""
    end: float
    score: float
    anomalous: bool


class Scores(NamedTuple):
    columns: np.ndarray
    """The recording's score, and then each view's."""
    strangest: int
    """The first sample of its strangest window."""


def score_pipeline(card: Card, runtime: Runtime) -> Pipeline[Scores]:
    size = round(card.preprocessing["window_seconds"] * card.sample_rate)
    return Pipeline(runtime, partial(_whole_windows, size=size), _scores, card.sample_rate)


def pooled(windows: np.ndarray) -> np.ndarray:
    """A recording's scores, from its windows'. The longer it is, the stranger one window must be to decide."""
    return np.asarray(np.logaddexp.reduce(windows, axis=0) - np.log(len(windows)))


def _whole_windows(clip: Clip, size: int) -> Iterator[Window]:
    """Silent ones too, since a machine that has stopped is unusual."""
    length = 0
    for window in sliding_windows(clip.blocks, size, size, align_end=True):
        length = len(window.samples)
        if length >= MIN_SECONDS * clip.rate or clip.is_accepted:
            yield window
    if length < MIN_SECONDS * clip.rate and not clip.is_accepted:
        raise AudioError(clip.name, "short", f"is shorter than {MIN_SECONDS} s")
    if length < size / 2:
        text = f"Sound much shorter than the model's window of {size / clip.rate:g} s may seem strange for that alone."
        clip.notices.append(Notice("short", text))


def _scores(clip: Clip, outputs: Outputs) -> Scores:
    starts, rows = zip(*((window.start, output) for window, output in outputs), strict=True)
    windows = np.array(rows, float)
    return Scores(pooled(windows), starts[windows[:, 0].argmax()])
