"""A basecaller's figures: on reads against a reference, and on labelled chunks."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from wavesmith.inference.runtime import Runtime
from wavesmith.models.provenance import Provenance
from wavesmith.models.store import SavedModel
from wavesmith.notices import Notice
from wavesmith.tasks.basecaller.calling.result import Call
from wavesmith.tasks.basecaller.chunks.folder import Chunks
from wavesmith.tasks.basecaller.chunks.overlap import merged, overlap_warnings, seen_kmers, sketch, sketch_labels
from wavesmith.tasks.basecaller.decoders.decoder import Decoder
from wavesmith.tasks.basecaller.sequences.bases import as_bases
from wavesmith.tasks.basecaller.sequences.reference import Reference, alignment_counts, identity

_ERROR_KINDS = ("substitutions", "insertions", "deletions")
_FEW_READS = 10
_BATCH = 16


def read_metrics(saved: SavedModel, calls: Iterable[Call], reference: Reference) -> dict[str, Any]:
    ids = []
    identities = []
    expected = []
    columns = Counter[str]()
    bases = 0
    aligned_bases = 0
    tested = merged([])
    for call in calls:
        hit = reference.best_hit(call.sequence)
        ids.append(call.read_id)
        identities.append(identity(hit))
        bases += len(call.sequence)
        if hit:
            columns.update(alignment_counts(hit))
            expected.append(1 - 10 ** (call.mean_quality / -10))
            aligned_bases += hit.q_en - hit.q_st
            tested = merged([tested, sketch(as_bases(reference.sequence(hit.ctg, hit.r_st, hit.r_en)))])
    kinds = {kind: columns[kind] / columns.total() if columns else None for kind in _ERROR_KINDS}
    few = []
    if len(ids) < _FEW_READS:
        few.append(Notice("few_reads", f"Only {len(ids)} reads were measured, so the figures are a rough guide."))
    return {
        "median_identity": float(np.median(identities)),
        "median_identity_interval": _median_interval(identities),
        "mean_identity": float(np.mean(identities)),
        "aligned": len(expected) / len(ids),
        "aligned_bases": aligned_bases / max(1, bases),
        **kinds,
        "identity_by_quality": float(np.median(expected)) if expected else None,
        "reads": len(ids),
        "bases": bases,
        "warnings": Provenance.of(saved).read_leaks(ids) + overlap_warnings(tested, seen_kmers(saved), "test") + few,
    }


def judged_chunks(runtime: Runtime, decoder: Decoder, chunks: Chunks) -> Iterator[tuple[float, np.ndarray, np.ndarray]]:
    for start in range(0, len(chunks), _BATCH):
        signals, labels, _ = chunks.select(slice(start, start + _BATCH)).load()
        yield from decoder.judge(runtime(signals, np.full(len(signals), chunks.samples)), labels)


def chunk_metrics(saved: SavedModel, runtime: Runtime, decoder: Decoder, chunks: Chunks) -> dict[str, Any]:
    accuracies = [accuracy for accuracy, *_ in judged_chunks(runtime, decoder, chunks)]
    overlap = overlap_warnings(sketch_labels(chunks), seen_kmers(saved), "test")
    warnings = Provenance.of(saved).read_leaks(chunks.reads) + overlap + chunks.warnings("test")
    return accuracy_metrics(accuracies) | {"warnings": warnings}


def accuracy_metrics(accuracies: Sequence[float]) -> dict[str, Any]:
    """The interval takes the chunks to be independent, which those of one read are not quite."""
    return {
        "mean_accuracy": float(np.mean(accuracies)),
        "median_accuracy": float(np.median(accuracies)),
        "median_accuracy_interval": _median_interval(list(map(float, accuracies))),
        "chunks": len(accuracies),
    }


def _median_interval(values: list[float]) -> list[float]:
    """95%, from order statistics. Under six values cannot bound a median that surely."""
    from scipy.stats import binom

    ordered = [0.0, *sorted(values), 1.0]
    outside = int(binom.ppf(0.025, len(values), 0.5))
    return [ordered[outside], ordered[-1 - outside]]
