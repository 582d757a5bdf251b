"""Mixing examples of events into other sound, at levels that are measured in each example's own band."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import scipy  # Its submodules load when they are first used, which a command with nothing to do never does.

Random = np.random.Generator

_FRAME_SAMPLES = (32, 512)
_MOST_FRAMES = 32
_QUIET_QUANTILE = 0.2
_MEAN_OVER_QUIET = 2.6
"""For steady noise, the mean power over that quantile."""
_FRAMES_AN_EXAMPLE = 6
_LEAST_CONTRAST = 4
_SUBTRACTED = 2.5
"""Times the mean power of the noise, which often exceeds its mean."""
_FAINTEST = 1e-4
_CLEANED_SHARE = 0.8
_FADE_SHARE = 0.04
_SNR_DB = (7.0, 30.0)
_LOUDEST_BED = 10
"""Other sound has at most this many times an example's amplitude, however little of it is in the example's band."""
_TRIM_DB = 35
_TRIM_FRAMES = 64
_TINY = 1e-30


@dataclass(frozen=True)
class Example:
    """The sound of one event."""

    samples: np.ndarray
    cleaned: np.ndarray
    """Less the steady noise in which it was recorded. That would start and stop with it, and so give it away."""
    noise: np.ndarray
    """The power of that noise, by frequency."""
    band: np.ndarray
    """A weight for each of those frequencies, which is high where the event stands out."""

    @classmethod
    def of(cls, samples: np.ndarray, surroundings: np.ndarray) -> "Example":
        """`surroundings` are the event with whatever was recorded just before and after it."""
        samples = samples.astype(np.float32)
        size = int(np.clip(2 ** int(np.log2(max(len(samples) / _FRAMES_AN_EXAMPLE, 1))), *_FRAME_SAMPLES))
        power = frame_powers(samples, size).mean(0) + _TINY
        around = scipy.ndimage.uniform_filter1d(frame_powers(surroundings, size), 3, axis=1)
        quiet = np.quantile(around, _QUIET_QUANTILE, axis=0) * _MEAN_OVER_QUIET
        # A steady whistle is never quiet in time, but it is narrow.
        noise = scipy.ndimage.median_filter(quiet, 2 * (size // 32) + 1, mode="nearest").clip(_TINY, None)
        floor = noise + _FAINTEST * power.max()
        contrast = power / floor
        if contrast.max() < _LEAST_CONTRAST:  # Nothing stands out, so the steady sound is the event.
            return cls(samples, samples, noise / _LEAST_CONTRAST**4, power / power.sum())
        band = np.maximum(contrast - _LEAST_CONTRAST / 2, 0) / floor
        return cls(samples, _without_noise(samples, noise), noise, band / band.sum())

    @property
    def stands_out(self) -> bool:
        return self.cleaned is not self.samples

    @cached_property
    def level(self) -> float:
        return self.level_of(self.samples)

    def level_of(self, samples: np.ndarray) -> float:
        """The amplitude of any sound in this example's band."""
        return float(np.sqrt(self.band @ frame_powers(samples, 2 * len(self.band) - 2).mean(0) + _TINY))

    def varied(self, speed_spread: float, random: Random) -> np.ndarray:
        """Faster or slower, higher or lower, and with no click at either end."""
        size = scipy.fft.next_fast_len(len(self.samples), real=True)
        new_size = scipy.fft.next_fast_len(round(size * np.exp(random.normal(0, speed_spread))), real=True)
        source = self.cleaned if random.random() < _CLEANED_SHARE else self.samples
        spectrum = scipy.fft.rfft(source, size)
        middle = self.band @ np.linspace(0, len(spectrum), len(self.band))
        shift = round(middle * random.normal(0, speed_spread))
        spectrum = np.pad(spectrum, (max(shift, 0), 0))[max(-shift, 0) :]
        samples = scipy.fft.irfft(spectrum, new_size) * (new_size / size)
        samples = samples[: max(1, len(self.samples) * new_size // size)]
        ramp = np.arange(1, len(samples) + 1) / np.clip(_FADE_SHARE * len(samples), 1, _FRAME_SAMPLES[0])
        return samples * np.minimum(1, np.minimum(ramp, ramp[::-1]), dtype=np.float32)

    def bed(self, length: int, other: np.ndarray | None, random: Random) -> np.ndarray:
        """Sound for it to be heard in: noise like its own, which hides where it was cut, or `other`, or both."""
        bed = np.zeros(length, np.float32)
        level = self.level
        has_noise = other is None or random.random() < 0.75
        if has_noise:
            noise = self._noise_like_its_own(length, random)
            bed += noise * min(amplitude(random.uniform(-6, 6)), level / self.level_of(noise) / amplitude(_SNR_DB[0]))
        if other is not None and (not has_noise or random.random() < 0.6):
            gain = level / self.level_of(other) / amplitude(random.uniform(*_SNR_DB) + 3)
            bed += other * min(gain, _LOUDEST_BED * float(self.samples.std()) / (float(other.std()) + _TINY))
        return bed

    def gain_in(self, bed: np.ndarray, random: Random) -> float:
        """For a recording that keeps its level: about as loud as it was recorded, or else at any clear level."""
        snr_db = 20 * np.log10(self.level / self.level_of(bed))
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


def _without_noise(samples: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """By spectral subtraction."""
    size = 2 * len(noise) - 2
    padded = np.pad(samples, (size // 2, size))
    spectrum = scipy.fft.rfft(np.lib.stride_tricks.sliding_window_view(padded, size)[:: size // 2] * _window(size))
    power = scipy.ndimage.uniform_filter(np.abs(spectrum) ** 2, 3).clip(_TINY, None)
    frames = scipy.fft.irfft(spectrum * np.sqrt(np.maximum(1 - _SUBTRACTED * noise / power, 0)))
    joined = (frames[:-1, size // 2 :] + frames[1:, : size // 2]).ravel() / _window(size).max()
    return joined[: len(samples)].astype(np.float32)


def frame_powers(samples: np.ndarray, size: int) -> np.ndarray:
    """(frames, size / 2 + 1), scaled so that white noise of variance 1 has the power 1."""
    if len(samples) < size:
        samples = np.pad(samples, (0, size - len(samples)))
    firsts = np.arange(0, len(samples) - size + 1, max(size // 2, len(samples) // _MOST_FRAMES))
    return np.abs(scipy.fft.rfft(samples[firsts[:, None] + np.arange(size)] * _window(size))) ** 2


@cache
def _window(size: int) -> np.ndarray:
    window = np.hanning(size + 1)[:-1]
    return window / np.linalg.norm(window)
