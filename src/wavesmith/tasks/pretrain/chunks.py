"""Drawing chunks from one corpus or several, and holding recordings out."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from wavesmith.audio.decode import SAMPLE_TYPE
from wavesmith.data.corpus import Corpus
from wavesmith.data.splits import divide, group_ids, held_groups
from wavesmith.errors import WavesmithError

_LAST_DIGITS = re.compile(r"(?<=[^/\\0-9])[0-9]+\.\w+$")
_FEWEST_GROUPS = 4
FEWEST_SUBJECTS = 20
"""With fewer, holding two out would cost over a tenth of the audio."""


def session_keys(corpus: Corpus) -> list[str]:
    """For each recording, its file's name without the last digits: clips of one session tend to share that."""
    paths = [recording.path for recording in corpus.recordings]
    names = [_LAST_DIGITS.sub("", path) for path in paths]
    largest = np.unique(np.array(names, object), return_counts=True)[1].max()
    return paths if 2 * largest > len(names) else names  # rec1, rec2 and so on have nothing in common


def hold_out_sessions(corpus: Corpus, share: float, subjects: Sequence[str] = ()) -> tuple[Corpus, Corpus]:
    """Split into training and validation by `subjects`, or if those are few by session. Few files are cut in time."""
    keys = subjects if len(set(subjects)) >= FEWEST_SUBJECTS else session_keys(corpus)
    named = [r._replace(speaker=key) for r, key in zip(corpus.recordings, keys, strict=True)]
    groups = group_ids(replace(corpus, recordings=named))
    count = groups.max() + 1
    if count < _FEWEST_GROUPS:
        cuts = [round(file.length * (1 - share)) for file in corpus.files]
        pairs = list(zip(corpus.files, cuts, strict=True))
        if corpus.seconds * share < 0.5:
            raise WavesmithError(f"{corpus.source}: {corpus.seconds:.1f} s of audio is too little to pretrain on.")
        tails = [file._replace(offset=file.offset + cut, length=file.length - cut) for file, cut in pairs]
        return replace(corpus, files=[file._replace(length=cut) for file, cut in pairs]), replace(corpus, files=tails)
    return divide(corpus, held_groups(groups, max(2, round(share * count))))


class ChunkSampler:
    """Every second of every corpus is equally likely."""

    def __init__(self, corpora: list[Corpus], by_name: bool) -> None:
        self.corpora = corpora
        self.owners = np.repeat(np.arange(len(corpora)), [len(corpus) for corpus in corpora])
        self.rows = np.concatenate([np.arange(len(corpus)) for corpus in corpora])
        self.lengths = np.concatenate([corpus.lengths for corpus in corpora])
        self._ends = self.lengths.cumsum()
        names = [name for c in corpora for name in (session_keys(c) if by_name else (r.path for r in c.recordings))]
        _, self._groups, self._sizes = np.unique(np.array(names, object), return_inverse=True, return_counts=True)
        self._by_group = np.argsort(self._groups, kind="stable")
        self._starts = self._sizes.cumsum() - self._sizes

    def anchors(self, count: int, random: np.random.Generator) -> np.ndarray:
        return np.searchsorted(self._ends, random.integers(self._ends[-1], size=count), side="right")

    def positives(self, anchors: np.ndarray, random: np.random.Generator) -> np.ndarray:
        groups = self._groups[anchors]
        return self._by_group[self._starts[groups] + random.integers(self._sizes[groups])]

    def negatives(self, anchors: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """From outside each anchor's group, if there is an outside."""
        starts = self._starts[self._groups[anchors]]
        sizes = self._sizes[self._groups[anchors]]
        total = len(self.rows)
        return self._by_group[(starts + sizes + random.integers(np.maximum(total - sizes, 1))) % total]

    def cut(self, indices: np.ndarray, length: int, random: np.random.Generator) -> np.ndarray:
        chunks = np.empty((len(indices), length), SAMPLE_TYPE)
        starts = random.integers(np.maximum(self.lengths[indices] - length, 0) + 1)
        for chunk, index, start in zip(chunks, indices, starts, strict=True):
            count = self.corpora[self.owners[index]].read_into(chunk, self.rows[index], start)
            if count < length:
                chunk[:] = np.pad(chunk[:count], (0, length - count), "reflect")
        return chunks
