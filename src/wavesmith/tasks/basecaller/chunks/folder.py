"""Bonito's training folder: chunks.npy, references.npy and reference_lengths.npy."""

import csv
import hashlib
import shutil
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from wavesmith.console import warn
from wavesmith.errors import WavesmithError
from wavesmith.files import atomic_write, read_text, write_bytes
from wavesmith.notices import Notice
from wavesmith.settings import Table, read_toml

CHUNKS = "chunks.npy"
SIGNAL_SETTINGS = "signal.toml"
REFERENCE = "reference"
_LABELS = "references.npy"
_LENGTHS = "reference_lengths.npy"
_INDICES = "indices.npy"
_ORIGINS = "origin.tsv"
_SHORTEST_CHUNK = 100
_LONGEST_CHUNK = 100_000


@dataclass(frozen=True)
class Chunks:
    """Some rows of a folder's arrays, which stay on disk."""

    folder: Path
    all_signals: np.ndarray
    all_labels: np.ndarray
    all_lengths: np.ndarray
    all_reads: np.ndarray | None
    """The id of each row's read, if the folder has an origin.tsv."""
    rows: np.ndarray
    labelled_from: frozenset[str]
    """As far as origin.tsv says: reference, calls, or the name of our own model that made the calls."""

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def samples(self) -> int:
        return int(self.all_signals.shape[1])

    @property
    def lengths(self) -> np.ndarray:
        return self.all_lengths[self.rows]

    @property
    def reads(self) -> set[str]:
        return set() if self.all_reads is None else set(self.all_reads[self.rows].tolist())

    @property
    def fingerprint(self) -> str:
        """Of every length, and of a sample of the chunks: a folder can hold many gigabytes."""
        return hashlib.blake2b(
            b"".join(a.tobytes() for a in (self.lengths, *self.sample(256).load())), digest_size=8
        ).hexdigest()

    @property
    def stated_signal(self) -> Table:
        path = self.folder / SIGNAL_SETTINGS
        return read_toml(path) if path.is_file() else {}

    def warnings(self, role: str) -> list[Notice]:
        if self.labelled_from <= {REFERENCE}:
            return []
        text = f"The {role} labels are a basecaller's calls, so the accuracy is only agreement with those."
        return [Notice("labels_are_calls", text)]

    def select(self, chosen: np.ndarray | slice) -> "Chunks":
        return replace(self, rows=self.rows[chosen])

    def sample(self, most: int) -> "Chunks":
        return self.select(np.linspace(0, len(self) - 1, min(most, len(self))).astype(int))

    def load(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Signals, labels and the labels' lengths."""
        signals = self.all_signals[self.rows].astype(np.float32)
        lengths = self.lengths
        labels = self.all_labels[self.rows, : lengths.max()].astype(np.int64)
        real = np.arange(labels.shape[1]) < lengths[:, None]
        for name, bad, cause in (
            (CHUNKS, ~np.isfinite(signals), "a sample that is not finite"),
            (_LABELS, real & ((labels < 1) | (labels > 4)), "a base that is not 1, 2, 3 or 4"),
        ):
            if bad.any():
                raise WavesmithError(f"{self.folder / name}: row {self.rows[bad.any(1)][0]} holds {cause}.")
        return signals, labels * real, lengths


def is_training_folder(path: Path) -> bool:
    return (path / CHUNKS).is_file()


def open_chunks(folder: Path) -> Chunks:
    if not is_training_folder(folder):
        raise WavesmithError(f"{folder}: is not a training folder: it holds no {CHUNKS}. `wavesmith label` makes one.")
    signals = _array(folder / CHUNKS, 2, "f")
    labels = _array(folder / _LABELS, 2, "iu")
    lengths = _array(folder / _LENGTHS, 1, "iu").astype(np.int64)
    if not len(signals) == len(labels) == len(lengths) or not len(signals):
        counts = f"{len(signals):,} chunks, {len(labels):,} references and {len(lengths):,} lengths"
        raise WavesmithError(f"{folder}: holds {counts}. They must be as many, and more than none.")
    if lengths.max() > labels.shape[1]:
        raise WavesmithError(f"{folder / _LENGTHS}: holds a length past the end of the rows of {_LABELS}.")
    if not _SHORTEST_CHUNK <= signals.shape[1] <= _LONGEST_CHUNK:
        raise WavesmithError(f"{folder / CHUNKS}: a chunk must have {_SHORTEST_CHUNK} to {_LONGEST_CHUNK:,} samples.")
    rows = np.arange(len(signals))
    if (folder / _INDICES).exists():
        rows = _array(folder / _INDICES, 1, "iu").astype(np.int64)
        rows = rows[(rows >= 0) & (rows < len(signals))]
        if not len(rows):
            raise WavesmithError(f"{folder / _INDICES}: names none of the {len(signals):,} chunks.")
    reads, sources = _origins(folder / _ORIGINS, len(signals))
    return Chunks(folder, signals, labels, lengths, reads, rows, sources)


def _array(path: Path, dimensions: int, kinds: str) -> np.ndarray:
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except Exception as error:  # a damaged header can fail in any way
        raise WavesmithError(f"{path}: is missing or damaged: {error}.") from error
    if array.ndim != dimensions or array.dtype.kind not in kinds:
        wanted = "floats" if kinds == "f" else "integers"
        raise WavesmithError(f"{path}: holds {array.dtype} of shape {array.shape}, not {dimensions}-D {wanted}.")
    return array.view(np.ndarray)


def _origins(path: Path, count: int) -> tuple[np.ndarray | None, frozenset[str]]:
    """Each row's read, and the sources of the labels."""
    if not path.exists():
        return None, frozenset()
    ids = []
    sources = set()
    for row in csv.DictReader(read_text(path).splitlines(), delimiter="\t"):
        ids.append(row.get("read_id"))
        sources.add(row.get("labelled_from") or REFERENCE)
    if len(ids) == count and all(ids):
        return np.array(ids, object), frozenset(sources)
    warn(f"{path}: does not give a read_id for each of the {count:,} chunks, so its reads are not used.")
    return None, frozenset(sources)


class ChunkWriter:
    """Gathers chunks on disk, and writes the folder when it is closed."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.samples = 0
        self.lengths: list[int] = []
        self._origins = ["read_id\tsignal_start\tlabelled_from\n"]

    def __enter__(self) -> Self:
        self.folder.mkdir(parents=True, exist_ok=True)
        self._signals, self._labels = (tempfile.TemporaryFile(dir=self.folder) for _ in range(2))  # noqa: SIM115
        return self

    def add(self, signal: np.ndarray, label: np.ndarray, read_id: str, start: int, source: str = REFERENCE) -> None:
        self._signals.write(signal.astype("<f2").tobytes())
        self._labels.write(label.astype(np.uint8).tobytes())
        self._origins.append(f"{read_id}\t{start}\t{source}\n")
        self.lengths.append(len(label))
        self.samples = len(signal)

    def __exit__(self, failure: object, *_: object) -> None:
        with self._signals, self._labels:
            if failure or not self.lengths:
                return
            count = len(self.lengths)
            longest = max(self.lengths)
            self._labels.seek(0)
            with atomic_write(self.folder / _LABELS) as file:
                np.lib.format.write_array_header_1_0(
                    file, {"descr": "|u1", "fortran_order": False, "shape": (count, longest)}
                )
                file.writelines(self._labels.read(length).ljust(longest, b"\0") for length in self.lengths)
            with atomic_write(self.folder / _LENGTHS) as file:
                np.save(file, np.array(self.lengths, np.uint16))
            write_bytes(self.folder / _ORIGINS, "".join(self._origins).encode())
            self._signals.seek(0)
            with atomic_write(self.folder / CHUNKS) as file:  # last, as it is what marks a training folder
                np.lib.format.write_array_header_1_0(
                    file, {"descr": "<f2", "fortran_order": False, "shape": (count, self.samples)}
                )
                shutil.copyfileobj(self._signals, file)
