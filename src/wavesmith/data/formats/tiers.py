"""Tiers, as ELAN and Praat have them. Nothing in one tier may overlap, and a tier knows no channel.

So a name may end in a mark such as `[channel 1]`, `[row 2]` or `[channel 1, row 2]`.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

from wavesmith.timed import Annotation

Tiers = dict[str, list[Annotation]]
"""By name. An annotation's label is its text."""

_MARK = re.compile(r" \[(?:channel (?P<channel>[0-9]+)(?:, row [0-9]+)?|row [0-9]+)\]\Z")


class Marked(NamedTuple):
    name: str
    channel: int | None


def marked(name: str, channel: int | None, row: int = 1) -> str:
    marks = [] if channel is None else [f"channel {channel}"]
    # Only the last mark is read, so one more protects a name that ends like a mark.
    if row > 1 or (not marks and _MARK.search(name)):
        marks.append(f"row {row}")
    return f"{name} [{', '.join(marks)}]" if marks else name


def unmarked(text: str) -> Marked:
    mark = _MARK.search(text)
    if mark is None:
        return Marked(text, None)
    return Marked(text[: mark.start()], int(mark["channel"]) if mark["channel"] else None)


def laid_out(named: Iterable[tuple[str, Annotation]]) -> Tiers:
    """Each annotation goes in the first row of its tier that has room."""
    tiers: Tiers = {}
    for name, annotation in sorted(named, key=lambda pair: (pair[1].start, pair[1].end)):
        row = 1
        while (own := tiers.setdefault(marked(name, annotation.channel, row), [])) and own[-1].end > annotation.start:
            row += 1
        own.append(annotation)
    return tiers
