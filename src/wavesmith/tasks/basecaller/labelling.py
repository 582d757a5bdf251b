"""Making a training folder: a model's calls place a reference's bases on the signal."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from wavesmith.errors import WavesmithError
from wavesmith.files import write_bytes
from wavesmith.nanopore.calls import DELETION, INSERTION, CalledRead, Reference, as_bases, reverse_complement
from wavesmith.nanopore.local_alignment import accuracy
from wavesmith.nanopore.training_folder import SIGNAL_SETTINGS, ChunkWriter
from wavesmith.settings import updated
from wavesmith.tasks.basecaller.calling import Caller
from wavesmith.toml_writer import to_toml

FILTERS = ("unaligned", "low_identity", "long_indel", "odd_length", "unknown_base", "spike")
_LONGEST_INDEL_BASES = 12
_READS_FOR_ONE_IN_VALIDATION = 12
_LEAST_PACE = 0.45
_MOST_PACE = 1.4
"""A chunk's bases, against its read's mean."""


def write_training_folder(
    caller: Caller, calls: Iterator[CalledRead], reference: Reference, out: Path, samples: int, min_identity: float
) -> dict[str, Any]:
    dropped = Counter(dict.fromkeys(FILTERS, 0))
    reads = 0
    kinds = Counter[tuple[str | None, int]]()
    with ChunkWriter(out) as training, ChunkWriter(out / "validation") as validation:
        for called in calls:
            writer = validation if reads % _READS_FOR_ONE_IN_VALIDATION == 1 else training
            kept = False
            for start, signal, label, fault in _chunks(
                called, reference, samples, min_identity, caller.signal.spike_limit
            ):
                if fault:
                    dropped[fault] += 1
                else:
                    writer.add(signal, label, "_".join(called.read.id.split()), start)
                    kept = True
            reads += kept
            kinds[called.read.chemistry.name, round(called.read.sample_rate)] += kept
        if not training.lengths:
            counts = (
                ", ".join(f"{count:,} {name}" for name, count in dropped.items() if count) or "no read is that long"
            )
            raise WavesmithError(
                f"No chunk of {samples:,} samples passed ({counts}). Check the reference and the model."
            )
        named = Counter({kind: count for kind, count in kinds.items() if kind[0] and count})
        chemistry, rate = (named or kinds).most_common(1)[0][0]
        signal_settings = updated(
            caller.signal, {"chemistry": chemistry or caller.signal.chemistry, "sample_rate": rate}
        )
        write_bytes(out / SIGNAL_SETTINGS, to_toml(signal_settings).encode())
    counts_of = {"training_chunks": len(training.lengths), "validation_chunks": len(validation.lengths)}
    return {"reads": caller.counts["reads"], "reads_used": reads, **counts_of, "dropped": dict(dropped)}


def _chunks(
    called: CalledRead, reference: Reference, samples: int, min_identity: float, spike_limit: float | None
) -> Iterator[tuple[int, np.ndarray, np.ndarray, str]]:
    """Each chunk's first sample, signal and label, and the first filter that it fails, if any."""
    first, shift, scale = called.scaling
    signal = (called.read.current - shift) / scale
    call = as_bases(called.call.sequence)
    truth, places = _aligned_truth(called, reference)
    call = call[::-1] if called.is_reversed else call
    times = first + np.flatnonzero(called.moves) * called.stride
    inside = np.flatnonzero(places >= 0)
    # Chunks start where the alignment does, so that a short read still gives one.
    first = times[inside[0]] if len(inside) else first
    for start in range(first, len(signal) - samples + 1, samples):
        low, high = np.searchsorted(times, [start, start + samples])
        positions = places[low:high]
        chunk = signal[start : start + samples]
        if len(positions) < 2 or positions.min() < 0:
            yield start, chunk, positions, "unaligned"
            continue
        label = truth[positions[0] : positions[-1] + 1]
        steps = np.diff(positions)
        longest_insertion = np.diff(np.flatnonzero(steps), prepend=-1, append=len(steps)).max() - 1
        pace = len(label) / samples * (times[inside[-1]] - first) / len(truth)
        faults = {
            "low_identity": accuracy(call[low:high], label)[0] < min_identity,
            "long_indel": max(steps.max() - 1, longest_insertion) > _LONGEST_INDEL_BASES,
            "odd_length": not _LEAST_PACE <= pace <= _MOST_PACE,
            "unknown_base": not label.all(),
            "spike": spike_limit is not None and np.abs(chunk).max() > spike_limit,
        }
        yield start, chunk, label, next((name for name, fails in faults.items() if fails), "")


def _aligned_truth(called: CalledRead, reference: Reference) -> tuple[np.ndarray, np.ndarray]:
    """In signal order: the aligned stretch of the reference, and each called base's place in it, or -1."""
    places = np.full(len(called.call.sequence), -1)
    hit = reference.best_hit(called.call.sequence)
    if hit is None:
        return np.empty(0, np.uint8), places
    letters = reference.sequence(hit.ctg, hit.r_st, hit.r_en)
    (counts, operations) = np.array(hit.cigar).T
    truth = as_bases(letters if hit.strand > 0 else reverse_complement(letters))
    columns = np.repeat(operations, counts)[:: hit.strand]
    places[hit.q_st : hit.q_en] = (np.cumsum(columns != INSERTION) - 1).clip(min=0)[columns != DELETION]
    return (
        (truth[::-1], np.where(places < 0, -1, len(truth) - 1 - places)[::-1])
        if called.is_reversed
        else (truth, places)
    )
