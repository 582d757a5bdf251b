"""Records that describe audio without loading it."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple


class Recording(NamedTuple):
    """A file, or a segment of one. Unknown text fields are empty."""

    id: str
    path: str
    label: str = ""
    speaker: str = ""
    session: str = ""
    start: float = 0.0
    end: float | None = None
    in_samples: bool = False
    """Whether `start` and `end` count the file's own samples. Otherwise they are seconds."""

    @property
    def is_segment(self) -> bool:
        return self.start > 0 or self.end is not None


class Problem(NamedTuple):
    """A recording that was left out, and why."""

    id: str
    kind: str
    cause: str


@dataclass(frozen=True)
class Listing:
    """What a folder or manifest says it holds."""

    source: Path
    recordings: list[Recording]
    problems: list[Problem] = field(default_factory=list)
    label_order: list[str] = field(default_factory=list)
    """From label2id.txt or labels.json, if there is one."""
    from_folders: bool = False
    """Whether labels and sessions are the names of folders."""


@contextmanager
def collector_paused() -> Iterator[None]:
    """The garbage collector would walk a million new rows again and again, and find nothing."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
