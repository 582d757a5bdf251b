"""Reading as much of the unlabelled recordings as a run can use."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from wavesmith.console import note, silenced
from wavesmith.data.corpus import Corpus, scan_corpus, usable
from wavesmith.data.prepared import is_prepared
from wavesmith.data.recording import ReadOptions
from wavesmith.data.sources import list_recordings, rows_of_part

_FIRST_RECORDINGS = 8


def load_unlabelled(source: Path, options: ReadOptions, seconds: float) -> Corpus:
    """Recordings in a fixed random order, until they last `seconds`. The rest of an archive is never decoded."""
    if is_prepared(source):
        whole = scan_corpus(source, options)
        return _lasting(usable(whole.select(_shuffled(range(len(whole))))), seconds, len(whole))
    listing = list_recordings(source, options)
    rows = _shuffled(rows_of_part(listing, options.part) or range(len(listing.recordings)))
    count = _FIRST_RECORDINGS
    while True:
        with silenced(count == _FIRST_RECORDINGS):
            some = replace(listing, recordings=[listing.recordings[row] for row in rows[:count]])
            corpus = scan_corpus(some, replace(options, part=None))
        if count >= len(rows) or corpus.seconds >= seconds:
            return _lasting(usable(corpus), seconds, len(rows))
        count = int(count * np.clip(1.2 * seconds / max(corpus.seconds, 1), 2, 1000))


def _shuffled(rows: Sequence[int]) -> list[int]:
    return list(np.random.default_rng(0).permutation(np.array(rows, int)).tolist())


def _lasting(corpus: Corpus, seconds: float, listed: int) -> Corpus:
    count = int(np.searchsorted(corpus.lengths.cumsum(), seconds * corpus.rate)) + 1
    if count < len(corpus):
        note(f"{corpus.source}: the budget has room for a random {count:,} of its {listed:,} recordings.")
    return corpus.select(range(min(count, len(corpus))))
