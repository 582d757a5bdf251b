"""The guard on outputs that are folders: those that are written whole, and those that are resumed."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from wavesmith.errors import WavesmithError
from wavesmith.files import partial_beside, read_json, remove_abandoned_partials, write_bytes, write_errors_named
from wavesmith.ledger import LEDGER, Ledger, entry_of
from wavesmith.outputs import Inputs, OutputRefused, is_reserved

# The file by which each kind of folder is resumed, and the keys that tell it from another program's of that name.
_IDENTITIES = {
    "run.json": {"format", "task", "settings"},
    "study.json": {"format", "task", "space"},
    "wavesmith-corpus.json": {"format"},
    "wavesmith-index.json": {"format", "holds"},
    "gallery.json": {"format", "model_fingerprint"},
}


def claim_folder(out: str | Path, identity: str, inputs: Inputs = ()) -> Path:
    """The folder of a run, study, corpus or gallery, if it is new or empty, or holds the file named `identity`."""
    folder = _usable(out, inputs)
    if not (has_identity(folder, identity) or _mark(folder, identity).is_file()):
        for path in visible_files(folder):
            raise other_work(folder, path, f"has no {identity} of Wavesmith's beside it")
    return folder


@contextmanager
def marked_as_begun(folder: Path, identity: str) -> Iterator[None]:
    """For files that are written before `identity` is. After a kill, the mark lets the same command go on."""
    write_bytes(_mark(folder, identity), b"")
    try:
        yield
    finally:
        if has_identity(folder, identity) or not any(visible_files(folder)):
            _mark(folder, identity).unlink()


def has_identity(folder: Path, identity: str) -> bool:
    with suppress(WavesmithError):
        content = read_json(folder / identity)
        return isinstance(content, dict) and content.keys() >= _IDENTITIES[identity]
    return False


@contextmanager
def writing_folder(out: str | Path, command: str, inputs: Inputs = ()) -> Iterator[Path]:
    """A hidden folder to fill. Its files then take the place of what `command` wrote to `out` before.

    `out` is refused, at the start and again at the end, if it holds anything else.
    """
    folder = _usable(out, inputs)
    _earlier_files(folder, command)
    with staging_in(folder) as staging:
        yield staging
        with write_errors_named(folder):
            _replace_files(folder, staging, command)


@contextmanager
def staging_in(folder: Path) -> Iterator[Path]:
    """A hidden folder inside `folder`. If the command fails, neither is left behind."""
    is_new = not folder.exists()
    remove_abandoned_partials(folder.glob(".*"))
    try:
        with partial_beside(folder / "new") as staging:
            staging.mkdir()
            yield staging
    finally:
        if is_new:
            with suppress(OSError):
                folder.rmdir()


def refuse_inside(out: str | Path, data: Inputs) -> None:
    for source in filter(None, data):
        if not Path(source).exists():
            raise WavesmithError(f"{source}: no such file or folder.")
        if Path(out).resolve().is_relative_to(Path(source).resolve()):
            raise WavesmithError(f"--out {out} is inside the data folder {source}. Choose a folder outside it.")


def visible_files(folder: Path) -> Iterator[Path]:
    """All that is not hidden, at any depth. A link to a folder counts as a file."""
    for path in folder.iterdir() if folder.is_dir() else ():
        if path.name.startswith("."):
            continue
        if path.is_dir() and not path.is_symlink():
            yield from visible_files(path)
        else:
            yield path


def other_work(folder: Path, path: Path, cause: str) -> WavesmithError:
    return WavesmithError(
        f"{folder}: holds other work, and is left alone: {path.relative_to(folder)} {cause}. "
        "Choose a new or empty folder for --out."
    )


def _mark(folder: Path, identity: str) -> Path:
    return folder / f".{identity}.begun"


def _usable(out: str | Path, inputs: Inputs) -> Path:
    folder = Path(out)
    refuse_inside(out, inputs)
    if is_reserved(folder):
        raise OutputRefused(out, "model")
    if os.path.lexists(folder) and not folder.is_dir():
        raise WavesmithError(f"{out}: is not a folder. Choose a new or empty folder for --out.")
    return folder


def _earlier_files(folder: Path, command: str) -> dict[Path, bool]:
    """Each file, and whether its record names the command. Records of format 2 name none."""
    found = {}
    for path in visible_files(folder):
        ledger = Ledger(path.parent).caught_up()
        entry = entry_of(path.name, path) if path.is_file() and not ledger.is_empty else ""
        if not ledger.belongs_to(entry, path.name, command):
            is_edited = not ledger.owners_of(entry, path.name) and ledger.has_name(path.name)
            raise other_work(folder, path, "has been changed" if is_edited else f"is not on record as {command}'s")
        found[path] = any(ledger.owners_of(entry, path.name))
    return found


def _replace_files(folder: Path, staging: Path, command: str) -> None:
    """Old files go first, and new ones come in the order of their writing, so that a kill never leaves a mixture."""
    staged = sorted(visible_files(staging), key=lambda path: path.stat().st_mtime_ns)
    sources = {folder / path.relative_to(staging): path for path in staged}
    entries = {path: entry_of(path.name, source) for path, source in sources.items()}
    earlier = _earlier_files(folder, command)
    for path, names_command in earlier.items():
        if not names_command and path not in sources:
            raise other_work(folder, path, f"is not on record as {command}'s")
    for path, entry in entries.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        Ledger(path.parent).caught_up().add(entry, path.name, command)
    for path in earlier:
        path.unlink()
    for path, source in sources.items():
        source.rename(path)
    for emptied in {path.parent for path in earlier} - {path.parent for path in sources}:
        (emptied / LEDGER).unlink()
        with suppress(OSError):
            emptied.rmdir()
