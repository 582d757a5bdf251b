"""Synthetic sound: noise and rooms for augmentation, and voices for the demo and the tests."""

import io
import wave
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from wavesmith.audio.decode import SAMPLE_RATE
from wavesmith.files import write_bytes

# The first four formants of seven vowels, in hertz, for an adult male tract.
_VOWELS = np.array(
    [
        [270, 2290, 3010, 3600],
        [390, 1990, 2550, 3500],
        [530, 1840, 2480, 3500],
        [730, 1090, 2440, 3400],
        [570, 840, 2410, 3300],
        [300, 870, 2240, 3300],
        [500, 1350, 1700, 3300],
    ]
)
_BANDWIDTHS = np.array([80, 100, 140, 200])
_FRAME = 512
_HOP = 128


def noise(length: int, random: np.random.Generator) -> np.ndarray:
    """Noise of a random colour, from white to brown, that may swell and fade."""
    hertz = np.fft.rfftfreq(length, 1 / SAMPLE_RATE)
    shape = np.maximum(hertz, 40) ** -random.uniform(0, 1.1) * np.exp(_wander(len(hertz), 8, random) * 0.5)
    samples = np.fft.irfft(np.fft.rfft(random.standard_normal(length)) * shape, length)
    samples *= np.exp(_wander(length, 2 + 4 * length // SAMPLE_RATE, random) * random.uniform(0, 0.8))
    return 0.1 * samples / samples.std()


def room(length: int, random: np.random.Generator) -> np.ndarray:
    """An impulse response: the direct sound, then a tail whose highs die first."""
    seconds = np.arange(length) / SAMPLE_RATE
    decay_seconds = random.uniform(0.1, 0.7)
    bright = random.standard_normal(length)
    dull = np.convolve(bright, np.hanning(9) / 2, "same")
    tail = bright * 10 ** (-4.5 * seconds / decay_seconds) + dull * 10 ** (-3 * seconds / decay_seconds)
    tail[: random.integers(16, 160)] = 0
    tail *= 10 ** (-random.uniform(0, 15) / 20) / np.linalg.norm(tail)
    tail[0] = 1
    return tail


@dataclass(frozen=True)
class Voice:
    """A source-filter voice that babbles vowels."""

    pitch_hz: float
    formant_scales: np.ndarray
    tilt: float
    breath: float

    @classmethod
    def draw(cls, random: np.random.Generator) -> "Voice":
        scales = random.uniform(0.9, 1.25) * random.uniform(0.93, 1.07, 4)
        return cls(85 * 2 ** random.uniform(0, 1.5), scales, random.uniform(0.3, 1.0), random.uniform(0.005, 0.03))

    def speak(self, seconds: float, random: np.random.Generator, word: int | None = None) -> np.ndarray:
        """A `word` is a number that decides the vowels."""
        length = round(seconds * SAMPLE_RATE)
        syllables = max(2, round(4 * seconds))
        pitch = self.pitch_hz * np.exp(0.04 * random.standard_normal() + 0.08 * _wander(length, syllables, random))
        pulses = np.diff(np.floor(np.cumsum(pitch / SAMPLE_RATE)), prepend=0)
        source = np.pad(pulses - pulses.mean() + self.breath * random.standard_normal(length), _FRAME)

        window = np.hanning(_FRAME)
        frames = np.lib.stride_tricks.sliding_window_view(source, _FRAME)[::_HOP] * window
        beats = np.linspace(0, syllables, len(frames))
        wording = random if word is None else np.random.default_rng(word)
        vowels = _VOWELS[wording.integers(len(_VOWELS), size=2 * syllables + 1)] * self.formant_scales
        formants = np.stack([np.interp(2 * beats, np.arange(len(vowels)), track) for track in vowels.T], 1)[:, :, None]
        hertz = np.fft.rfftfreq(_FRAME, 1 / SAMPLE_RATE)
        tract = (formants**2 / (formants**2 - hertz**2 + 1j * hertz * _BANDWIDTHS[:, None])).prod(1)
        loudness = np.abs(np.sin(np.pi * beats))[:, None] ** 0.7
        frames = np.fft.irfft(np.fft.rfft(frames) * tract * (1 + hertz / 200) ** -self.tilt * loudness) * window

        samples = np.zeros(len(source))
        for index, frame in enumerate(frames):
            samples[index * _HOP : index * _HOP + _FRAME] += frame
        samples = samples[_FRAME : _FRAME + length]
        return 0.05 * samples / samples.std() + noise(length, random) * random.uniform(0.003, 0.02)


def write_voices(folder: Path, speakers: range, sessions: int = 2, clips: int = 3, seconds: float = 2.5) -> None:
    """SPEAKER/SESSION/clip.wav. A speaker's number alone decides the voice."""
    for speaker in speakers:
        random = np.random.default_rng([speaker, 1])
        voice = Voice.draw(random)
        for session in range(sessions):
            for clip in range(clips):
                samples = voice.speak(seconds * random.uniform(0.8, 1.2), random)
                write_wav(folder / f"synthetic{speaker:03d}/session{session}/clip{clip}.wav", samples)


def write_words(folder: Path, speakers: range, words: int = 6) -> None:
    """WORD/SPEAKER/clip.wav."""
    for speaker in speakers:
        random = np.random.default_rng([speaker, 2])
        voice = Voice.draw(random)
        for word in range(words):
            samples = voice.speak(random.uniform(0.65, 0.85), random, word)
            write_wav(folder / f"word{word}/synthetic{speaker:03d}/clip.wav", samples)


def write_wav(path: Path, samples: np.ndarray, sample_rate: int = SAMPLE_RATE) -> None:
    write_bytes(path, wav_bytes(samples, sample_rate))


def wav_bytes(samples: np.ndarray, sample_rate: int = SAMPLE_RATE) -> bytes:
    file = io.BytesIO()
    with wave.open(file, "wb") as out:
        out.setparams((1, 2, sample_rate, len(samples), "NONE", ""))
        out.writeframes((np.clip(samples, -1, 1) * 32767).round().astype("<i2").tobytes())
    return file.getvalue()


def _wander(length: int, knots: int, random: np.random.Generator) -> np.ndarray:
    """A line through `knots` standard normal values."""
    return np.interp(np.linspace(0, knots - 1, length), np.arange(knots), random.standard_normal(knots))
