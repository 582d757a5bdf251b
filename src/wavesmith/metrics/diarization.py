"""The diarization error rate (DER)."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from wavesmith.timed import Annotation


class DiarizationErrors(NamedTuple):
    """In seconds. Two people who speak at once count twice."""

    speech: float
    missed: float
    false_alarm: float
    confusion: float

    @property
    def rate(self) -> float:
        """Where nobody speaks, any error is a rate of 1."""
        wrong = self.missed + self.false_alarm + self.confusion
        return wrong / self.speech if self.speech else float(wrong > 0)


def total_errors(errors: Iterable[DiarizationErrors]) -> DiarizationErrors:
    return DiarizationErrors(*np.reshape(list(errors), (-1, 4)).sum(0).tolist())


def diarization_errors(
    reference: Sequence[Annotation],
    found: Sequence[Annotation],
    scored: Sequence[Annotation] | None = None,
    collar: float = 0.0,
) -> DiarizationErrors:
    """After the best one-to-one mapping of speakers, with overlap scored.

    Only the `scored` regions count, less `collar` seconds on each side of every start and end in the reference.
    """
    from scipy.optimize import linear_sum_assignment

    reference = [turn for turn in reference if turn.end > turn.start]
    forgiven = [Annotation(time - collar, time + collar) for turn in reference for time in (turn.start, turn.end)]
    edges = np.unique(_times([*reference, *found, *forgiven, *(scored or ())]))
    if len(edges) < 2:
        return DiarizationErrors(0.0, 0.0, 0.0, 0.0)
    seconds = np.diff(edges) * ~_covered(forgiven, edges)
    if scored is not None:
        seconds *= _covered(scored, edges)
    truth = _activity(reference, edges)
    guess = _activity(found, edges)
    together = (truth * seconds) @ guess.T
    correct = together[linear_sum_assignment(together, maximize=True)].sum()
    speaking = truth.sum(0)
    heard = guess.sum(0)
    return DiarizationErrors(
        speech=float(seconds @ speaking),
        missed=float(seconds @ (speaking - heard).clip(min=0)),
        false_alarm=float(seconds @ (heard - speaking).clip(min=0)),
        confusion=max(0.0, float(seconds @ np.minimum(speaking, heard) - correct)),
    )


def _times(spans: Sequence[Annotation]) -> np.ndarray:
    return np.reshape([(span.start, span.end) for span in spans], (-1, 2))


def _activity(turns: Sequence[Annotation], edges: np.ndarray) -> np.ndarray:
    """(speakers, intervals between edges)."""
    spans: dict[str, list[Annotation]] = {}
    for turn in turns:
        spans.setdefault(turn.speaker, []).append(turn)
    return np.array([_covered(own, edges) for own in spans.values()], bool).reshape(len(spans), len(edges) - 1)


def _covered(spans: Sequence[Annotation], edges: np.ndarray) -> np.ndarray:
    starts, ends = np.searchsorted(edges, _times(spans)).T
    steps = np.bincount(starts, minlength=len(edges)) - np.bincount(ends, minlength=len(edges))
    return steps.cumsum()[:-1] > 0
