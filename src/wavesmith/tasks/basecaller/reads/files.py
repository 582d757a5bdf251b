"""Finding files of reads, and streaming their reads past any damage."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from wavesmith.data.formats.tables import read_lines, read_table
from wavesmith.errors import WavesmithError, require_extra
from wavesmith.tasks.basecaller.reads.formats import LIBRARIES, READERS
from wavesmith.tasks.basecaller.reads.read import Read
from wavesmith.walk import OnProblem, walk_files

READ_SUFFIXES = frozenset(READERS)
UNCLASSIFIED = "unclassified"
_BARCODE = re.compile(r"barcode[0-9]+[a-z]?|unclassified|mixed")
_PARENT_OF_BARCODES = re.compile(r"(pod5|fast5)_(pass|fail)")
_ALIAS = re.compile(r"[0-9A-Za-z_-]+")


def find_read_files(sources: Sequence[str | Path], on_problem: OnProblem) -> list[Path]:
    files = []
    for source in map(Path, sources):
        if not source.exists():
            raise WavesmithError(f"{source}: no such file or folder.")
        found = list(filter(is_read_file, _files_in(source, on_problem) if source.is_dir() else [source]))
        if not found:
            raise WavesmithError(f"{source}: holds no reads. Give {', '.join(READERS)} files, or their folder.")
        files += found
    for suffix in {path.suffix.lower() for path in files}:
        require_extra("nanopore", LIBRARIES[suffix])
    return list({path.resolve(): path for path in files}.values())


def _files_in(folder: Path, on_problem: OnProblem) -> list[Path]:
    found = walk_files(folder, READERS, lambda name, cause: on_problem(str(folder / name), cause))
    return [folder / name for _, name in found]


def is_read_file(path: Path) -> bool:
    return path.suffix.lower() in READERS and path.is_file()


def stream_reads(files: Sequence[Path], on_problem: OnProblem, ids: set[str] | None = None) -> Iterator[Read]:
    for path in files:
        yield from reads_between(path, 0, None, on_problem, ids)


def reads_between(
    path: Path, start: int, end: int | None, on_problem: OnProblem, ids: set[str] | None
) -> Iterator[Read]:
    """From one of the places that `read_sizes` gives, up to another."""
    # Three native libraries fail in their own ways, and none of those may end the stream.
    try:
        for stored in READERS[path.suffix.lower()](path, start):
            if end is not None and stored.place >= end:
                return
            if not _may_be_wanted(stored.id, ids):
                continue
            try:
                read = stored.load().checked()
            except Exception as error:
                on_problem(f"{path}, read {stored.id or f'at byte {stored.place:,}'}", f"is damaged: {error}")
                continue
            if ids is None or read.id in ids:
                yield read
    except Exception as error:
        on_problem(str(path), f"is damaged, or is not {path.suffix[1:].upper()}: {error}")


def read_sizes(path: Path, ids: set[str] | None) -> Iterator[tuple[int, int]]:
    """Each read's place in the file and its samples, without its signal. Damage is left for `reads_between` to name."""
    with suppress(Exception):
        for stored in READERS[path.suffix.lower()](path, 0):
            if _may_be_wanted(stored.id, ids):
                yield stored.place, stored.samples


def _may_be_wanted(read_id: str, ids: set[str] | None) -> bool:
    return ids is None or not read_id or read_id in ids


def listed_ids(path: Path) -> set[str]:
    """One id a line, or a table with a read_id column, such as a summary."""
    if table := read_table(path, lambda header: "read_id" in header):
        return {row["read_id"] for _, row in table.rows} - {""}
    return {cells[0].split()[0] for _, cells in read_lines(path, bool) or () if cells[0]}


def barcode_of(file: Path) -> str | None:
    """The name of its folder, if that is a barcode's, or an alias from a sample sheet."""
    folder = file.absolute().parent
    is_alias = _PARENT_OF_BARCODES.fullmatch(folder.parent.name) and _ALIAS.fullmatch(folder.name)
    return folder.name if is_alias or _BARCODE.fullmatch(folder.name) else None
