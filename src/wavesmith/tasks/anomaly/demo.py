"""A synthetic pump for `demo` and the tests, in good order and with faults."""

from pathlib import Path

import numpy as np

from wavesmith.audio.decode import SAMPLE_RATE
from wavesmith.audio.synthetic import write_wav
from wavesmith.tasks.spec import DemoData

WHINE_HZ = 3100
_HARMONICS = np.arange(1, 13)[:, None]


def pump_sound(condition: str, seconds: float, random: np.random.Generator) -> np.ndarray:
    """`condition` is normal, whine or knock. The speed and the level vary a little."""
    times = np.arange(round(seconds * SAMPLE_RATE)) / SAMPLE_RATE
    phases = _HARMONICS * random.uniform(58, 62) * times + random.random(_HARMONICS.shape)
    samples = (np.sin(2 * np.pi * phases) / _HARMONICS).sum(0) + random.normal(0, random.uniform(0.3, 0.4), len(times))
    if condition == "whine":
        samples += 0.25 * np.sin(2 * np.pi * WHINE_HZ * times)
    if condition == "knock":
        samples += 2 * random.standard_normal(len(times)) * np.exp(-(times % random.uniform(0.15, 0.3)) / 0.004)
    return np.asarray(samples * random.uniform(0.04, 0.06))


def write_pump(folder: Path, counts: dict[str, int], seed: int, seconds: float = 2.0) -> Path:
    """CONDITION/clip.wav."""
    random = np.random.default_rng([seed, 5])
    for condition, count in counts.items():
        for clip in range(count):
            write_wav(folder / condition / f"synthetic{clip:03d}.wav", pump_sound(condition, seconds, random))
    return folder


def pump(folder: Path, levels: Path | None) -> DemoData:
    training = write_pump(folder / "synthetic-pump-train", {"normal": 60}, 0)
    test = write_pump(folder / "synthetic-pump-test", {"normal": 40, "whine": 10, "knock": 10}, 1)
    return DemoData(training, test, {}, "folder of normal recordings")
