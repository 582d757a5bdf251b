"""A called read, and its place in a reference."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from wavesmith.errors import WavesmithError, require_extra
from wavesmith.nanopore.reads import Read
from wavesmith.nanopore.scaling import Scaling

INSERTION = 1
DELETION = 2
_LETTERS = np.frombuffer(b"NACGT", np.uint8)
_UNSCORED_FIRST_BASES = 60
_POLY_A = re.compile("A{5,}")
_POLY_A_REACH_BASES = 200
_POOR_QUALITY = 7
_POOR_BASES_FOR_A_GOOD_ONE = 5


def reverse_complement(letters: str) -> str:
    return letters.translate(str.maketrans("ACGT", "TGCA"))[::-1]


def as_letters(bases: np.ndarray) -> str:
    return _LETTERS[bases].tobytes().decode()


def as_bases(letters: str) -> np.ndarray:
    """A, C, G and T are 1 to 4, and anything else is 0."""
    numbers = np.zeros(256, np.uint8)
    numbers[_LETTERS] = np.arange(5)
    return numbers[np.frombuffer(letters.encode(), np.uint8)]


def mean_quality(qualities: np.ndarray) -> float:
    return -10 * float(np.log10(np.mean(10 ** (qualities / -10)))) if len(qualities) else 0.0


def bases_before_blockage(qualities: np.ndarray) -> int:
    """How many come before a last stretch in which nearly all are poor. They are in the signal's order."""
    if not len(qualities):
        return 0
    poor = min(_POOR_QUALITY, np.quantile(qualities, 0.9) / 2)  # a weak model's good bases are not far above Q7
    worth = np.cumsum(np.where(qualities > poor, _POOR_BASES_FOR_A_GOOD_ONE, -1))
    return int(worth.argmax()) + 1


@dataclass(frozen=True)
class Call:
    read_id: str
    sequence: str
    """From 5' to 3', with T for U."""
    qualities: str
    """Phred scores, as in FASTQ."""
    mean_quality: float
    """The Phred score of the mean probability of an error."""


@dataclass(frozen=True)
class CalledRead:
    call: Call
    read: Read
    scaling: Scaling
    moves: np.ndarray
    """For each frame after the trim: whether a base starts there."""
    stride: int
    is_reversed: bool
    """Whether the sequence runs against the signal, as RNA's does."""

    @cached_property
    def qscore(self) -> float:
        """The mean quality as Dorado takes it: without DNA's first bases, or RNA's poly(A) tail and what follows it."""
        sequence = self.call.sequence
        qualities = np.frombuffer(self.call.qualities.encode(), np.uint8) - 33.0
        if self.is_reversed:
            tails = _POLY_A.finditer(sequence, max(0, len(sequence) - _POLY_A_REACH_BASES))
            tail = max(tails, key=lambda run: (len(run[0]), run.start()), default=None)
            scored = qualities[: tail.start() if tail else None]
        else:
            scored = qualities[_UNSCORED_FIRST_BASES:]
        return mean_quality(scored if len(scored) else qualities)


class Reference:
    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise WavesmithError(f"{path}: no such file.")
        require_extra("nanopore", "mappy")
        import mappy

        self._aligner = mappy.Aligner(str(path), preset="map-ont")
        if not self._aligner or not self._aligner.n_seq:
            raise WavesmithError(f"{path}: is not a FASTA file: each sequence needs a line that starts with >.")
        names = self._aligner.seq_names
        if len(set(names)) < len(names):
            raise WavesmithError(f"{path}: two sequences have one name.")

    @property
    def lengths(self) -> dict[str, int]:
        return {name: len(self.sequence(name)) for name in self._aligner.seq_names}

    def sequence(self, name: str, start: int = 0, end: int = 2**31 - 1) -> str:
        return self._aligner.seq(name, start, end) or ""

    def best_hit(self, sequence: str) -> Any:
        """minimap2's first alignment, or None."""
        return next(self._aligner.map(sequence, MD=True), None) if sequence else None

    def hits(self, sequence: str) -> list[Any]:
        """The best alignment first. Others that are `is_primary` are supplementary: they place other parts of it."""
        return list(self._aligner.map(sequence, MD=True))


def alignment_counts(hit: Any) -> dict[str, int]:
    paired, insertions, deletions = (sum(n for n, operation in hit.cigar if operation == kind) for kind in range(3))
    return {"matches": hit.mlen, "substitutions": paired - hit.mlen, "insertions": insertions, "deletions": deletions}


def identity(hit: Any) -> float:
    """Matches over alignment columns. An unaligned read has 0."""
    return hit.mlen / sum(alignment_counts(hit).values()) if hit else 0.0
