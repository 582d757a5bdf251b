"""Whether the sequence on which a basecaller is judged is sequence that it was trained on."""

import numpy as np

from wavesmith.models.store import SavedModel
from wavesmith.nanopore.kmer_sketch import KMER_BASES, share_within

SEEN_KMERS = "seen_kmers"
_NOTABLE_SHARE = 0.1


def seen_kmers(model: SavedModel | None) -> np.ndarray:
    return (model.extras if model else {}).get(SEEN_KMERS, np.empty(0, np.uint64))


def overlap_warnings(tested: np.ndarray, seen: np.ndarray, role: str) -> list[str]:
    share = share_within(tested, seen)
    if share is None or share < _NOTABLE_SHARE:
        return []
    return [
        f"About {share:.0%} of the {role} sequence ({KMER_BASES}-mers) is in the training labels. A model can "
        "memorise sequence, so expect less on another genome."
    ]
