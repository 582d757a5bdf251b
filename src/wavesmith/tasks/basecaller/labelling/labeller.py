"""Making a training folder from reads whose bases have been placed on their signal."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from wavesmith.errors import WavesmithError
from wavesmith.files import write_bytes
from wavesmith.settings import updated
from wavesmith.tasks.basecaller.chunks.folder import REFERENCE, SIGNAL_SETTINGS, ChunkWriter
from wavesmith.tasks.basecaller.labelling.move_tables import Alignment, MovedCall, flipped
from wavesmith.tasks.basecaller.reads.chemistry import Chemistry
from wavesmith.tasks.basecaller.reads.read import Read
from wavesmith.tasks.basecaller.reads.scaling import Scaling, SignalSettings
from wavesmith.tasks.basecaller.sequences.bases import as_bases, reverse_complement
from wavesmith.tasks.basecaller.sequences.local_alignment import accuracy
from wavesmith.tasks.basecaller.sequences.reference import DELETION, INSERTION, Reference
from wavesmith.toml_writer import to_toml

FILTERS = ("unaligned", "low_identity", "long_indel", "odd_length", "unknown_base", "spike")
_LONGEST_INDEL_BASES = 12
_READS_FOR_ONE_IN_VALIDATION = 12
_LEAST_PACE = 0.45
_MOST_PACE = 1.4
"""A chunk's bases, against its read's mean."""


@dataclass(frozen=True)
class PlacedRead:
    read: Read
    scaling: Scaling
    call: MovedCall
    is_reversed: bool
    """Whether the sequence runs against the signal, as RNA's does."""


@dataclass(frozen=True)
class Labeller:
    signal: SignalSettings
    samples: int
    min_identity: float
    aligned_only: bool | None
    """If not, a read without an alignment is labelled with its own call. None leaves it to the calls."""

    def __post_init__(self) -> None:
        if not (100 <= self.samples <= 50_000 and 0 <= self.min_identity <= 1):
            raise WavesmithError("A chunk must have 100 to 50,000 samples, and the least identity be from 0 to 1.")

    def write(self, reads: Iterable[PlacedRead], out: Path) -> dict[str, Any]:
        dropped = Counter(dict.fromkeys(FILTERS, 0))
        sources = Counter({"reference": 0, "calls": 0})
        kinds = Counter[Chemistry]()
        used = 0
        last_id = None
        with ChunkWriter(out) as training, ChunkWriter(out / "validation") as validation:
            for placed in reads:
                name = "_".join(placed.read.id.split())
                number = used - (name == last_id)  # the parts of a split read stay together
                writer = validation if number % _READS_FOR_ONE_IN_VALIDATION == 1 else training
                for start, signal, label, fault in self._chunks(placed):
                    if fault:
                        dropped[fault] += 1
                        continue
                    writer.add(signal, label, name, start, REFERENCE if placed.call.alignment else placed.call.caller)
                    sources["reference" if placed.call.alignment else "calls"] += 1
                    if name != last_id:
                        used += 1
                        last_id = name
                        kinds[placed.read.chemistry] += 1
            if not training.lengths:
                counts = ", ".join(f"{count:,} {name}" for name, count in dropped.items() if count)
                advice = "Check the reference and the calls." if counts else "Give a smaller --chunk."
                raise WavesmithError(
                    f"No chunk of {self.samples:,} samples passed ({counts or 'no read is that long'}). {advice}"
                )
            self._record_signal(kinds, out)
        return {
            "reads_used": used,
            "training_chunks": len(training.lengths),
            "validation_chunks": len(validation.lengths),
            "labelled_from": dict(sources),
            "dropped": dict(dropped),
        }

    def _record_signal(self, kinds: Counter[Chemistry], out: Path) -> None:
        named = Counter({kind: count for kind, count in kinds.items() if kind.name})
        chemistry = (named or kinds).most_common(1)[0][0]
        signal = updated(self.signal, chemistry.as_settings())
        write_bytes(out / SIGNAL_SETTINGS, to_toml(signal).encode())

    def _chunks(self, placed: PlacedRead) -> Iterator[tuple[int, np.ndarray, np.ndarray, str]]:
        """Each chunk's first sample, signal and label, and the first filter that it fails, if any."""
        signal = (placed.read.current - placed.scaling.shift) / placed.scaling.scale
        order = slice(None, None, -1 if placed.is_reversed else 1)
        call = as_bases(placed.call.sequence)
        alignment = placed.call.alignment or Alignment(call, np.arange(len(call)))
        alignment = flipped(alignment) if placed.is_reversed else alignment
        call = call[order]
        is_own_label = placed.call.alignment is None
        places = np.full(len(call), -1) if is_own_label and self.aligned_only else alignment.places
        qualities = placed.call.qualities
        promised = np.ones(len(call)) if qualities is None else 1 - 10 ** (qualities[order] / -10)
        times = placed.call.times
        inside = np.flatnonzero(places >= 0)
        # Chunks start where the alignment does, so that a short read still gives one.
        first = times[inside[0]] if len(inside) else placed.scaling.start
        for start in range(first, placed.call.end - self.samples + 1, self.samples):
            low, high = np.searchsorted(times, [start, start + self.samples])
            positions = places[low:high]
            chunk = signal[start : start + self.samples]
            if len(positions) < 2 or positions.min() < 0:
                yield start, chunk, positions, "unaligned" if (positions < 0).any() else "odd_length"
                continue
            label = alignment.truth[positions[0] : positions[-1] + 1]
            steps = np.diff(positions)
            longest_insertion = np.diff(np.flatnonzero(steps), prepend=-1, append=len(steps)).max() - 1
            pace = len(label) / self.samples * (times[inside[-1]] - first) / len(alignment.truth)
            identity = promised[low:high].mean() if is_own_label else accuracy(call[low:high], label)[0]
            faults = {
                "low_identity": identity < self.min_identity,
                "long_indel": max(steps.max() - 1, longest_insertion) > _LONGEST_INDEL_BASES,
                "odd_length": not _LEAST_PACE <= pace <= _MOST_PACE,
                "unknown_base": not label.all(),
                "spike": self.signal.spike_limit is not None and np.abs(chunk).max() > self.signal.spike_limit,
            }
            yield start, chunk, label, next((name for name, fails in faults.items() if fails), "")


def align_call(sequence: str, reference: Reference) -> Alignment | None:
    hit = reference.best_hit(sequence)
    if hit is None:
        return None
    letters = reference.sequence(hit.ctg, hit.r_st, hit.r_en)
    counts, operations = np.array(hit.cigar).T
    columns = np.repeat(operations, counts)[:: hit.strand]
    places = np.full(len(sequence), -1)
    places[hit.q_st : hit.q_en] = (np.cumsum(columns != INSERTION) - 1).clip(min=0)[columns != DELETION]
    return Alignment(as_bases(letters if hit.strand > 0 else reverse_complement(letters)), places)
