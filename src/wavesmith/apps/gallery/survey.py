"""How a gallery's own people score against themselves and each other, and the threshold that follows."""

from dataclasses import dataclass

import numpy as np

from wavesmith.apps.gallery.voices import Voices
from wavesmith.errors import WavesmithError
from wavesmith.metrics.false_accepts import ScoreTail
from wavesmith.notices import Notice

FALSE_ACCEPT = 0.01
ENOUGH_PEOPLE = 15
"""With fewer, their scores against each other say too little about strangers."""
_MOST_SCORES = 20_000_000
_MOST_PEOPLE_SAMPLED = 2000
_SAME_VOICE = 0.8
"""Of the way from a stranger's usual score to a person's own."""
_FURTHEST_EXTRAPOLATION = 100


@dataclass(frozen=True)
class Survey:
    strangers: ScoreTail | None
    """Clips against other people. None with one person."""
    own: float | None
    """The usual score of a clip against the rest of its person's. None if nobody has two."""

    @classmethod
    def of(cls, voices: Voices) -> "Survey":
        random = np.random.default_rng(0)
        people = random.permutation(np.flatnonzero(voices.counts > 1))[:_MOST_PEOPLE_SAMPLED]
        own = float(np.median([np.median(voices.own_scores(person)) for person in people])) if len(people) else None
        if len(voices.names) < 2:
            return cls(None, own)
        rows = random.permutation(len(voices))[: max(1, _MOST_SCORES // len(voices.names))]
        is_other = voices.owners[rows, None] != np.arange(len(voices.names))
        scores = (voices.vectors[rows] @ voices.centres.T)[is_other]
        return cls(ScoreTail.of(_without_same_voices(scores, own or 1.0, len(voices.names))), own)

    def between(self, share: float, stranger: float | None = None) -> float:
        """The score this far from a stranger's usual one to a person's own."""
        if stranger is None:
            stranger = self.strangers.median if self.strangers else 0.0
        return stranger + share * ((self.own or 1.0) - stranger)


@dataclass(frozen=True)
class OperatingPoint:
    threshold: float
    warnings: tuple[Notice, ...] = ()
    calibrated: float | None = None
    """The threshold that the model's calibration asks for, where that counts."""
    rate: float | None = None
    """The false-accept rate for which it was set."""


def for_rate(rate: float, compared: int, voices: Voices, survey: Survey, pairs: ScoreTail | None) -> OperatingPoint:
    """The threshold at which this share of strangers gets the name of one of `compared` people.

    `pairs` are the strangers' scores in the model's calibration.
    """
    people = len(voices.names)
    each = rate / compared
    # Few people seldom include a pair who sound alike, so their tail is too light: by half, among 15.
    caution = 1 + min(ENOUGH_PEOPLE / people, 1) ** 2
    thresholds = [survey.strangers.threshold(each / caution)] if survey.strangers else []
    trials = survey.strangers.trials if survey.strangers else 0
    remedy = "Calibrate the model with `wavesmith calibrate`, enrol more people, or give --threshold."
    calibrated = None
    if people < ENOUGH_PEOPLE and pairs:
        # A centre is a mean brought back to unit length, which lifts every score against it.
        lift = 1 / np.median([np.linalg.norm(voices.vectors[rows].mean(0)) for rows in voices.rows])
        calibrated = min(float(lift * pairs.threshold(each)), 1.0)
        thresholds.append(calibrated)
        trials = max(trials, pairs.trials)
    elif people == 1:
        raise WavesmithError(f"One person and a model with no calibration give no stranger's score to go by. {remedy}")
    elif people < ENOUGH_PEOPLE:
        warning = (
            f"{people} people and a model with no calibration cannot hold a false-accept rate, so the threshold is "
            f"at least halfway from their scores against each other to their own. {remedy}"
        )
        return OperatingPoint(max(*thresholds, survey.between(0.5)), (Notice("threshold", warning),), rate=rate)
    if each * trials * _FURTHEST_EXTRAPOLATION < 1:
        warning = (
            f"A false-accept rate of {rate:g} among {compared:,} people is far beyond what {trials:,} trials can show, "
            "so the threshold is extrapolated. `wavesmith evaluate GALLERY DATA` measures it."
        )
        return OperatingPoint(max(thresholds), (Notice("threshold", warning),), calibrated, rate)
    return OperatingPoint(max(thresholds), (), calibrated, rate)


def _without_same_voices(scores: np.ndarray, own: float, people: int) -> np.ndarray:
    """Two names for one voice would pass for strangers who sound alike, and nobody would reach the threshold."""
    median, quartile = np.quantile(scores, [0.5, 0.75])
    deviation = (quartile - median) / 0.6745
    unlikely = median + deviation * np.sqrt(2 * np.log(20 * len(scores))) if people >= ENOUGH_PEOPLE else median
    return scores[scores <= max(unlikely, median + _SAME_VOICE * (own - median))]
