"""Praat's TextGrids."""

import re
from collections.abc import Iterator
from pathlib import Path

from wavesmith.data.formats.events import checked, chosen_column
from wavesmith.data.formats.tables import column_name
from wavesmith.data.recording import ReadOptions
from wavesmith.errors import WavesmithError
from wavesmith.files import read_text
from wavesmith.timed import Annotation

_TEXTGRID_TOKEN = re.compile(r'"((?:[^"]|"")*)"|\[[0-9]*\]|![^\n]*|(-?[0-9.]+(?:[eE][-+]?[0-9]+)?)')


def read_textgrid(path: Path, options: ReadOptions) -> list[Annotation]:
    try:
        tiers = list(_interval_tiers(read_text(path)))
    except (StopIteration, RuntimeError, ValueError) as error:
        raise WavesmithError(f"{path}: is cut short, or is not a TextGrid that Praat saved as text.") from error
    names = list(dict.fromkeys(name for name, _ in tiers))
    if not names:
        raise WavesmithError(f"{path}: has no interval tier. Points have no length to learn from.")
    chosen = chosen_column(names, names, "interval tier", path, options)
    return [
        checked(mark.start, mark.end, mark.name, str(path))
        for name, marks in tiers
        if name == chosen
        for mark in marks
        if mark.name.strip()
    ]


def _interval_tiers(text: str) -> Iterator[tuple[str, list[Annotation]]]:
    """The long form and the short one hold the same texts and numbers, in the same order."""
    matches = (match for match in _TEXTGRID_TOKEN.finditer(text) if match.lastindex)
    tokens = (match[match.lastindex or 0].replace('""', '"') for match in matches)
    _, kind, _, _, tier_count = (next(tokens) for _ in range(5))
    if kind != "TextGrid":
        raise ValueError(kind)
    for _ in range(int(tier_count)):
        kind, name, _, _, count = (next(tokens) for _ in range(5))
        has_intervals = kind == "IntervalTier"
        entries = [[next(tokens) for _ in range(3 if has_intervals else 2)] for _ in range(int(count))]
        if has_intervals:
            yield column_name(name), [Annotation(abs(float(start)), float(end), label) for start, end, label in entries]
