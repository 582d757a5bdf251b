"""Praat's TextGrids, in the long and the short text form."""

import re
from collections import deque
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from wavesmith.data.formats.events import ITS_OWN, EventFile, checked, chosen_column
from wavesmith.data.formats.tables import column_name
from wavesmith.data.formats.tiers import Tiers, unmarked
from wavesmith.data.recording import ReadOptions
from wavesmith.errors import WavesmithError, some_of
from wavesmith.files import read_text
from wavesmith.notices import Notice

_TOKEN = re.compile(r'"(?P<text>(?:[^"]|"")*)"|\[[0-9]*\]|![^\n]*|(?P<number>-?[0-9.]+(?:[eE][-+]?[0-9]+)?)')
_NUMBERS_AN_ENTRY = {"IntervalTier": 2, "TextTier": 1}


class _Tier(NamedTuple):
    name: str
    has_intervals: bool
    entries: list[tuple[list[float], str]]


def textgrid_text(tiers: Tiers, seconds: float) -> str:
    """In the long form. Praat needs every tier filled from start to end, so each gap is an interval with no text."""
    end = max([seconds, *(own[-1].end for own in tiers.values() if own)])
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", *_bounds(0, end, "")]
    lines += ["tiers? <exists>", f"size = {len(tiers)}", "item []:"]
    for number, (name, own) in enumerate(tiers.items(), 1):
        edges = [0.0, *(edge for annotation in own for edge in (annotation.start, annotation.end)), end]
        texts = ["", *(text for annotation in own for text in (annotation.name, ""))]
        intervals = [(a, b, text) for (a, b), text in zip(pairwise(edges), texts, strict=True) if a < b]
        lines += [f"    item [{number}]:", '        class = "IntervalTier"', f"        name = {_quoted(name)}"]
        lines += [*_bounds(0, end, " " * 8), f"        intervals: size = {len(intervals)}"]
        for place, (first, last, text) in enumerate(intervals, 1):
            lines += [f"        intervals [{place}]:", *_bounds(first, last, " " * 12)]
            lines.append(f"            text = {_quoted(text)}")
    return "\n".join(lines) + "\n"


def _bounds(start: float, end: float, indent: str) -> list[str]:
    return [f"{indent}xmin = {start:.6f}", f"{indent}xmax = {end:.6f}"]


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def read_textgrid_tiers(path: Path) -> Tiers:
    """Every tier, without its gaps. A point ends where it starts."""
    tiers: Tiers = {}
    for tier in _read_tiers(path):
        marks = [checked(times[0], times[-1], text, str(path)) for times, text in tier.entries if text.strip()]
        tiers.setdefault(tier.name, []).extend(marks)
    return tiers


def read_textgrid(path: Path, options: ReadOptions) -> EventFile:
    """Intervals with text are events."""
    tiers = [tier._replace(name=column_name(unmarked(tier.name).name)) for tier in _read_tiers(path)]
    names = list(dict.fromkeys(tier.name for tier in tiers if tier.has_intervals))
    if not names:
        raise WavesmithError(f"{path}: has no interval tier. Points have no length to learn from.")
    chosen = chosen_column(names, names, "interval tier", path, options)
    entries = [entry for tier in tiers if tier.has_intervals and tier.name == chosen for entry in tier.entries]
    read = EventFile(
        {ITS_OWN: [checked(start, end, text, str(path)) for (start, end), text in entries if text.strip()]}
    )
    points = [tier.name for tier in tiers if tier.entries and not tier.has_intervals]
    if points and not options.label_column:
        read.warnings.append(Notice("labels", f"The tier {some_of(points)} holds points, and was left out."))
    return read


def _read_tiers(path: Path) -> list[_Tier]:
    try:
        return _tiers(read_text(path))
    except (IndexError, KeyError, ValueError) as error:
        raise WavesmithError(
            f"{path}: is cut short, has a stray quote, or is not a TextGrid that Praat saved as text."
        ) from error


def _tiers(text: str) -> list[_Tier]:
    """Both forms hold the same texts and numbers. Scripts often state too low a count, so counts end nothing."""
    tokens: deque[str | float] = deque(
        match["text"].replace('""', '"') if match.lastgroup == "text" else float(match["number"])
        for match in _TOKEN.finditer(text)
        if match.lastgroup
    )
    _, kind = (_text(tokens) for _ in range(2))
    *_, tier_count = _numbers(tokens, 3)
    tiers = []
    while tokens:
        width = _NUMBERS_AN_ENTRY[_text(tokens)]
        name = _text(tokens)
        *_, count = _numbers(tokens, 3)
        entries = []
        while tokens and isinstance(tokens[0], float):
            entries.append((_numbers(tokens, width), _text(tokens)))
        if len(entries) < count:
            raise ValueError(name)
        tiers.append(_Tier(name, width == 2, entries))
    if kind != "TextGrid" or len(tiers) < tier_count:
        raise ValueError(kind)
    return tiers


def _text(tokens: deque[str | float]) -> str:
    token = tokens.popleft()
    if not isinstance(token, str):
        raise ValueError(token)
    return token


def _numbers(tokens: deque[str | float], count: int) -> list[float]:
    taken = [tokens.popleft() for _ in range(count)]
    if any(isinstance(token, str) for token in taken):
        raise ValueError(taken)
    return list(map(float, taken))
