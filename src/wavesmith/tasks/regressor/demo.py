"""Synthetic motors for `demo`, the tests and the benchmark."""

from pathlib import Path

import numpy as np

from wavesmith.audio import synthetic
from wavesmith.audio.decode import SAMPLE_RATE
from wavesmith.files import write_csv
from wavesmith.tasks.spec import DemoData

_HARMONICS = np.arange(1, 25)


def motor_sound(
    motor: int, rpm: float, seconds: float, random: np.random.Generator, rate: int = SAMPLE_RATE
) -> np.ndarray:
    """Harmonics of the turning speed in noise, at unit power. A motor's number alone decides their strengths."""
    strengths = np.random.default_rng([motor, 3]).lognormal(0, 0.7, len(_HARMONICS)) / np.sqrt(_HARMONICS)
    hertz = _HARMONICS * rpm / 60
    length = round(seconds * rate)
    phases = 2 * np.pi * (hertz[:, None] * np.arange(length) / rate + random.random((len(hertz), 1)))
    hum = (strengths * (hertz < rate / 2)) @ np.sin(phases)
    samples = hum / hum.std() + random.uniform(1, 5) * synthetic.noise(length, random)
    return samples / samples.std()


def write_motors(folder: Path, motors: range, clips: int = 8, seconds: float = 1.5) -> Path:
    """Returns their manifest, whose label is the speed in rpm. Their loudness is random."""
    rows = []
    for motor in motors:
        random = np.random.default_rng([motor, 4])
        for clip in range(clips):
            rpm = round(random.uniform(1000, 3000))
            samples = motor_sound(motor, rpm, seconds, random) * 10 ** random.uniform(-2, -1)
            rows.append([f"synthetic{motor:03d}/clip{clip}.wav", f"{rpm} rpm", f"synthetic{motor:03d}"])
            synthetic.write_wav(folder / rows[-1][0], samples)
    write_csv(folder / "speeds.csv", ["path", "label", "group"], rows)
    return folder / "speeds.csv"


def motors(folder: Path, levels: Path | None) -> DemoData:
    training = write_motors(folder / "synthetic-motors-train", range(40))
    test = write_motors(folder / "synthetic-motors-test", range(40, 50))
    return DemoData(training, test, {}, "manifest with a column of numbers", "YOUR_MANIFEST --label-column NAME")
