"""Synthetic calls in noise, with their labels as Audacity writes them."""

from pathlib import Path

import numpy as np

from wavesmith.audio.decode import SAMPLE_RATE
from wavesmith.audio.synthetic import noise, write_wav
from wavesmith.data.formats.audacity import audacity_text
from wavesmith.files import write_bytes
from wavesmith.tasks.spec import DemoData
from wavesmith.timed import Annotation

_CALLS = {"rising": (0.10, 0.20, 0), "falling": (0.22, 0.12, 0), "trill": (0.30, 0.30, 40)}
"""The first and last frequency, as shares of the sample rate, and the swings a second."""


def write_calls(folder: Path, recordings: range, seconds: float = 8.0, rate: int = SAMPLE_RATE) -> None:
    """Calls of different kinds may overlap. A recording's number alone decides it."""
    for number in recordings:
        random = np.random.default_rng([number, 3])
        samples = noise(round(seconds * rate), random) * random.uniform(0.05, 0.2)
        marks = []
        for label, (first, last, swings) in _CALLS.items():
            start = random.uniform(0.1, 1.5)
            while (end := start + random.uniform(0.1, 0.3)) < seconds:
                times = np.arange(round((end - start) * rate)) / rate
                pitch = np.linspace(first, last, len(times)) * (1 + 0.05 * np.sin(2 * np.pi * swings * times))
                fade = np.minimum(1, np.minimum(times, times[::-1]) / 0.005)
                call = np.sin(2 * np.pi * np.cumsum(pitch * random.uniform(0.95, 1.05))) * fade
                samples[int(start * rate) :][: len(call)] += call * random.uniform(0.03, 0.2)
                marks.append(Annotation(start, end, label))
                start = end + random.uniform(0.3, 2.5)
        write_wav(folder / f"synthetic{number:03d}.wav", samples, rate)
        write_bytes(folder / f"synthetic{number:03d}.txt", audacity_text(sorted(marks, key=tuple)).encode())


def calls(folder: Path, levels: Path | None) -> DemoData:
    training = folder / "synthetic-calls-train"
    test = folder / "synthetic-calls-test"
    write_calls(training, range(30))
    write_calls(test, range(30, 40))
    return DemoData(training, test, {}, "recordings with their label files")
