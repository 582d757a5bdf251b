"""What a pass over some reads meets besides the reads: damage, copies, and whatever else is worth a warning."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from wavesmith.console import warn
from wavesmith.errors import WavesmithError, some_of
from wavesmith.notices import Notice

_MOST_PROBLEMS_SHOWN = 20
_REPEATS = {
    "repeated": "Reads that are there again, with the same id and signal, count once",
    "namesakes": "Reads that have an earlier one's id and another signal are kept, so their ids stand twice",
}


class Repeats:
    """It keeps hashes, which take half the memory of ids."""

    def __init__(self) -> None:
        self.counts = Counter[str]()
        self._examples = defaultdict[str, list[str]](list)
        self._seen: set[int] = set()

    def is_copy(self, read_id: str, checksum: int) -> bool:
        is_copy = hash((read_id, checksum)) in self._seen
        if hash(read_id) in self._seen:
            kind = "repeated" if is_copy else "namesakes"
            self.counts[kind] += 1
            self._examples[kind] = [*self._examples[kind], read_id][:4]
        self._seen |= {hash(read_id), hash((read_id, checksum))}
        return is_copy

    @property
    def warnings(self) -> list[Notice]:
        return [
            Notice("repeated", f"{_REPEATS[kind]}: {count:,} ({some_of(self._examples[kind], 3)}).")
            for kind, count in self.counts.items()
        ]


class ReadLog:
    def __init__(self) -> None:
        self.counts = Counter[str]()
        self.repeats = Repeats()
        self.warnings: list[Notice] = []

    def warn(self, *notices: Notice) -> None:
        """Each is given once."""
        for notice in notices:
            if notice not in self.warnings:
                self.warnings.append(notice)
                warn(notice.written)

    def damage(self, name: str, cause: str) -> None:
        self.counts["damaged"] += 1
        if self.counts["damaged"] <= _MOST_PROBLEMS_SHOWN:
            self.warn(Notice("damage", f"{name}: {cause}"))

    def is_new(self, read_id: str, checksum: int) -> bool:
        is_copy = self.repeats.is_copy(read_id, checksum)
        self.counts.update(reads=1, repeated=int(is_copy))
        return not is_copy

    def close(self, sources: Sequence[str | Path], has_list: bool = False) -> None:
        if not self.counts["reads"]:
            cause = "has a listed id" if has_list and not self.counts["damaged"] else "can be used"
            raise WavesmithError(f"{some_of(list(map(str, sources)))}: no read {cause}.")
        self.warn(*self.repeats.warnings)
