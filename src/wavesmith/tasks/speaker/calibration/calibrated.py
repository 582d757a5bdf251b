"""A speaker model's calibration, as model.json holds it."""

import math
from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat, PositiveFloat

from wavesmith.errors import WavesmithError
from wavesmith.metrics.false_accepts import ScoreTail, fisher
from wavesmith.models.store import CARD, SavedModel
from wavesmith.settings import validated
from wavesmith.tasks.speaker.calibration.conditions import Conditions, Departure

LONGEST_CROP_SECONDS = 4.0
_NOISE_SECONDS = 1.0
"""The vector of this much speech is about half noise."""


class Odds(BaseModel):
    """Log odds that are linear in the score, on a line between those for little speech and for much."""

    short: tuple[FiniteFloat, FiniteFloat]
    long: tuple[FiniteFloat, FiniteFloat]
    """Each a slope and an offset."""
    seconds: tuple[PositiveFloat, PositiveFloat]
    """The speech in each recording for which those two hold."""
    doubt: float = Field(ge=0, le=0.5)
    """No probability is nearer than this to 0 or 1, as the speakers were too few to show more."""

    def probabilities(self, scores: np.ndarray, seconds: np.ndarray) -> np.ndarray:
        """`seconds` is (trials, 2)."""
        weights = shortness(seconds, self.seconds)[:, None]
        slopes, offsets = (weights * self.short + (1 - weights) * self.long).T
        # With less speech than was ever calibrated on, the evidence fades away.
        logits = (slopes * scores + offsets) * np.minimum(seconds.min(1) / self.seconds[0], 1)
        return 0.5 + (0.5 - self.doubt) * np.tanh(logits / 2)


class Calibration(BaseModel):
    odds: Odds
    strangers: ScoreTail
    short_strangers: ScoreTail
    """With one side or both cut short."""
    least_false_accept: PositiveFloat
    speakers: int
    conditions: Conditions
    short_conditions: Conditions
    """With the crops, which vary more."""

    @classmethod
    def of(cls, saved: SavedModel) -> "Calibration | None":
        if saved.card.calibration is None:
            return None
        return validated(cls, saved.card.calibration, f"The calibration in {saved.folder / CARD}")

    def check_rate(self, false_accept: float) -> None:
        if false_accept < self.least_false_accept:
            step = 10 ** (math.floor(math.log10(self.least_false_accept)) - 1)
            least = math.ceil(self.least_false_accept / step) * step
            raise WavesmithError(
                f"--false-accept {false_accept:g}: the calibration's {self.strangers.trials:,} non-target trials of "
                f"{self.speakers:,} speakers support no rate below {least:.2g}. "
                "Run `wavesmith calibrate` on more speakers, or give --threshold."
            )

    def departure(self, acoustics: np.ndarray, seconds: float) -> Departure:
        return (self.short_conditions if seconds < LONGEST_CROP_SECONDS else self.conditions).departure(acoustics)

    def threshold(self, false_accept: float, seconds: Sequence[float]) -> float:
        tails = [self.strangers, self.short_strangers] if min(seconds) < LONGEST_CROP_SECONDS else [self.strangers]
        return self.for_lengths(max(tail.threshold(false_accept) for tail in tails), seconds)

    def for_lengths(self, threshold: float, seconds: Sequence[float]) -> float:
        """Raised for each side that has more speech than the calibration's clips.

        The noise in a short clip's vector shrinks all its scores, those with strangers too.
        """
        noise = 1 + _NOISE_SECONDS / np.maximum(seconds, self.odds.seconds[1])
        gain = np.sqrt((1 + _NOISE_SECONDS / self.odds.seconds[1]) / noise).prod()
        return max(threshold, float(np.tanh(gain * fisher(np.array(threshold)))))


def shortness(seconds: np.ndarray, span: tuple[float, float]) -> np.ndarray:
    """For each trial, from 0 at the long end of `span` to 1 at the short. A score's noise falls as the root of time."""
    noise = np.sqrt((1 / seconds.clip(*span)).mean(1))
    most, least = np.array(span) ** -0.5
    return (noise - least) / max(most - least, 1e-9)
