"""Which recordings are normal."""

import re
from collections.abc import Collection
from pathlib import PurePosixPath

import numpy as np

from wavesmith.data.corpus import Corpus
from wavesmith.data.recording import Recording
from wavesmith.errors import WavesmithError, some_of

_USUAL = {"normal", "healthy", "good", "ok"}
_IN_FILE_NAME = re.compile(r"(?<![a-z])(?<!no[nt].)normal(?![a-z])")


def normal_rows(corpus: Corpus, named: Collection[str]) -> np.ndarray:
    """True where a label or a folder has one of these names or, with none, a usual name. It may be so for none."""
    names = {name.strip().casefold() for name in named} or _USUAL
    rows = np.array([not names.isdisjoint(_names_of(recording)) for recording in corpus.recordings])
    if named and not rows.any():
        raise WavesmithError(f"--normal {some_of(named)}: {corpus.source} has no such label. {labels_text(corpus)}")
    return rows


def labels_in(corpus: Corpus) -> list[str]:
    return sorted({recording.label for recording in corpus.recordings} - {""})


def labels_text(corpus: Corpus) -> str:
    return f"Its labels are {some_of(labels, 10)}." if (labels := labels_in(corpus)) else "It has no labels."


def _names_of(recording: Recording) -> set[str]:
    """Public collections say it in a folder at any depth, or in the file's name, as in normal_id_00.wav."""
    path = PurePosixPath(recording.id.casefold())
    label = recording.label.strip().casefold()
    if label and label not in path.parts:  # A manifest has the last word.
        return {label}
    return {*path.parent.parts, *([] if label else _IN_FILE_NAME.findall(path.name))}
