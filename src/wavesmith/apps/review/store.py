"""A review's decisions, kept on disk. A change counts only once the whole table has been written."""

import io
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from wavesmith.data.formats.decisions import (
    Decision,
    Review,
    decision_cells,
    decision_columns,
    decisions_path,
    read_review,
)
from wavesmith.digests import digest
from wavesmith.errors import WavesmithError
from wavesmith.files import flush_folder, remove_abandoned_partials, write_bytes, write_errors_named, write_rows

Changes = Mapping[int, Decision | None]
"""By the index of the row. None leaves no decision."""


class Conflict(WavesmithError):
    """The row is not as the page last saw it."""


class DecisionStore:
    """For one thread at a time."""

    def __init__(self, table: Path) -> None:
        self.table = table
        self.path = decisions_path(table)
        self._stamp = self._stamps()
        self._review = read_review(table)
        self._history: dict[str, tuple[Changes, Changes]] = {}
        self._columns: dict[str, str] = {}
        self._lines: dict[int, tuple[Decision, bytes]] = {}

    @property
    def review(self) -> Review:
        return self._review

    def refresh(self) -> None:
        """Take in what was saved from a spreadsheet, or written by a command, meanwhile."""
        if (stamp := self._stamps()) != self._stamp:
            self._review = read_review(self.table)
            self._stamp = stamp

    def decision(self, index: int) -> Decision:
        """A row that nobody has touched gets one that says nothing."""
        rows = self._review.results.rows
        if index in self._review.decisions:
            return self._review.decisions[index]
        if not 0 <= index < len(rows):
            raise Conflict("That row is no longer in the table.")
        return Decision(rows[index], rows[index])

    def checked(self, index: int, version: str) -> Decision:
        decision = self.decision(index)
        if version_of(decision) != version:
            raise Conflict("This row was changed elsewhere, perhaps in another tab. Here it is as it now stands.")
        return decision

    def free_index(self) -> int:
        return max(len(self._review.results.rows), max(self._review.decisions, default=-1) + 1)

    def apply(self, changes: Changes) -> str:
        """Returns the name by which `undo` knows the change."""
        before = {index: self._review.decisions.get(index) for index in changes}
        decisions = {index: own for index, own in {**self._review.decisions, **changes}.items() if own}
        review = Review(self._review.results, decisions)
        write_bytes(self.path, self._encoded(review))
        flush_folder(self.path.parent)
        self._review = review
        self._stamp = (self._stamp[0], self._stamps()[1])
        name = uuid.uuid4().hex
        self._history[name] = (before, changes)
        return name

    def undo(self, name: str) -> None:
        if name not in self._history:
            raise Conflict("That was decided before the review was restarted. Go to the row, and change it there.")
        before, after = self._history[name]
        restored: dict[int, Decision | None] = {}
        for index, made in after.items():
            now = self._review.decisions.get(index)
            if (now and version_of(now)) != (made and version_of(made)):
                raise Conflict("That row has been changed since, perhaps in another tab, so it was left as it is.")
            restored[index] = before[index]
            # A row that was drawn meanwhile stays in the sample.
            if now and now.draw and now.original:
                restored[index] = (before[index] or Decision(now.original, now.original))._replace(draw=now.draw)
        self.apply(restored)

    def _encoded(self, review: Review) -> bytes:
        """Only the changed rows are encoded anew, or a long review would slow down with each decision."""
        columns = decision_columns(review)
        if columns != self._columns:
            self._columns = columns
            self._lines.clear()
        lines = [_csv_line(columns.values())]
        for index, decision in sorted(review.decisions.items()):
            if index not in self._lines or self._lines[index][0] is not decision:
                self._lines[index] = (decision, _csv_line(decision_cells(decision, review.results, columns)))
            lines.append(self._lines[index][1])
        return b"".join(lines)

    def _stamps(self) -> tuple[object, object]:
        return _stamp_of(self.table), _stamp_of(self.path)


def version_of(decision: Decision) -> str:
    """It differs for another row, and after any change to this one."""
    row = decision.row
    return digest(ascii((row.source_path, row.start, row.end, row.label, decision.verdict)).encode())


@contextmanager
def only_reviewer(table: Path) -> Iterator[None]:
    """Two commands on one table would write over each other's decisions."""
    path = decisions_path(table)
    lock = FileLock(path.with_name(f".{path.name}.lock"), blocking=False, thread_local=False)
    with write_errors_named(path):
        try:
            lock.acquire()
        except Timeout:
            raise WavesmithError(
                f"{table}: another `wavesmith review` has it open. Use its page, or stop it."
            ) from None
    try:
        remove_abandoned_partials(path.parent.glob(".*"))
        yield
    finally:
        lock.release()


def _csv_line(cells: Iterable[Any]) -> bytes:
    line = io.BytesIO()
    write_rows(line, cells, ())
    return line.getvalue()


def _stamp_of(path: Path) -> tuple[int, int, int] | None:
    if not path.is_file():
        return None
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns
