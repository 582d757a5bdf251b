"""Synthetic background sound of many kinds, which teaches a model what is none of its classes."""

from collections.abc import Callable

import numpy as np
from scipy import fft

from wavesmith.audio.decode import SAMPLE_RATE

Random = np.random.Generator

_LEAST_RATE = 8000
_SHORTEST = 2048
_CYCLE = 8192
"""The samples in one period of a stored waveform."""
_FRAME_SECONDS = 0.02
_FORMANT_RANGES_HZ = np.array([[270, 780], [850, 2300], [2200, 3000], [3300, 3800]])
_FORMANT_WIDTHS_HZ = np.array([80, 110, 160, 220])


def generate(kind: str, length: int, rate: int, random: Random) -> np.ndarray:
    """One of the KINDS, with a root mean square of 1. It may be heard in a room, and over other noise.

    Far from 16 kHz, pitch and time are scaled at random, so that the sounds fill the band that the rate holds.
    """
    as_if = max(rate, _LEAST_RATE) if random.random() < 0.5 else _spread(SAMPLE_RATE, max(rate, _LEAST_RATE), random)
    size = fft.next_fast_len(max(length, _SHORTEST), real=True)
    samples = _unit(KINDS[kind](size, as_if, random))
    if random.random() < 0.3:
        samples = _unit(samples * _bursts(size, length, as_if, random))
    spectrum = fft.rfft(samples) * _colour(size, as_if, random.uniform(-1.5, 1.5), random.uniform(0, 5), random)
    if random.random() < 0.4:
        spectrum *= fft.rfft(_room(as_if, random), size)
    if random.random() < 0.25:  # Telephones and codecs leave the top of the band empty.
        spectrum[round(len(spectrum) * random.uniform(0.35, 0.9)) :] *= 1e-3
    samples = _unit(fft.irfft(spectrum, size))
    samples += _unit(_noise(size, as_if, random)) * 10 ** (-random.uniform(8, 55) / 20)
    return _unit(samples[:length])


def recorded_elsewhere(samples: np.ndarray, rate: int, random: Random) -> np.ndarray:
    """The same sound through another microphone: at another level and colour, and perhaps in a room or in noise."""
    as_if = max(rate, _LEAST_RATE)
    size = fft.next_fast_len(max(2 * len(samples), _SHORTEST), real=True)
    spectrum = fft.rfft(samples.astype(np.float32), size) * _colour(size, as_if, random.uniform(-2, 2), 3, random)
    if random.random() < 0.3:
        spectrum *= fft.rfft(_room(as_if, random), size)
    if random.random() < 0.3:  # A telephone keeps this part of the band.
        share = np.linspace(1e-6, 1, len(spectrum))
        spectrum /= np.sqrt((1 + (random.uniform(0.01, 0.04) / share) ** 6) * (1 + (share / 0.45) ** 24))
    heard = _unit(fft.irfft(spectrum, size)[: len(samples)])
    heard += _unit(_noise(size, as_if, random))[: len(samples)] * 10 ** (-random.uniform(12, 60) / 20)
    return np.asarray(heard * samples.astype(np.float32).std() * 10 ** random.uniform(-0.7, 0.4), np.float32)


def _noise(length: int, rate: float, random: Random) -> np.ndarray:
    """From a rumble to a hiss."""
    colour = _colour(length, rate, random.uniform(-7, 2), 10 * random.random() ** 2, random)
    return fft.irfft(fft.rfft(random.standard_normal(length, np.float32)) * colour, length)


def _modulated(length: int, rate: float, random: Random) -> np.ndarray:
    """Noise that gusts like wind, or beats like a machine."""
    depth = random.uniform(0.3, 1.8)
    if random.random() < 0.6:
        swell = _wander(length, length / rate * _spread(1, 25, random), random)
    else:
        swell = np.sin(2 * np.pi * (np.arange(length) * (_spread(0.7, 40, random) / rate) + random.random()))
    return _noise(length, rate, random) * np.exp(depth * swell)


def _strikes(length: int, rate: float, random: Random, a_second: float, ring_seconds: float) -> np.ndarray:
    """Impulses that ring in a few bodies, at random times or in a rhythm."""
    spectrum = np.zeros(length // 2 + 1, np.complex64)
    bodies = int(random.integers(1, 4))
    for _ in range(bodies):
        count = 1 + random.poisson(length / rate * a_second / bodies)
        times = random.random(count) if random.random() < 0.75 else (np.arange(count) + random.random()) / count
        impulses = np.zeros(length, np.float32)
        impulses[(times * length).astype(int)] = random.lognormal(0, 0.7, count) * random.choice([-1, 1], count)
        decay = ring_seconds * rate * random.uniform(0.5, 1.5)
        size = min(length, 64 + 64 * round(decay / 12))
        colour = _colour(size, rate, random.uniform(-4, 2), random.uniform(3, 14), random)
        ring = fft.irfft(fft.rfft(random.standard_normal(size)) * colour, size) * np.exp(-np.arange(size) / decay)
        spectrum += fft.rfft(impulses) * fft.rfft(_unit(ring), length)
    return fft.irfft(spectrum, length)


def _clicks(length: int, rate: float, random: Random) -> np.ndarray:
    return _strikes(length, rate, random, _spread(1, 15, random), _spread(0.0005, 0.08, random))


def _rain(length: int, rate: float, random: Random) -> np.ndarray:
    return _strikes(length, rate, random, _spread(20, 1500, random), _spread(0.0003, 0.006, random))


def _hum(length: int, rate: float, random: Random) -> np.ndarray:
    """The mains, or a motor whose speed drifts."""
    pitch = random.choice([50, 60, 100, 120]) if random.random() < 0.3 else _spread(25, 400, random)
    drift = 0.1 * random.random() ** 4 * _wander(length, length / rate, random)
    return _oscillator(pitch * np.exp(drift), rate, random.uniform(0.3, 2), random)


def _tones(length: int, rate: float, random: Random) -> np.ndarray:
    """Whistles, beeps, chirps, sirens and wails."""
    seconds = length / rate
    bend = _spread(0.003, 0.35, random) * _wander(length, seconds * _spread(1, 40, random), random)
    hertz = np.minimum(_spread(180, 0.4 * rate, random) * np.exp(bend), 0.48 * rate)
    tone = _oscillator(hertz, rate, _spread(0.4, 6, random), random)
    if random.random() < 0.25:
        return tone
    gate = _wander(length, seconds * _spread(2, 30, random), random)
    return tone * np.clip((gate - np.quantile(gate[::16], random.uniform(0.1, 0.8))) * _spread(1, 20, random), 0, 1)


def _music(length: int, rate: float, random: Random) -> np.ndarray:
    """A few parts, plucked or held, that play notes of one scale, perhaps over drums."""
    beat = rate * random.uniform(0.1, 0.5)
    root = _spread(55, 220, random)
    samples = np.zeros(length, np.float32)
    for _ in range(random.integers(1, 5)):
        place = np.arange(length, dtype=np.float32) / (beat * random.choice([1, 1, 2, 4])) + random.random()
        notes = place.astype(int)
        age = place - notes.astype(np.float32)
        semitones = random.choice([0, 2, 4, 5, 7, 9, 11], notes[-1] + 1) + 12 * random.integers(4)
        envelope = np.minimum(age * _spread(5, 200, random), 1) * np.exp(-age * random.uniform(0, 6))
        part = _oscillator((root * 2 ** (semitones / 12))[notes], rate, random.uniform(0.7, 2.5), random)
        samples += _unit(part * envelope * np.minimum(40 * (1 - age), 1)) * random.uniform(0.3, 1)
    if random.random() < 0.5:
        samples += _unit(_strikes(length, rate, random, rate / beat, 0.03)) * random.uniform(0.2, 1)
    return samples


def _speech(length: int, rate: float, random: Random) -> np.ndarray:
    return _voice(length, rate, random, _spread(80, 300, random), random.uniform(0.06, 0.13))


def _calls(length: int, rate: float, random: Random) -> np.ndarray:
    """The long, high cries of an animal or a child."""
    return _voice(length, rate, random, _spread(280, 900, random), _spread(0.15, 0.8, random))


def _voice(length: int, rate: float, random: Random, hertz_at_rest: float, phone_seconds: float) -> np.ndarray:
    """A source-filter voice that babbles vowels, nasals, fricatives and stops."""
    hop = fft.next_fast_len(round(_FRAME_SECONDS * rate / 2), real=True)
    frames = length // hop + 2
    phones = np.cumsum(random.random(frames) < hop / rate / phone_seconds)
    count = phones[-1] + 1
    manners = random.choice(4, count, p=[0.55, 0.13, 0.16, 0.16])
    manners[random.integers(count)] = 0
    stress = random.lognormal(0, 0.5, count)

    def track(values: np.ndarray, width: int) -> np.ndarray:
        padded = np.pad(values[phones], width // 2, "edge")
        return np.convolve(padded, np.ones(width) / width, "valid").astype(np.float32)[:, None]

    hertz = fft.rfftfreq(2 * hop, 1 / rate).astype(np.float32)
    tract = track(stress * np.array([1, 0.2, 0, 0])[manners], 3) * (1 + hertz / 200) ** -random.uniform(0, 0.9)
    size = random.uniform(0.9, 1.25) * max(1, hertz_at_rest / 250) ** 0.4
    for (low, high), width in zip(_FORMANT_RANGES_HZ.tolist(), _FORMANT_WIDTHS_HZ.tolist(), strict=True):
        formant = size * track(random.uniform(low, high, count), 5)
        tract *= formant**2 / np.hypot(formant**2 - hertz**2, hertz * width)
    pitch = hertz_at_rest * np.exp(random.uniform(0.04, 0.2) * _wander(length, 5 * length / rate, random))
    pulses = np.diff(np.floor(np.cumsum(pitch / rate)), prepend=0)
    voiced = _filtered(pulses - pulses.mean() + 0.015 * random.standard_normal(length), tract, hop)
    edge = track(random.uniform(1500, 6000, count), 1)
    hiss = track(stress * np.array([0.03, 0.01, 1, 0.02])[manners], 3) / (1 + (edge / (hertz + 1)) ** 3)
    unvoiced = _filtered(random.standard_normal(length), hiss, hop)
    return _unit(voiced) + _unit(unvoiced) * _spread(0.04, 0.4, random)


KINDS: dict[str, Callable[[int, float, Random], np.ndarray]] = {
    "noise": _noise,
    "modulated": _modulated,
    "clicks": _clicks,
    "rain": _rain,
    "tones": _tones,
    "hum": _hum,
    "music": _music,
    "speech": _speech,
    "calls": _calls,
}


def _bursts(size: int, length: int, rate: float, random: Random) -> np.ndarray:
    """An envelope with quiet between its sounds, or else a model would learn that backgrounds never pause."""
    gate = _wander(size, size / rate * _spread(1.5, 8, random), random)
    gate -= np.quantile(gate[:length:4], random.uniform(0.4, 0.85))
    return np.clip(gate / max(gate[:length].max(), 1e-6) * _spread(1, 10, random), 1e-3, 1)


def _oscillator(hertz: np.ndarray, rate: float, roll_off: float, random: Random) -> np.ndarray:
    """Harmonics of a changing pitch. Their amplitudes fall as their number to the power of `roll_off`."""
    count = int(np.clip(rate / 2 / hertz.max(), 1, 40))
    amplitudes = random.lognormal(0, 0.7, count) * np.arange(1, count + 1) ** -roll_off
    cycle = fft.irfft(np.r_[0, amplitudes * np.exp(2j * np.pi * random.random(count))], _CYCLE)
    return cycle.astype(np.float32)[(np.cumsum(hertz * (len(cycle) / rate))).astype(int) % len(cycle)]


def _filtered(source: np.ndarray, gains: np.ndarray, hop: int) -> np.ndarray:
    """Through a filter that changes. `gains` is (frames, hop + 1), for frames that overlap by half."""
    window = np.sin(np.pi * (np.arange(2 * hop, dtype=np.float32) + 0.5) / (2 * hop))
    padded = np.pad(source.astype(np.float32), (hop, len(gains) * hop - len(source)))
    frames = np.lib.stride_tricks.sliding_window_view(padded, 2 * hop)[::hop] * window
    frames = fft.irfft(fft.rfft(frames) * gains) * window
    return (frames[:-1, hop:] + frames[1:, :hop]).ravel()[: len(source)]


def _colour(length: int, rate: float, db_an_octave: float, ripple_db: float, random: Random) -> np.ndarray:
    """A gain for each frequency of a transform of this length."""
    octaves = np.log2(np.arange(length // 2 + 1, dtype=np.float32) * (rate / length) + 50)
    knots = np.linspace(octaves[0], octaves[-1], random.integers(3, 24))
    gain_db = db_an_octave * (knots - knots.mean()) + ripple_db * random.standard_normal(len(knots))
    return np.exp(np.interp(octaves, knots, gain_db * (np.log(10) / 20)).astype(np.float32))


def _room(rate: float, random: Random) -> np.ndarray:
    size = round(rate * _spread(0.1, 0.8, random))
    response = random.standard_normal(size, np.float32) * np.exp(np.linspace(0, -7, size, dtype=np.float32))
    response[0] = np.linalg.norm(response) * _spread(0.5, 4, random)
    return response


def _wander(length: int, knots: float, random: Random) -> np.ndarray:
    """A line through about this many standard normal values."""
    values = random.standard_normal(int(knots) + 3)
    return np.interp(np.linspace(0, knots, length) + random.random(), np.arange(len(values)), values)


def _spread(one: float, other: float, random: Random) -> float:
    """A number between the two, uniform on a logarithmic scale."""
    return float(one * (other / one) ** random.random())


def _unit(samples: np.ndarray) -> np.ndarray:
    samples = samples.astype(np.float32)
    return samples / max(float(np.sqrt(np.mean(samples**2))), 1e-20)
