"""Synthetic noise and rooms beyond the plain ones: clatter, hum and narrow bands; halls and distant voices."""

import numpy as np

from wavesmith.audio.decode import SAMPLE_RATE

_LOWEST_HZ = 50
_DECAY_SECONDS = (0.15, 1.8)
_DIRECT_TO_TAIL_DB = (-9, 12)
_HIGHS_HZ = 4000
_STRIKE_SAMPLES = 3200


def noise(length: int, random: np.random.Generator) -> np.ndarray:
    """A hiss or a rumble that may throb, and over it perhaps a hum and a clatter."""
    samples = _unit(_coloured(length, random.uniform(-7, 2), 7, random) * _throb(length, random))
    for layer in (_hum, _clatter):
        if random.random() < 0.35:
            samples += _unit(layer(length, random)) * 10 ** (random.uniform(-8, 12) / 20)
    return 0.1 * _unit(samples)


def room(length: int, random: np.random.Generator) -> np.ndarray:
    """An impulse response: the direct sound, a few distinct echoes, and a coloured tail whose highs die first."""
    seconds = np.arange(length) / SAMPLE_RATE
    decay = 10 ** (-3 * seconds / np.exp(random.uniform(*np.log(_DECAY_SECONDS))))
    diffuse = _unit(_coloured(length, random.uniform(-1.5, 0.5), 2.5, random))
    is_high = np.fft.rfftfreq(length, 1 / SAMPLE_RATE) > _HIGHS_HZ * random.uniform(0.3, 1)
    highs = np.fft.irfft(np.fft.rfft(diffuse) * is_high, length)
    tail = (diffuse - highs) * decay + highs * decay ** random.uniform(1, 2)
    tail[: random.integers(16, 240)] = 0
    tail /= np.linalg.norm(tail)
    tail[random.integers(16, 640, 6)] += random.uniform(0, 0.3) * random.standard_normal(6)
    tail *= 10 ** (-random.uniform(*_DIRECT_TO_TAIL_DB) / 20) / np.linalg.norm(tail)
    tail[0] = 1
    return tail


def _unit(samples: np.ndarray) -> np.ndarray:
    return samples / samples.std()


def _curve(places: np.ndarray, knots: int, random: np.random.Generator) -> np.ndarray:
    """A line through standard normal values, evenly spread over the range of `places`."""
    return np.interp(places, np.linspace(places[0], places[-1], knots), random.standard_normal(knots))


def _coloured(length: int, db_an_octave: float, ripple_db: float, random: np.random.Generator) -> np.ndarray:
    octaves = np.log2(np.fft.rfftfreq(length, 1 / SAMPLE_RATE) + _LOWEST_HZ)
    gain_db = db_an_octave * octaves + ripple_db * _curve(octaves, int(random.integers(3, 16)), random)
    return np.fft.irfft(np.fft.rfft(random.standard_normal(length)) * 10 ** (gain_db / 20), length)


def _throb(length: int, random: np.random.Generator) -> np.ndarray:
    knots = 2 + round(length / SAMPLE_RATE * 2 ** random.uniform(0, 4))
    return np.exp(random.random() ** 2 * _curve(np.arange(length), knots, random))


def _hum(length: int, random: np.random.Generator) -> np.ndarray:
    """From a motor's steady drone to a whine that glides."""
    glide = 0.3 * random.random() ** 3 * _curve(np.arange(length), 2 + 3 * length // SAMPLE_RATE, random)
    phase = np.cumsum(2 ** (random.uniform(5.6, 9.4) + glide)) * (2 * np.pi / SAMPLE_RATE)
    harmonics = np.arange(1, 9)
    return (random.standard_normal(len(harmonics)) / harmonics**0.5) @ np.sin(harmonics[:, None] * phase)


def _clatter(length: int, random: np.random.Generator) -> np.ndarray:
    samples = np.zeros(length + _STRIKE_SAMPLES)
    seconds = np.arange(_STRIKE_SAMPLES) / SAMPLE_RATE
    for start in random.integers(length, size=1 + round(length / SAMPLE_RATE * random.uniform(1, 8))):
        ring = _unit(_coloured(_STRIKE_SAMPLES, 0, 12, random)) * np.exp(-seconds / random.uniform(0.004, 0.05))
        samples[start : start + _STRIKE_SAMPLES] += ring * random.lognormal(0, 0.6)
    return samples[:length]
