"""Drawing chunks from one corpus or several, and holding recordings out."""

import re
from dataclasses import replace

import numpy as np

from wavesmith.audio.decode import SAMPLE_TYPE
from wavesmith.data.corpus import Corpus
from wavesmith.data.groups import inseparable
from wavesmith.errors import WavesmithError

_LAST_DIGITS = re.compile(r"(?<=[^/\\0-9])[0-9]+\.\w+$")
_FEWEST_UNITS = 4


def kin(corpus: Corpus) -> list[str]:
    """For each recording, its file's name without the last digits: clips of one session tend to share that."""
    paths = [recording.path for recording in corpus.recordings]
    names = [_LAST_DIGITS.sub("", path) for path in paths]
    largest = np.unique(np.array(names, object), return_counts=True)[1].max()
    return paths if 2 * largest > len(names) else names  # rec1, rec2 and so on have nothing in common


def hold_out(corpus: Corpus, share: float) -> tuple[Corpus, Corpus]:
    """Split into training and validation, with kin and copies on one side. Few files are cut in time instead."""
    named = [recording._replace(speaker=name) for recording, name in zip(corpus.recordings, kin(corpus), strict=True)]
    units = inseparable(replace(corpus, recordings=named))
    if (count := units.max() + 1) < _FEWEST_UNITS:
        cuts = [round(file.length * (1 - share)) for file in corpus.files]
        pairs = list(zip(corpus.files, cuts, strict=True))
        if corpus.seconds * share < 0.5:
            raise WavesmithError(f"{corpus.source}: {corpus.seconds:.1f} s of audio is too little to pretrain on.")
        tails = [file._replace(offset=file.offset + cut, length=file.length - cut) for file, cut in pairs]
        return replace(corpus, files=[file._replace(length=cut) for file, cut in pairs]), replace(corpus, files=tails)
    held = np.isin(units, np.random.default_rng(0).permutation(count)[: max(2, round(share * count))])
    return corpus.select(np.flatnonzero(~held)), corpus.select(np.flatnonzero(held))


class ChunkSampler:
    """Every second of every corpus is equally likely."""

    def __init__(self, corpora: list[Corpus], by_name: bool) -> None:
        self.corpora = corpora
        self.owners = np.repeat(np.arange(len(corpora)), [len(corpus) for corpus in corpora])
        self.rows = np.concatenate([np.arange(len(corpus)) for corpus in corpora])
        self.lengths = np.concatenate([corpus.lengths for corpus in corpora])
        self._ends = self.lengths.cumsum()
        names = [name for c in corpora for name in (kin(c) if by_name else (r.path for r in c.recordings))]
        _, self._groups, self._sizes = np.unique(np.array(names, object), return_inverse=True, return_counts=True)
        self._by_group, self._starts = np.argsort(self._groups, kind="stable"), self._sizes.cumsum() - self._sizes

    def anchors(self, count: int, random: np.random.Generator) -> np.ndarray:
        return np.searchsorted(self._ends, random.integers(self._ends[-1], size=count), side="right")

    def positives(self, anchors: np.ndarray, random: np.random.Generator) -> np.ndarray:
        groups = self._groups[anchors]
        return self._by_group[self._starts[groups] + random.integers(self._sizes[groups])]

    def negatives(self, anchors: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """From outside each anchor's group, if there is an outside."""
        starts, sizes = self._starts[self._groups[anchors]], self._sizes[self._groups[anchors]]
        total = len(self.rows)
        return self._by_group[(starts + sizes + random.integers(np.maximum(total - sizes, 1))) % total]

    def cut(self, indices: np.ndarray, length: int, random: np.random.Generator) -> np.ndarray:
        chunks = np.empty((len(indices), length), SAMPLE_TYPE)
        starts = random.integers(np.maximum(self.lengths[indices] - length, 0) + 1)
        for chunk, index, start in zip(chunks, indices, starts, strict=True):
            if (count := self.corpora[self.owners[index]].read_into(chunk, self.rows[index], start)) < length:
                chunk[:] = np.pad(chunk[:count], (0, length - count), "reflect")
        return chunks
