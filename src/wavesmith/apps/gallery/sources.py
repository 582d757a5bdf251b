"""Knowing again the audio that a clip was enrolled from."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from wavesmith.data.corpus import Corpus
from wavesmith.data.overlap import footprints
from wavesmith.digests import digest, new_hasher


def file_digest(path: str) -> int:
    """Of its bytes. A file that cannot be read has 0."""
    try:
        with Path(path).open("rb") as file:
            return int(hashlib.file_digest(file, new_hasher).hexdigest(), 16)
    except OSError:
        return 0


def file_digests(paths: Iterable[str]) -> dict[str, int]:
    return {path: file_digest(path) for path in set(paths)}


def as_numbers(content_keys: Iterable[str]) -> np.ndarray:
    return np.array([int(digest(key.encode()), 16) for key in content_keys], np.uint64)


def footprints_of(corpus: Corpus) -> np.ndarray:
    """As a gallery has them. It never decodes a whole file for a segment, so it knows every file by its bytes."""
    found = footprints(corpus)
    digests = file_digests(recording.path for recording in corpus.recordings)
    for row, recording in enumerate(corpus.recordings):
        found[row, 1] = digests[recording.path] or found[row, 1]
    return found
