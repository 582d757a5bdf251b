"""Where in the spectrum the energy of some recordings lies, and the sample rate that keeps it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wavesmith.audio.decode import MAX_RATE, SAMPLE_RATE

_BAND_HZ = 500
_EDGES_HZ = np.arange(0, MAX_RATE // 2 + _BAND_HZ + 1, _BAND_HZ)
_RUMBLE_HZ = 200
"""Wind and handling, which can outweigh a call a thousandfold, lie below this."""
_FRAME_SECONDS = 0.02
_STEADY = 3
"""A band of steady noise is seldom this many times its median."""
_LEAST_ACTIVITY = 1e-3
_LOST_SHARE = 0.03
_USABLE = 0.95
"""Of half the rate. The resampler's filter takes the rest."""
_ULTRASONIC_RATE = 50_000
_RATES = (SAMPLE_RATE, 22_050, 32_000, 44_100, 48_000, 64_000, 96_000, 128_000, 192_000, 256_000, 384_000, 500_000)


@dataclass(frozen=True)
class Bandwidth:
    """Each recording counts equally, however loud."""

    shares: np.ndarray
    """(2, bands): of all energy, and of what rises above the steady background."""
    highest_rate: int

    @classmethod
    def of(cls, recordings: Sequence[tuple[np.ndarray, int]]) -> "Bandwidth":
        """From samples at their own rates."""
        shares = [_shares(samples, rate) for samples, rate in recordings if len(samples) >= _FRAME_SECONDS * rate]
        mean = np.mean(shares, 0) if shares else np.zeros((2, len(_EDGES_HZ) - 1))
        return cls(mean, max((rate for _, rate in recordings), default=SAMPLE_RATE))

    def share_above(self, hertz: float) -> float:
        return float(self.shares[:, _EDGES_HZ[:-1] >= hertz].sum(1).max())

    @property
    def rate(self) -> int:
        """The lowest that loses next to nothing, and no more than the files have. Never under 16 kHz."""
        enough = next((rate for rate in _RATES if self.share_above(_USABLE * rate / 2) <= _LOST_SHARE), MAX_RATE)
        return max(min(enough, self.highest_rate), SAMPLE_RATE)


def least_rate_by_rule(model_rate: int) -> int:
    """For a model whose sounds were not measured. Its rate was raised for them, so they lie high in its band."""
    if model_rate <= SAMPLE_RATE:
        return 0
    if model_rate < _ULTRASONIC_RATE:
        return model_rate // 3
    return max(model_rate // 2, _ULTRASONIC_RATE)


def _shares(samples: np.ndarray, rate: int) -> np.ndarray:
    size = round(_FRAME_SECONDS * rate)
    frames = samples[: len(samples) // size * size].astype(np.float32).reshape(-1, size)
    hertz = np.fft.rfftfreq(size, 1 / rate)
    centred = frames - frames.mean(1, keepdims=True)
    power = np.abs(np.fft.rfft(centred * np.hanning(size).astype(np.float32))) ** 2 * (hertz > _RUMBLE_HZ)
    bands = np.add.reduceat(power, np.searchsorted(hertz, _EDGES_HZ[hertz[-1] > _EDGES_HZ]), axis=1)
    energy = bands.sum(0)
    activity = np.maximum(bands - _STEADY * np.median(bands, 0), 0).sum(0)
    if activity.sum() < _LEAST_ACTIVITY * energy.sum():
        activity = energy
    shares = np.zeros((2, len(_EDGES_HZ) - 1))
    shares[:, : len(energy)] = [part / max(part.sum(), 1e-30) for part in (energy, activity)]
    return shares
