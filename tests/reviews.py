"""Tables to review, of synthetic sound."""

import csv

import numpy as np

from wavesmith.audio.synthetic import wav_bytes
from wavesmith.files import write_csv

HOSTILE = "<img src=x onerror=alert(1)> & co"


def write_beeps(path, starts, hertz=2000, rate=16_000, seconds=12, level=0.3, length=0.2):
    time = np.arange(round(seconds * rate)) / rate
    samples = np.random.default_rng(0).normal(0, level / 100, len(time))
    for start in starts:
        samples += level * np.sin(2 * np.pi * hertz * time) * ((time >= start) & (time < start + length))
    path.write_bytes(wav_bytes(samples, rate))
    return path


def events_table(folder, label="beep"):
    """Ten beeps are listed, a second apart from 1 s on. The one at 1.5 s is missed."""
    sound = write_beeps(folder / "a.wav", [*range(1, 11), 1.5])
    rows = [["a.wav", start, start + 0.2, label, 1 - start / 20, sound] for start in range(1, 11)]
    write_csv(folder / "found.csv", ["path", "start", "end", "label", "confidence", "source_path"], rows)
    return folder / "found.csv"


def stored(table, *columns):
    """The decisions, as any reader of CSV sees them."""
    with table.with_suffix(".reviewed.csv").open(encoding="utf-8", newline="") as file:
        return [tuple(row[name] for name in columns) for row in csv.DictReader(file)]


def decide(desk, index, action="decide", **fields):
    (row,) = desk.rows([index])
    return getattr(desk, action)(index, row["version"], **fields)
