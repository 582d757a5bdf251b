"""Another basecaller's calls, with the move tables that place them on the signal."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from wavesmith.errors import WavesmithError, require_extra
from wavesmith.tasks.basecaller.sequences.bases import as_bases, reverse_complement

_FRAMES_OF_SLACK = 2
"""Basecallers round a read's last frame in different ways."""


@dataclass(frozen=True)
class Alignment:
    """Both in the direction called."""

    truth: np.ndarray
    """The aligned stretch of the reference."""
    places: np.ndarray
    """Each called base's place in it, or -1."""


@dataclass(frozen=True)
class MovedCall:
    sequence: str
    """In the direction called, whichever strand it aligns to."""
    qualities: np.ndarray | None
    alignment: Alignment | None
    times: np.ndarray
    """The sample of the stored read at which each base starts, rising. For RNA, the first is the last base's."""
    end: int
    caller: str = "calls"
    """The name of the model that made it, if that is one of ours."""


class MoveTables:
    """The primary records of a BAM or SAM file, by the id of the read that holds their signal."""

    def __init__(self, path: Path, use_alignments: bool) -> None:
        require_extra("nanopore", "pysam")
        if not path.is_file():
            raise WavesmithError(f"{path}: no such file.")
        self.path = path
        self.use_alignments = use_alignments
        self.has_alignments = False
        self.skipped = Counter[str]()
        self.offsets: dict[str, list[int]] = defaultdict(list)

    def __enter__(self) -> Self:
        import pysam

        try:
            self._file = pysam.AlignmentFile(str(self.path), check_sq=False)
            # Without a header, htslib has already read the first record, and its offset is lost.
            if self._file.is_sam and not str(self._file.header).strip():
                raise WavesmithError(f"{self.path}: has no header. Write it with samtools view -h.")
            self._index()
        except NotImplementedError as error:
            raise WavesmithError(f"{self.path}: must be BAM, or SAM that is not gzipped.") from error
        except (OSError, ValueError) as error:
            raise WavesmithError(f"{self.path}: is damaged, or is not BAM or SAM: {error}.") from error
        if not self.offsets:
            raise WavesmithError(
                f"{self.path}: no record has a move table (the tag mv). Call the reads again with Dorado's "
                "--emit-moves, and keep the tags when you align them."
            )
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def calls_of(self, read_id: str, samples: int) -> Iterator[MovedCall]:
        """A read that was split has several. They are given once, though the id may come again."""
        for offset in self.offsets.pop(read_id, ()):
            self._file.seek(offset)
            record = next(self._file)
            if placed := _placed(record, samples):
                yield self._call(record, *placed)
            else:
                self.skipped["moves_that_disagree"] += 1

    def _index(self) -> None:
        offset = self._file.tell()
        # pysam refuses to loop over a SAM file that lists no reference, such as an unaligned one.
        while (record := next(self._file, None)) is not None:
            if not (record.is_secondary or record.is_supplementary):
                if record.has_tag("mv"):
                    self.offsets[str(_tag(record, "pi", record.query_name))].append(offset)
                    self.has_alignments |= not record.is_unmapped
                else:
                    self.skipped["no_moves"] += 1
            offset = self._file.tell()

    def _call(self, record: Any, times: np.ndarray, end: int) -> MovedCall:
        qualities = record.get_forward_qualities()
        is_aligned = self.use_alignments and not record.is_unmapped
        if is_aligned and not record.has_tag("MD"):
            raise WavesmithError(
                f"{self.path}: read {record.query_name} is aligned, but has no MD tag to tell the reference's "
                "bases. Give --reference."
            )
        ours = re.search(r"wavesmith-[0-9a-f]{8}", str(_tag(record, "RG", "")))
        return MovedCall(
            record.get_forward_sequence().upper().replace("U", "T"),
            None if qualities is None else np.array(qualities),
            _alignment(record) if is_aligned else None,
            times,
            end,
            ours[0] if ours else "calls",
        )


def _tag(record: Any, name: str, default: Any) -> Any:
    return record.get_tag(name) if record.has_tag(name) else default


def _placed(record: Any, samples: int) -> tuple[np.ndarray, int] | None:
    """The bases' times and the last one's end, if the moves suit both the sequence and the signal."""
    table = np.array(record.get_tag("mv"), np.int64)
    if table.ndim != 1 or len(table) < 2 or table[0] < 1:
        return None
    stride = int(table[0])
    moves = table[1:]
    split_at = int(_tag(record, "sp", 0))
    first = split_at + int(_tag(record, "ts", 0))
    end = split_at + int(_tag(record, "ns", samples - split_at))
    suits_signal = 0 <= first < end <= samples and abs((end - first) / stride - len(moves)) <= _FRAMES_OF_SLACK
    times = first + stride * np.flatnonzero(moves)
    return (times, end) if suits_signal and len(times) == record.query_length > 0 else None


def _alignment(record: Any) -> Alignment:
    letters = record.get_reference_sequence().upper()
    places = np.full(record.query_length, -1)
    pairs = np.array(record.get_aligned_pairs(matches_only=True)).reshape(-1, 2)
    # An intron is left out of `letters`, so places count only what is there.
    introns = np.zeros(record.reference_length, bool)
    position = 0
    for operation, count in record.cigartuples:
        introns[position : position + count] |= operation == 3
        position += count * (operation in (0, 2, 3, 7, 8))
    places[pairs[:, 0]] = (np.cumsum(~introns) - 1)[pairs[:, 1] - record.reference_start]
    inside = slice(record.query_alignment_start, record.query_alignment_end)
    places[inside] = np.maximum.accumulate(places[inside]).clip(min=0)
    if record.is_reverse:
        return flipped(Alignment(as_bases(reverse_complement(letters))[::-1], places))
    return Alignment(as_bases(letters), places)


def flipped(alignment: Alignment) -> Alignment:
    """The same alignment, read from its other end."""
    places = np.where(alignment.places < 0, -1, len(alignment.truth) - 1 - alignment.places)
    return Alignment(alignment.truth[::-1], places[::-1])
