"""The commands that the page's buttons run: a new search, the training of a detector, and enrolment."""

import shlex
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Literal, NamedTuple

from wavesmith.data.formats.decisions import Review, decisions_path, decisions_table
from wavesmith.errors import WavesmithError
from wavesmith.files import write_csv

Name = Literal["search", "train", "enrol"]
_LINES_KEPT = 12
_ROUND = ".round"


class Command(NamedTuple):
    name: Name
    arguments: list[str]
    out: Path


@dataclass(frozen=True)
class Helpers:
    """What the review was given beside its table."""

    index: Path | None = None
    gallery: Path | None = None
    model: str | None = None
    """The speaker model for the gallery."""

    def offered(self, review: Review) -> list[Name]:
        kind = review.results.kind
        offers: dict[Name, object] = {
            "search": self.index and kind in ("hits", "events"),
            "train": kind in ("hits", "events"),
            "enrol": self.gallery and kind in ("turns", "names"),
        }
        return [name for name, is_offered in offers.items() if is_offered]

    def command(self, name: Name, review: Review) -> Command:
        if name not in self.offered(review):
            raise WavesmithError("That does not apply to this table.")
        if not any(decision.verdict == "yes" for decision in review.decisions.values()):
            raise WavesmithError("Say yes to at least one row first.")
        table = review.results.path
        # A table may have had its verdicts typed in, and no decisions beside it yet.
        decisions = str(decisions_path(table) if decisions_path(table).is_file() else table)
        stem, _, number = table.stem.rpartition(_ROUND)
        stem = stem if stem and number.isdecimal() else table.stem
        if name == "search":
            rounds = (table.with_name(f"{stem}{_ROUND}{number}.csv") for number in count(2))
            out = next(path for path in rounds if not (path.exists() or decisions_path(path).exists()))
            return Command(name, ["search", str(self.index), decisions, "--out", str(out)], out)
        if name == "train":
            runs = (table.with_name(f"{stem}.detector{number}") for number in count(1))
            out = next(path for path in runs if not path.exists())
            return Command(name, ["train", "detector", decisions, "--out", str(out)], out)
        assert self.gallery
        return Command(name, ["enrol", str(self.model), decisions, "--out", str(self.gallery)], self.gallery)


def carry_over(review: Review, table: Path) -> None:
    """The decisions of a new round begin with all the earlier ones, so that the last table holds everything."""
    decisions = {
        index: decision._replace(draw=None) for index, decision in review.decisions.items() if decision.verdict
    }
    write_csv(decisions_path(table), *decisions_table(Review(review.results, decisions)))


class Job:
    """It is a process of its own, so that the page stays quick, and goes on working if the command fails."""

    def __init__(self, command: Command, when_done: Callable[[Command], None]) -> None:
        self.command = command
        self.state: Literal["running", "done", "failed"] = "running"
        self.lines: deque[str] = deque(maxlen=_LINES_KEPT)
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "wavesmith", *command.arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
        self._watcher = threading.Thread(target=self._watch, args=(when_done,), daemon=True)
        self._watcher.start()

    @property
    def as_typed(self) -> str:
        return shlex.join(["wavesmith", *self.command.arguments])

    def stop(self) -> None:
        """Training saves a checkpoint first."""
        self._process.terminate()
        self._watcher.join()

    def _watch(self, when_done: Callable[[Command], None]) -> None:
        with self._process as process:
            for line in process.stdout or ():
                self.lines.append(line.rstrip())
        try:
            if process.returncode == 0:
                when_done(self.command)
            self.state = "failed" if process.returncode else "done"
        except WavesmithError as error:
            self.lines.append(f"Error: {error}")
            self.state = "failed"
