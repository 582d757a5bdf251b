"""The one record of a stretch of time: an event, a turn, a label, a region, or a span of speech."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any


@dataclass(frozen=True, slots=True)
class Annotation:
    """A stretch of a recording. It unpacks as its start and end, then its label and its score if it has them.

    >>> for start, end, label, confidence in detector.detect("night.wav"): ...
    >>> pandas.DataFrame(detector.detect("night.wav"))
    """

    start: float
    """Seconds from the start of the whole file, even where only a segment of it was read."""
    end: float
    label: str | None = None
    """The class, or who speaks. It is also called `name`."""
    score: float | None = None
    """How sure the model is."""
    recording: str = ""
    """The id of its recording, where one is known."""
    channel: int | None = None
    """Counted from 0. None stands for all channels."""
    origin: str = ""
    """The operation that found it, or the label file that it was read from."""

    # It unpacks through indexing, since pandas would take anything with an __iter__ for a row without names.
    def __getitem__(self, index: int | slice) -> Any:
        return tuple(value for value in (self.start, self.end, self.label, self.score) if value is not None)[index]

    if TYPE_CHECKING:

        def __iter__(self) -> Iterator[Any]: ...

    @property
    def speaker(self) -> str:
        """The label, or empty text if it has none."""
        return self.label or ""

    name = speaker

    @property
    def confidence(self) -> float | None:
        """The score."""
        return self.score


def without(spans: Iterable[Annotation], holes: Iterable[Annotation]) -> list[Annotation]:
    """The pieces of each span that no hole covers."""
    ordered = sorted(holes, key=lambda hole: hole.start)
    pieces = []
    for span in spans:
        start = span.start
        for hole in ordered:
            if hole.start >= span.end:
                break
            if hole.start > start:
                pieces.append(replace(span, start=start, end=hole.start))
            start = max(start, hole.end)
        if start < span.end:
            pieces.append(replace(span, start=start))
    return pieces
