"""Whether clips share audio: as copies, as channels of one recording, or as segments that overlap."""

from collections import defaultdict

import numpy as np

from wavesmith.data.corpus import Corpus
from wavesmith.data.recording import Recording

_TO_THE_END = 2**53
_MILLISECONDS = 1000


def recording_keys(corpus: Corpus) -> np.ndarray:
    """(clips, 2) digests: of the decoded track, and of the whole recording. Clips of one recording share either."""
    keys = [(int(file.digest, 16), int(file.source_digest or file.digest, 16)) for file in corpus.files]
    return np.array(keys, np.uint64).reshape(-1, 2)


def footprints(corpus: Corpus) -> np.ndarray:
    """(clips, 4): each clip's recording keys, then its start and end in milliseconds. It can be stored."""
    rows = zip(corpus.recordings, corpus.files, strict=True)
    spans = [milliseconds_of(recording, file.source_rate) for recording, file in rows]
    return np.column_stack([recording_keys(corpus), np.array(spans, np.uint64).reshape(-1, 2)])


def milliseconds_of(recording: Recording, source_rate: int = 1) -> tuple[int, int]:
    """Its start and its end. `source_rate` counts only where they are given in samples."""
    start, end = recording.span(source_rate, _MILLISECONDS)
    return start, _TO_THE_END if end is None else end


def shares_recording(these: np.ndarray, those: np.ndarray) -> np.ndarray:
    """For each of these keys or footprints, whether one of those is of the same recording, at whatever time."""
    return np.isin(these[:, 0], those[:, :2]) | np.isin(these[:, 1], those[:, :2])


def shares_audio(these: np.ndarray, those: np.ndarray) -> np.ndarray:
    """For each of these footprints, whether one of those covers some of its time, on any channel."""
    spans = defaultdict(list)
    for *keys, start, end in those.tolist():
        for key in set(keys):
            spans[key].append((start, end))
    shared = [
        any(first < end and start < last for key in keys for first, last in spans.get(key, ()))
        for *keys, start, end in these.tolist()
    ]
    return np.array(shared, bool)
