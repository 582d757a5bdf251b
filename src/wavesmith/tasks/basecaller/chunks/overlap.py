"""Whether the sequence on which a basecaller is judged is sequence that it was trained on."""

from collections.abc import Iterable

import numpy as np

from wavesmith.metrics.caveats import LEAK
from wavesmith.models.store import SavedModel
from wavesmith.notices import Notice
from wavesmith.tasks.basecaller.chunks.folder import Chunks

KMER_BASES = 21
_SKETCH_SIZE = 20_000
_MOST_CHUNKS = 100_000
_BLOCK_CHUNKS = 2000
_LEAST_SAMPLED = 20
SEEN_KMERS = "seen_kmers"
_NOTABLE_SHARE = 0.1


def seen_kmers(model: SavedModel | None) -> np.ndarray:
    return (model.extras if model else {}).get(SEEN_KMERS, np.empty(0, np.uint64))


def overlap_warnings(tested: np.ndarray, seen: np.ndarray, role: str) -> list[Notice]:
    share = share_within(tested, seen)
    if share is None or share < _NOTABLE_SHARE:
        return []
    text = (
        f"About {share:.0%} of the {role} sequence ({KMER_BASES}-mers) is in the training labels. A model can "
        "memorise sequence, so expect less on another genome."
    )
    return [Notice(LEAK, text)]


def sketch(bases: np.ndarray) -> np.ndarray:
    """The smallest hashes of the k-mers, alike for both strands. No k-mer spans a 0."""
    count = len(bases) - KMER_BASES + 1
    if count < 1:
        return np.empty(0, np.uint64)
    digits = bases.astype(np.uint64) - np.uint64(1)
    forward = np.zeros(count, np.uint64)
    reverse = np.zeros(count, np.uint64)
    for place in range(KMER_BASES):
        forward = forward * 4 + digits[place : place + count]
        reverse += (3 - digits[place : place + count]) * 4**place
    gaps = np.concatenate([[0], np.cumsum(bases == 0)])
    hashes = np.minimum(forward, reverse)[gaps[KMER_BASES:] == gaps[:count]] + 1
    for _ in range(2):
        hashes *= np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> 32
    return np.unique(hashes)[:_SKETCH_SIZE]


def merged(sketches: Iterable[np.ndarray]) -> np.ndarray:
    whole = np.empty(0, np.uint64)
    for part in sketches:
        whole = np.union1d(whole, part[part <= _ceiling(whole)])[:_SKETCH_SIZE]
    return whole


def sketch_labels(chunks: Chunks) -> np.ndarray:
    def of_block(block: Chunks) -> np.ndarray:
        labels = np.pad(block.all_labels[block.rows], ((0, 0), (0, 1)))
        return sketch((labels * (np.arange(labels.shape[1]) < block.lengths[:, None])).ravel())

    chunks = chunks.sample(_MOST_CHUNKS)
    starts = range(0, len(chunks), _BLOCK_CHUNKS)
    return merged(of_block(chunks.select(slice(start, start + _BLOCK_CHUNKS))) for start in starts)


def share_within(tested: np.ndarray, seen: np.ndarray) -> float | None:
    """Of the k-mers of `tested`. None where too few were sampled to tell."""
    sampled = tested[tested <= _ceiling(seen)]
    return float(np.isin(sampled, seen).mean()) if len(seen) and len(sampled) >= _LEAST_SAMPLED else None


def _ceiling(hashes: np.ndarray) -> np.uint64:
    """The sketch holds every k-mer whose hash is no greater."""
    return np.uint64(hashes[-1] if len(hashes) == _SKETCH_SIZE else np.iinfo(np.uint64).max)
