"""The guard on every output. A file is replaced only if Wavesmith has a record of writing it, and it is unchanged."""

import filecmp
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import BinaryIO, Literal

from wavesmith.console import note
from wavesmith.digests import digest
from wavesmith.errors import WavesmithError
from wavesmith.files import flush_to_disk, partial_beside, remove_abandoned_partials, write_errors_named
from wavesmith.ledger import LEDGER, Ledger, entry_of

# For the file that marks each of our folders, the other names that such a folder may come to hold.
_RESERVED_NAMES = {
    "run.json": {
        *("config.toml", "metrics.jsonl", "details.json", "files.json", "evaluations.json", "cross_validation.json"),
        *("training.csv", "mlflow.json", "mlflow.db", "checkpoints", "model"),
    },
    "model.json": {"model.safetensors", "model.onnx", "evaluation.safetensors"},
    "study.json": {"journal.log", "best.toml", "trials.csv", "report.html", "model"},
    "wavesmith-corpus.json": {"shards"},
    "wavesmith-index.json": {"model", "vectors", "recordings.sqlite", "recordings.sqlite-journal"},
    "gallery.json": {"model", "voices.safetensors", "probes.safetensors"},
}

Inputs = Iterable[str | Path | None]
Reason = Literal["edited", "foreign", "other_owner", "input", "model", "not_a_file"]

_CORRECTED = "corrected"
_REMEDY = "so it is left alone. Choose another --out, move it, or replace it with --overwrite."
_REFUSALS: dict[Reason, str] = {
    "edited": f"has been changed since Wavesmith wrote it, {_REMEDY}",
    "foreign": f"exists, and Wavesmith has no record of writing it as it is, {_REMEDY}",
    "other_owner": f"was written for another recording, or by another command, {_REMEDY}",
    "input": "is also an input, and would be overwritten. Choose another --out.",
    "model": "the name belongs to the files of a model, run, study, gallery, index or corpus. Choose another --out.",
    "not_a_file": "is a folder or a device. Name the file to write with --out.",
}


class OutputRefused(WavesmithError):
    """Writing this file would lose something."""

    def __init__(self, path: str | Path, reason: Reason) -> None:
        super().__init__(path, reason)
        self.path = path
        self.reason = reason

    @property
    def message(self) -> str:
        return f"{self.path}: {_REFUSALS[self.reason]}"


class Guard:
    """Writes one command's files, and replaces only those that Wavesmith wrote and nobody has changed since.

    `overwrite` lifts that rule, but never for one of `inputs`, for the user's files in an input folder, or for the
    files of a model, run, study, gallery or corpus. `owners` are names for what a file is written for, such as the
    recording of a label file. A file is replaced only for something that has one of its names.
    A command that passes on people's labels `holds_corrections`, so that its files may serve as the truth.
    """

    def __init__(self, inputs: Inputs = (), overwrite: bool = False, holds_corrections: bool = False) -> None:
        self._marks = [_CORRECTED] if holds_corrections else []
        self._inputs = {_inode(source) for source in inputs if source and Path(source).exists()}
        self._overwrite = overwrite
        self._ledgers: dict[Path, Ledger] = {}

    def claim(self, out: str | Path, *owners: str) -> Path:
        """The path to write to, if nothing would be lost. Call it before any work is done."""
        path = Path(os.path.realpath(out) if Path(out).is_symlink() else out)
        with write_errors_named(out):
            reason = self._objection(path, owners)
        if reason:
            raise OutputRefused(out, reason)
        return path

    @contextmanager
    def writing(self, out: str | Path, *owners: str) -> Iterator[BinaryIO]:
        """Open a file that replaces `out` once it is whole, if `out` may still be replaced then."""
        path = self.claim(out, *owners)
        with partial_beside(path) as partial, write_errors_named(out):
            with partial.open("wb") as file:
                yield file
            entry = entry_of(path.name, partial)
            is_new = not (path.is_file() and filecmp.cmp(partial, path, shallow=False))
            if is_new:
                flush_to_disk(partial)
            self.claim(path, *owners)
            # The record comes first, so that after a kill both the old content and the new are known.
            self._ledger(path.parent).add(entry, path.name, *owners or [""], *self._marks)
            if is_new:
                partial.replace(path)
            self._ledger(path.parent).add(entry, path.name, *owners or [""], *self._marks)

    def write(self, out: str | Path, text: str, *owners: str) -> None:
        """Like `writing`, but quicker where the file already holds this text."""
        content = text.encode(errors="replace")
        path = self.claim(out, *owners)
        if path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content:
            with write_errors_named(out):
                entry = entry_of(path.name, path)
                for _ in ("before", "after"):
                    self._ledger(path.parent).add(entry, path.name, *owners or [""], *self._marks)
            return
        with self.writing(path, *owners) as file:
            file.write(content)

    def remove(self, path: Path, *owners: str) -> None:
        """Delete an output that is out of date, unless the user has changed it."""
        if path.is_file() and not self._loss(path, owners):
            with write_errors_named(path):
                path.unlink()

    def _objection(self, path: Path, owners: tuple[str, ...]) -> Reason | None:
        if path.name in ("", "..") or (path.exists() and not path.is_file()):
            return "not_a_file"
        if path.exists() and _inode(path) in self._inputs:
            return "input"
        if is_reserved(path):
            return "model"
        reason = self._loss(path, owners)
        if not self._overwrite:
            return reason
        if reason == "foreign" and any(_inode(folder) in self._inputs for folder in path.resolve().parents):
            return "input"
        return None

    def _loss(self, path: Path, owners: tuple[str, ...]) -> Reason | None:
        """Why replacing what is at `path` would lose something."""
        # An empty file holds nothing to lose, unless it is a label file, where it says that there are no events.
        if not path.exists() or (path.stat().st_size == 0 and not any(owners)):
            return None
        entry = entry_of(path.name, path)
        ledger = self._ledger(path.parent)
        if ledger.belongs_to(entry, path.name, *owners or [""]):
            return None
        if ledger.owners_of(entry, path.name):
            return "other_owner"
        return "edited" if ledger.has_name(path.name) else "foreign"

    def _ledger(self, folder: Path) -> Ledger:
        if folder not in self._ledgers:
            self._ledgers[folder] = Ledger(folder)
            remove_abandoned_partials(folder.glob(".*"))
        return self._ledgers[folder].caught_up()


class RunGuard(Guard):
    """For the pages and tables that a run or a study keeps up to date under fixed names.

    There is no other --out to choose, so a file that may not be replaced is moved aside.
    """

    def _objection(self, path: Path, owners: tuple[str, ...]) -> Reason | None:
        if path.is_dir():
            return "not_a_file"
        if self._loss(path, owners):
            note(f"{path} may hold your changes, so it was moved to {move_aside(path).name}.")
        return None


def move_aside(path: Path) -> Path:
    names = (path.with_stem(f"{path.stem}.old-{number}") for number in count(1))
    return path.rename(next(name for name in names if not name.exists()))


def is_as_written(path: Path) -> bool:
    """Whether this is an output of Wavesmith that nobody has changed, and that holds nobody's corrections."""
    try:
        real = Path(os.path.realpath(path))
        status = real.with_name(LEDGER).stat()
        ledger = _ledger_as_of(real.parent, status.st_size, status.st_mtime_ns)
        owners = ledger.owners_of(entry_of(real.name, real), real.name)
        return bool(owners) and digest(_CORRECTED.encode()) not in owners
    except (OSError, ValueError):
        return False


@lru_cache(maxsize=8)
def _ledger_as_of(folder: Path, size: int, modified: int) -> Ledger:
    return Ledger(folder).caught_up()


def _inode(path: str | Path) -> tuple[int, int]:
    status = Path(path).stat()
    return status.st_dev, status.st_ino


def is_reserved(path: Path) -> bool:
    """A name that is free today may be one that the run or model around it will write, or read."""
    parts = Path(os.path.realpath(path)).parts
    for depth, name in enumerate(parts):
        if name == "model" and depth < len(parts) - 1:
            continue  # It is judged by that model's own folder.
        for marker, names in _RESERVED_NAMES.items():
            if (name == marker or name in names) and Path(*parts[:depth], marker).is_file():
                return True
    return parts[-1] == LEDGER
