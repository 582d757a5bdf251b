"""A published table of each k-mer's current."""

import csv
import gzip
import math
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from wavesmith.errors import WavesmithError
from wavesmith.files import read_text


@dataclass(frozen=True)
class LevelTable:
    """For each k-mer, oldest base most significant."""

    levels: np.ndarray
    """In pA."""
    spreads: np.ndarray | None

    @property
    def size(self) -> int:
        return round(math.log(len(self.levels), 4))


def read_level_table(path: Path) -> LevelTable:
    """Tab-separated, and perhaps gzipped: a k-mer, its level and, if there is a third column, its deviation."""
    rows = [row for row in csv.reader(_text(path).upper().splitlines(), delimiter="\t") if len(row) > 1]
    try:
        kmers = {row[0].replace("U", "T"): row[1:3] for row in rows if row[0] and set(row[0]) <= set("ACGTU")}
        values = np.array([kmers[kmer] for kmer in sorted(kmers)], float)
    except ValueError as error:
        raise WavesmithError(f"{path}: a level is missing, or is not a number: {error}.") from error
    sizes = set(map(len, kmers))
    if len(sizes) != 1 or len(kmers) != 4 ** max(sizes):
        raise WavesmithError(f"{path}: must list every k-mer of one length, then a tab and its level.")
    if not np.isfinite(values).all() or (values[:, 1:] <= 0).any():
        raise WavesmithError(f"{path}: levels must be finite, and deviations, in the third column, above 0.")
    levels = values[:, 0] if values[:, 0].mean() > 10 else 90 + 13 * values[:, 0]  # newer tables are standardised
    return LevelTable(levels, values[:, 1] if values.shape[1] > 1 else None)


def _text(path: Path) -> str:
    if path.suffix.lower() != ".gz":
        return read_text(path)
    try:
        return gzip.decompress(path.read_bytes()).decode()
    except (OSError, EOFError, zlib.error, UnicodeDecodeError) as error:
        raise WavesmithError(f"{path}: cannot be read as gzipped text: {error}.") from error
