"""Synthetic noises and rooms for tests of robustness, made by other methods than those that training uses."""

from functools import cache

import numpy as np
from scipy import signal

from wavesmith.audio.decode import SAMPLE_RATE
from wavesmith.audio.synthetic import Voice

_NOISE_SECONDS = 8
_NOISES_OF_A_KIND = 2
_CROWD_VOICES = 5
_ROOMS = 12
_SOUND_METRES_A_SECOND = 343
_SABINE_SECONDS_A_METRE = 0.161
_ROOM_METRES = ((4, 4, 2.5), (12, 9, 4))
_DISTANCE_METRES = (1, 3)
_DECAY_SECONDS = (0.3, 0.9)
_IMPULSE_SECONDS = 0.5


@cache
def synthetic_noises() -> list[np.ndarray]:
    """Fans, traffic, rain and crowds. Always the same ones."""
    random = np.random.default_rng(1)
    kinds = (_fan, _traffic, _rain, _crowd)
    return [kind(_NOISE_SECONDS * SAMPLE_RATE, random) for kind in kinds for _ in range(_NOISES_OF_A_KIND)]


@cache
def synthetic_rooms() -> list[np.ndarray]:
    """Impulse responses that start with the direct sound. Always the same ones."""
    random = np.random.default_rng(1)
    rooms = []
    for decay_seconds in np.linspace(*_DECAY_SECONDS, _ROOMS):
        size = random.uniform(*_ROOM_METRES)
        microphone = source = np.zeros(3)
        while not _DISTANCE_METRES[0] < np.linalg.norm(source - microphone) < _DISTANCE_METRES[1]:
            microphone, source = random.uniform(0.5, size - 0.5, (2, 3))
        rooms.append(shoebox(size, source, microphone, decay_seconds))
    return rooms


def shoebox(size: np.ndarray, source: np.ndarray, microphone: np.ndarray, decay_seconds: float) -> np.ndarray:
    """The image method (Allen and Berkley, 1979), in metres. The walls absorb what Eyring's formula gives."""
    area = 2 * np.dot(size, np.roll(size, 1))
    log_reflection = -_SABINE_SECONDS_A_METRE * size.prod() / (area * decay_seconds) / 2
    reach = _IMPULSE_SECONDS * _SOUND_METRES_A_SECOND
    squares = np.zeros(())
    bounces = np.zeros(())
    for side, start, end in zip(size, source, microphone, strict=True):
        images = np.arange(-(reach // side) - 1, reach // side + 2)
        places = images * side + np.where(images % 2, side - start, start)
        squares = np.add.outer(squares, (places - end) ** 2)
        bounces = np.add.outer(bounces, np.abs(images))
    heard = squares < reach**2
    metres = np.sqrt(squares[heard])
    delays = np.round((metres - metres.min()) / _SOUND_METRES_A_SECOND * SAMPLE_RATE).astype(int)
    pulses = np.bincount(delays, np.exp(log_reflection * bounces[heard]) * metres.min() / metres)
    return _filtered(pulses, 2, 60, "highpass")  # pulses of one sign would add up to a hum


def _filtered(samples: np.ndarray, order: int, hertz: float | list[float], kind: str) -> np.ndarray:
    return signal.sosfilt(signal.butter(order, hertz, kind, fs=SAMPLE_RATE, output="sos"), samples)


def _unit(samples: np.ndarray) -> np.ndarray:
    return samples / samples.std()


def _fan(length: int, random: np.random.Generator) -> np.ndarray:
    turns = np.arange(length) * random.uniform(45, 160) / SAMPLE_RATE
    blades = _filtered(signal.sawtooth(2 * np.pi * turns), 1, 500, "lowpass")
    air = _filtered(random.standard_normal(length), 1, random.uniform(300, 2000), "lowpass")
    return _unit(air) + 0.5 * _unit(blades)


def _traffic(length: int, random: np.random.Generator) -> np.ndarray:
    seconds = np.arange(length) / SAMPLE_RATE
    passing = sum(1 / np.hypot(1, seconds - moment) for moment in random.uniform(0, seconds[-1], 3))
    engines = _filtered(random.standard_normal(length), 2, [40, random.uniform(150, 400)], "bandpass")
    tyres = _filtered(random.standard_normal(length), 1, [600, random.uniform(1000, 2000)], "bandpass")
    return _unit(engines) + _unit(tyres * passing)


def _rain(length: int, random: np.random.Generator) -> np.ndarray:
    drops = random.laplace(size=length) * (random.random(length) < random.uniform(100, 2000) / SAMPLE_RATE)
    return _unit(_filtered(drops, 1, [random.uniform(400, 1500), random.uniform(3000, 7000)], "bandpass"))


def _crowd(length: int, random: np.random.Generator) -> np.ndarray:
    voices = [Voice.draw(random).speak(length / SAMPLE_RATE, random) for _ in range(_CROWD_VOICES)]
    return _unit(np.sum([np.roll(voice, random.integers(length)) for voice in voices], 0))
