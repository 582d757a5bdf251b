"""A called read, and its mean quality."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wavesmith.tasks.basecaller.reads.read import Read
from wavesmith.tasks.basecaller.reads.scaling import Scaling

_UNSCORED_FIRST_BASES = 60
_POLY_A = re.compile("A{5,}")
_POLY_A_REACH_BASES = 200
_POOR_QUALITY = 7
_POOR_BASES_FOR_A_GOOD_ONE = 5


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
