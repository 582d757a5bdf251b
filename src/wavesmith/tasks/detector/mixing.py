"""Mixing examples of events into other sound, at levels that are measured in each example's own band."""

from dataclasses import dataclass

import numpy as np
import scipy  # Its submodules load when they are first used, which a command with nothing to do never does.

Random = np.random.Generator

_FRAME_SAMPLES = (32, 512)
_MOST_FRAMES = 64
_QUIET_QUANTILE = 0.2
_LEAST_CONTRAST = 4
"""An example is taken to have at least this many times the power of its own noise, in its band."""
_FADE_SHARE = 0.04
_SPEED_SPREAD = 0.03
_SNR_DB = (3.0, 30.0)
_LOUDEST_BED = 10
"""Other sound has at most this many times an example's amplitude, however little of it is in the example's band."""
_TRIM_DB = 35
_TRIM_FRAMES = 64
_TINY = 1e-30


@dataclass(frozen=True)
class Example:
    """The sound of one event."""

    samples: np.ndarray
    noise: np.ndarray
    """The power, by frequency, of the steady noise in which it was recorded."""
    band: np.ndarray
    """The share of the event's own power at each of those frequencies."""

    @classmethod
    def of(cls, samples: np.ndarray, surroundings: np.ndarray) -> "Example":
        """`surroundings` are the event with whatever was recorded just before and after it."""
        size = int(np.clip(2 ** int(np.log2(max(len(samples) / 4, 1))), *_FRAME_SAMPLES))
        power = _powers(samples, size).mean(0)
        quiet = np.quantile(_powers(surroundings, size), _QUIET_QUANTILE, axis=0) / -np.log1p(-_QUIET_QUANTILE)
        # A steady whistle is never quiet in time, but it is narrow.
        noise = scipy.ndimage.median_filter(quiet, size // 16 + 1, mode="nearest")
        band = np.maximum(power - 2 * noise, 0) * (power / (power + 2 * noise + _TINY)) ** 2 + power * 1e-6 + _TINY
        band /= band.sum()
        noise *= min(1, band @ power / (_LEAST_CONTRAST * (band @ noise) + _TINY))
        return cls(samples.astype(np.float32), noise, band)

    def level_of(self, samples: np.ndarray) -> float:
        """The amplitude of any sound in this example's band."""
        return float(np.sqrt(self.band @ _powers(samples, 2 * len(self.band) - 2).mean(0) + _TINY))

    def varied(self, random: Random) -> np.ndarray:
        """A little faster or slower, and with no click at either end."""
        size = scipy.fft.next_fast_len(len(self.samples), real=True)
        new_size = scipy.fft.next_fast_len(round(size * np.exp(random.normal(0, _SPEED_SPREAD))), real=True)
        samples = scipy.fft.irfft(scipy.fft.rfft(self.samples, size), new_size) * (new_size / size)
        samples = samples[: max(1, len(self.samples) * new_size // size)]
        ramp = np.arange(1, len(samples) + 1) / np.clip(_FADE_SHARE * len(samples), 1, _FRAME_SAMPLES[0])
        return samples * np.minimum(1, np.minimum(ramp, ramp[::-1]), dtype=np.float32)

    def bed(self, length: int, other: np.ndarray | None, random: Random) -> np.ndarray:
        """Sound for it to be heard in: noise like its own, which hides where it was cut, or `other`, or both."""
        bed = np.zeros(length, np.float32)
        level = self.level_of(self.samples)
        has_noise = other is None or random.random() < 0.75
        if has_noise:
            noise = self._noise_like_its_own(length, random)
            bed += noise * min(amplitude(random.uniform(-2, 10)), level / self.level_of(noise) / amplitude(_SNR_DB[0]))
        if other is not None and (not has_noise or random.random() < 0.6):
            gain = level / self.level_of(other) / amplitude(random.uniform(*_SNR_DB) + _SNR_DB[0])
            bed += other * min(gain, _LOUDEST_BED * float(self.samples.std()) / (float(other.std()) + _TINY))
        return bed

    def gain_in(self, bed: np.ndarray, random: Random) -> float:
        """For a recording that keeps its level: about as loud as it was recorded, or else at any clear level."""
        snr_db = 20 * np.log10(self.level_of(self.samples) / self.level_of(bed))
        wanted = random.uniform(*_SNR_DB) if random.random() < 0.5 else snr_db + random.uniform(-6, 4)
        return amplitude(np.clip(max(wanted, _SNR_DB[0]) - snr_db, -50, 20))

    def _noise_like_its_own(self, length: int, random: Random) -> np.ndarray:
        size = scipy.fft.next_fast_len(length, real=True)
        places = np.linspace(0, len(self.noise) - 1, size // 2 + 1)
        gains = np.interp(places, np.arange(len(self.noise)), np.sqrt(self.noise)).astype(np.float32)
        return scipy.fft.irfft(scipy.fft.rfft(random.standard_normal(size, np.float32)) * gains, size)[:length]


def amplitude(decibels: float) -> float:
    return float(10 ** (decibels / 20))


def sounding_span(samples: np.ndarray) -> tuple[int, int]:
    """A clip without any near silence at its ends."""
    edges = np.unique(np.linspace(0, len(samples), _TRIM_FRAMES + 1).astype(int))
    power = np.add.reduceat(np.square(samples, dtype=float), edges[:-1]) / np.diff(edges)
    loud = np.flatnonzero(power >= power.max() / amplitude(_TRIM_DB) ** 2)
    return int(edges[loud[0]]), int(edges[loud[-1] + 1])


def _powers(samples: np.ndarray, size: int) -> np.ndarray:
    """(frames, size / 2 + 1), scaled so that white noise of variance 1 has the power 1."""
    padded = np.pad(samples, (0, max(size - len(samples), 0)))
    hop = max(size // 2, len(padded) // _MOST_FRAMES)
    frames = np.lib.stride_tricks.sliding_window_view(padded, size)[::hop].astype(np.float32)
    window = np.hanning(size)
    return np.abs(scipy.fft.rfft(frames * (window / np.linalg.norm(window)))) ** 2
