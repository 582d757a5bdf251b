"""The words for the train, valid and test parts of data that comes divided."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import get_args

from wavesmith.data.accents import narrow
from wavesmith.data.recording import Part, Recording
from wavesmith.errors import some_of
from wavesmith.notices import Notice

UNASSIGNED = "unassigned"

_PART = re.compile(
    r"(?:(?P<train>train(?:ing)?)|(?P<valid>valid(?:ation)?|val|dev)|(?P<test>test(?:ing)?|eval(?:uation)?))"
    r"(?:[-_ ].*)?",
    re.IGNORECASE,
)


@lru_cache(256)
def part_named(name: str) -> str | None:
    match = _PART.fullmatch(narrow(name))
    return match.lastgroup if match else None


def part_of(name: str) -> str:
    """In divided data, any other name is a part of its own, which is neither trained nor tested on."""
    return part_named(name) or name or UNASSIGNED


def unused_part_warnings(recordings: Iterable[Recording], source: Path, remedy: str) -> list[str]:
    counts = Counter(recording.part for recording in recordings)
    others = [f"{part} ({count:,})" for part, count in counts.items() if part not in ("", *get_args(Part))]
    text = f"{source}: train and evaluate leave out what is in no train, valid or test part: {some_of(others)}."
    return [Notice("parts", f"{text} {remedy}")] if others else []
