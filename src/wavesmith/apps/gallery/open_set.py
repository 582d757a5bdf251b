"""Open-set figures: how often the enrolled are named, and how often strangers are."""

from typing import TypedDict

import numpy as np

from wavesmith.inference.loaded_model import ProblemEntry
from wavesmith.metrics.intervals import share_interval


class OpenSetFigures(TypedDict):
    """Rates are fractions, and None where the data has nobody of that kind."""

    named: float | None
    """Of enrolled people's clips, those given the right name: the detection and identification rate."""
    named_interval: list[float] | None
    misnamed: float | None
    """Of those clips, the share given a wrong name."""
    missed: float | None
    """Of those clips, the share called unknown."""
    accuracy: float | None
    """Of those clips, the share whose nearest person is the right one, with no threshold."""
    false_accept_rate: float | None
    """Of strangers' clips, those given any name."""
    false_accept_interval: list[float] | None
    enrolled_clips: int
    """The number of test clips of enrolled people."""
    enrolled_speakers: int
    """The number of people who speak in those."""
    stranger_clips: int
    """The number of test clips of other people."""
    strangers: int
    """The number of people who speak in those."""


class GalleryEvaluation(OpenSetFigures):
    task: str
    people: int
    """The number in the gallery."""
    threshold: float
    """The least score that got a name."""
    asked_false_accept: float | None
    """The share of strangers for which that was set. None if it was set by hand."""
    warnings: list[str]
    problems: list[ProblemEntry]


def open_set_figures(
    speakers: np.ndarray, is_enrolled: np.ndarray, is_nearest: np.ndarray, is_accepted: np.ndarray
) -> OpenSetFigures:
    """One entry a clip. `is_nearest` says that its own speaker scored highest."""

    def share(outcome: np.ndarray, among: np.ndarray) -> float | None:
        return float(outcome[among].mean()) if among.any() else None

    def interval(outcome: np.ndarray, among: np.ndarray) -> list[float] | None:
        return share_interval(outcome[among], speakers[among]) if among.any() else None

    return OpenSetFigures(
        named=share(is_accepted & is_nearest, is_enrolled),
        named_interval=interval(is_accepted & is_nearest, is_enrolled),
        misnamed=share(is_accepted & ~is_nearest, is_enrolled),
        missed=share(~is_accepted, is_enrolled),
        accuracy=share(is_nearest, is_enrolled),
        false_accept_rate=share(is_accepted, ~is_enrolled),
        false_accept_interval=interval(is_accepted, ~is_enrolled),
        enrolled_clips=int(is_enrolled.sum()),
        enrolled_speakers=len(set(speakers[is_enrolled])),
        stranger_clips=int((~is_enrolled).sum()),
        strangers=len(set(speakers[~is_enrolled])),
    )
