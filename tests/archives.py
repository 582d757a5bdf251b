"""A synthetic archive: quiet noise, with 90 ms calls of three kinds at known times."""

import numpy as np
from scipy.signal import chirp, lfilter

from wavesmith.audio.synthetic import write_wav

RATE = 16_000
SWEEPS = {"rising": (2500, 4000), "higher": (3000, 4600), "low": (900, 600)}


def call(kind, level=1.0):
    times = np.arange(round(0.09 * RATE)) / RATE
    return level * chirp(times, SWEEPS[kind][0], 0.09, SWEEPS[kind][1]) * np.hanning(len(times))


def scene(seed, seconds, calls=(), level=0.003):
    """`calls` are pairs of a time and a kind."""
    random = np.random.RandomState(seed)
    samples = lfilter([1], [1, -random.uniform(0.3, 0.8)], random.standard_normal(round(seconds * RATE)))
    for time, kind in calls:
        sound = call(kind, random.uniform(4, 8))
        samples[round(time * RATE) :][: len(sound)] += sound
    return level * samples


def write_scene(path, *arguments, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    write_wav(path, scene(*arguments, **options))
    return path


def write_archive(folder, files=9, seconds=12):
    """Returns each file's one call, by its name."""
    truth = {f"site{n % 2}/{n}.wav": (1.4 + n % (seconds - 2), list(SWEEPS)[n % 3]) for n in range(files)}
    for number, (name, planted) in enumerate(truth.items()):
        write_scene(folder / name, number, seconds, [planted], level=0.001 * (1 + number))
    return truth


def kinds_of(hits, truth):
    """The kind of call in each hit, or None."""
    return [truth[hit.path][1] if hit.start <= truth[hit.path][0] < hit.end else None for hit in hits]
