"""Where in the spectrum some labelled sounds lie, and the sample rates that hold them."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median_high, median_low
from typing import NamedTuple

import numpy as np

from wavesmith.audio.decode import LOWEST_SOUND_RATE, MAX_RATE, SAMPLE_RATE

FRAME_SECONDS = 0.02
SLOW_RATE = 1_000
"""All that a lower rate holds lies in the first band, and is of no use to a model of sound."""
_BAND_HZ = 500
_LOWER_EDGES_HZ = np.arange(0, MAX_RATE // 2, _BAND_HZ)
_RUMBLE_HZ = 200
"""Wind and handling, which can outweigh a call a thousandfold, lie below this."""
_STEADY = 3
"""A band of steady noise is seldom this many times its median."""
_ACTIVE_SHARE = 0.25
"""Of a band's energy, steady noise has less than this in such moments."""
_CONTRAST = 2
"""A band belongs to the marked sounds if it is this many times as strong in them as between them."""
_LEAST_FRAMES_BETWEEN = 5
_FAINTEST = 1e-4
_LOST_SHARE = 0.03
_NEXT_TO_NOTHING = 0.1
_TOO_LITTLE = 0.25
_USABLE = 0.95
"""Of half the rate. The resampler's filter takes the rest."""
_ULTRASONIC_RATE = 50_000
_RATES = (SAMPLE_RATE, 22_050, 32_000, 44_100, 48_000, 64_000, 96_000, 128_000, 192_000, 256_000, 384_000, 500_000)


def band_powers(samples: np.ndarray, rate: int) -> np.ndarray:
    """(frames, bands)."""
    size = round(FRAME_SECONDS * rate)
    frames = samples[: len(samples) // size * size].astype(np.float32).reshape(-1, size)
    hertz = np.fft.rfftfreq(size, 1 / rate)
    centred = frames - frames.mean(1, keepdims=True)
    power = np.abs(np.fft.rfft(centred * np.hanning(size).astype(np.float32))) ** 2 * (hertz > _RUMBLE_HZ)
    return np.add.reduceat(power, np.searchsorted(hertz, _LOWER_EDGES_HZ[hertz[-1] > _LOWER_EDGES_HZ]), axis=1)


class Sound(NamedTuple):
    """What one label covers of one recording."""

    label: str
    rate: int
    energy: np.ndarray
    """By band, like the next."""
    salient: np.ndarray
    """The energy that stands out from the background. All of it, if none does."""

    @classmethod
    def slow(cls, label: str, rate: int) -> "Sound":
        """At a rate under SLOW_RATE."""
        return cls(label, rate, np.ones(1), np.ones(1))

    @classmethod
    def of(cls, label: str, rate: int, marked: np.ndarray, between: np.ndarray) -> "Sound":
        """From the band powers of its own frames, and of those that no label covers."""
        energy = marked.mean(0)
        found = []
        if len(between) >= _LEAST_FRAMES_BETWEEN:
            background = between.mean(0)
            found.append((energy - background) * (energy > _CONTRAST * background))
        steady = np.median(marked, 0)
        activity = np.maximum(marked - _STEADY * steady, 0).mean(0)
        # A codec's cut-off flickers, so a band must stand out from the one below it too.
        is_active = (activity > _ACTIVE_SHARE * energy) & (activity > np.append(0, steady[:-1]))
        found.append(activity * is_active)
        return cls(label, rate, energy, next((own for own in found if own.sum() > _FAINTEST * energy.sum()), energy))


@dataclass(frozen=True)
class Bandwidth:
    """Each sound counts equally, however loud."""

    sounds: Sequence[Sound]

    def share_above(self, hertz: float) -> float:
        """Of all energy or of the salient, whichever is more."""
        shares = [[_share_above(sound.energy, hertz), _share_above(sound.salient, hertz)] for sound in self.sounds]
        return float(np.mean(shares, 0).max()) if shares else 0.0

    @property
    def top_rate(self) -> int:
        return max((sound.rate for sound in self.sounds), default=0)

    @property
    def rate(self) -> int:
        """The lowest that loses next to nothing, and no more than the files have. Sound gets 16 kHz or more."""
        if 0 < self.top_rate < LOWEST_SOUND_RATE:
            return self.top_rate
        enough = next((rate for rate in _RATES if self.share_above(_USABLE * rate / 2) <= _LOST_SHARE), MAX_RATE)
        return max(min(enough, self.top_rate), SAMPLE_RATE)

    @property
    def shared_rate(self) -> int:
        """16 kHz, unless the sounds cannot be heard at that, or are a slow sensor's."""
        return SAMPLE_RATE if self.is_heard_at(SAMPLE_RATE) and self.top_rate >= SLOW_RATE else self.rate

    @property
    def lowest_hz(self) -> int:
        return self._hertz_under(_NEXT_TO_NOTHING, MAX_RATE)

    def is_heard_at(self, rate: int) -> bool:
        return self.lowest_hz < rate / 2

    def least_rate(self, model_rate: int) -> int:
        """A recording at a lower rate holds too little of what such a model hears of the sounds."""
        return max(2 * self._hertz_under(_TOO_LITTLE, model_rate), lowest_rate_for(model_rate))

    def _hertz_under(self, share: float, heard_at: int) -> int:
        """Below this lies less than `share` of the salient sound, for half of the labels or more."""
        edges: dict[str, list[int]] = {}
        for sound in self.sounds:
            below = np.cumsum(sound.salient[: max(heard_at // 2 // _BAND_HZ, 1)])
            edges.setdefault(sound.label, []).append(_BAND_HZ * int(np.searchsorted(below, share * below[-1])))
        return median_high(map(median_low, edges.values())) if edges else 0


def lowest_rate_for(model_rate: int) -> int:
    """Whatever the sounds are. A model of vibration uses all of its band."""
    return SLOW_RATE if model_rate >= LOWEST_SOUND_RATE else round(_USABLE * model_rate)


def least_rate_by_rule(model_rate: int) -> int:
    """For a model whose sounds were not measured. Its rate was raised for them, so they lie high in its band."""
    if model_rate <= SAMPLE_RATE:
        return 0
    if model_rate < _ULTRASONIC_RATE:
        return model_rate // 3
    return max(model_rate // 2, _ULTRASONIC_RATE)


def _share_above(bands: np.ndarray, hertz: float) -> float:
    return float(bands[_LOWER_EDGES_HZ[: len(bands)] >= hertz].sum() / max(bands.sum(), 1e-30))
