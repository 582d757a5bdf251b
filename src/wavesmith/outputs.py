"""The guard on every output. A command may replace what it wrote before, and nothing else.

A command declares the kind of its output, with a test that knows one by its content, and claims the path before it
does any work.
"""

import glob
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from wavesmith.digests import digest
from wavesmith.errors import WavesmithError
from wavesmith.files import read_json, remove_abandoned_partials, write_bytes

_UNFINISHED = ".wavesmith-unfinished"
_WRITTEN = ".wavesmith-written"
_HEAD_BYTES = 1 << 16
# For the file that marks each of our folders, the other names that such a folder may come to hold.
_RESERVED_NAMES = {
    "run.json": {
        *("config.toml", "metrics.jsonl", "details.json", "files.json", "evaluations.json", "cross_validation.json"),
        *("training.csv", "mlflow.json", "mlflow.db", "checkpoints", "model"),
    },
    "model.json": {"model.safetensors", "model.onnx", "evaluation.safetensors"},
    "study.json": {"journal.log", "best.toml", "trials.csv", "report.html", "model"},
    "wavesmith-corpus.json": {"shards"},
}

Inputs = Iterable[str | Path | None]


@dataclass(frozen=True)
class OutputKind:
    description: str
    """Completes "exists and is not ..."."""
    is_own: Callable[[Path], bool]
    """Whether an existing file or folder is an earlier output of this kind. One that cannot be read is not."""

    def recognises(self, path: Path) -> bool:
        try:
            return self.is_own(path)
        except (OSError, EOFError, ValueError, WavesmithError):
            return False


def claim_file(out: str | Path, kind: OutputKind, inputs: Inputs = ()) -> Path:
    """The path to write to, if nothing would be lost."""
    path = Path(out)
    if path.is_dir() or path.name in ("", ".."):
        raise WavesmithError(f"--out {out}: is a folder. Name the file to write.")
    if path.exists():
        if any(source and Path(source).exists() and path.samefile(source) for source in inputs):
            raise WavesmithError(f"{out}: is also an input, and would be overwritten. Choose another --out.")
        if not (path.is_file() and (path.stat().st_size == 0 or kind.recognises(path))):
            raise WavesmithError(
                f"{out}: exists and is not {kind.description}, so it is left alone. Choose another --out, or move it."
            )
    _refuse_reserved(path)
    target = path.resolve() if path.is_symlink() else path
    remove_abandoned_partials(target.parent.glob(f".{glob.escape(target.name)}.*"))
    return target


def claim_folder(out: str | Path, kind: OutputKind, inputs: Inputs = ()) -> Path:
    """The folder to write into, if it is new, empty, or an earlier output of this kind."""
    path = Path(out)
    refuse_inside(out, inputs)
    if path.exists() and not (path.is_dir() and _is_free(path, kind)):
        raise WavesmithError(
            f"{out}: exists and is not {kind.description}: it holds other work. Choose a new or empty folder for --out."
        )
    _refuse_reserved(path)
    return path


@contextmanager
def writing_folder(out: str | Path, kind: OutputKind, inputs: Inputs = ()) -> Iterator[Path]:
    """Like `claim_folder`, for a folder that is known only once it is whole. Until then it bears a mark."""
    path = claim_folder(out, kind, inputs)
    was_new = not path.exists()
    remove_abandoned_partials(path.rglob(".*"))
    write_bytes(path / _UNFINISHED, kind.description.encode())
    try:
        yield path
    except BaseException:
        if not any(entry.is_file() for entry in path.rglob("[!.]*")):
            _remove_mark(path, with_folder=was_new)
        raise
    _remove_mark(path, with_folder=False)


def refuse_inside(out: str | Path, data: Inputs) -> None:
    for source in filter(None, data):
        if not Path(source).exists():
            raise WavesmithError(f"{source}: no such file or folder.")
        if Path(out).resolve().is_relative_to(Path(source).resolve()):
            raise WavesmithError(f"--out {out} is inside the data folder {source}. Choose a folder outside it.")


def note_as_written(path: Path, content: bytes) -> None:
    """For an output that looks like a user's own file, or that a user may go on to edit."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.with_name(_WRITTEN).open("a", encoding="ascii") as ledger:
        ledger.write(f"{_entry(path, content)}\n")


def has_written_files(folder: Path) -> bool:
    return (folder / _WRITTEN).is_file()


def is_as_written(path: Path) -> bool:
    return _entry(path, path.read_bytes()).encode() in path.with_name(_WRITTEN).read_bytes()


def _entry(path: Path, content: bytes) -> str:
    return digest(os.fsencode(path.name) + b"\0" + content)


def first_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_HEAD_BYTES)


def holds_json(path: Path, *keys: str) -> bool:
    content = read_json(path)
    return isinstance(content, dict) and content.keys() >= set(keys)


def _is_free(folder: Path, kind: OutputKind) -> bool:
    mark = folder / _UNFINISHED
    if mark.is_file() and mark.read_bytes() == kind.description.encode():
        return True
    return not any(folder.glob("[!.]*")) or kind.recognises(folder)


def _remove_mark(folder: Path, with_folder: bool) -> None:
    (folder / _UNFINISHED).unlink(missing_ok=True)
    if with_folder:
        with suppress(OSError):
            for entry in sorted(folder.rglob("*"), reverse=True):
                entry.rmdir()
            folder.rmdir()


def _refuse_reserved(path: Path) -> None:
    """A name that is free today may be one that the run or model around it will write, or read."""
    resolved = path.resolve()
    for folder in resolved.parents[:3]:
        first, *below = resolved.relative_to(folder).parts
        if first == "model" and below:
            continue  # judged by that model's own folder
        for marker, names in _RESERVED_NAMES.items():
            if first in names and (folder / marker).is_file():
                raise WavesmithError(f"{path}: the name belongs to the files of {folder}. Choose another --out.")
