"""What an index holds of each speaker in each recording: a row of its vectors, and an item of its details."""

from typing import Any, NamedTuple


class Appearance(NamedTuple):
    """One speaker in one recording. Times are seconds of the whole file."""

    speaker: int
    """Counted from 0 in its recording. It stays the same when another is removed."""
    channel: int | None
    windows: float
    """As in `Profiles`."""
    stranger: float
    clip: list[float]
    """The start and end of some speech that is typical of them."""
    turns: list[list[float]]

    @property
    def seconds(self) -> float:
        return sum(end - start for start, end in self.turns)


def appearances_in(details: Any) -> list[Appearance]:
    return [Appearance(**fields) for fields in details]


def as_details(appearances: list[Appearance]) -> Any:
    return [appearance._asdict() for appearance in appearances]
