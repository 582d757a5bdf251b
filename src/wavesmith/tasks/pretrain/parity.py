"""The work on which an exported encoder is compared with its source."""

from typing import Any

import numpy as np

from wavesmith.data.corpus import Corpus
from wavesmith.inference.parity_check import Outcomes, ParityCheck, clips_or_synthetic, on_corpus
from wavesmith.inference.runtime import Runtime
from wavesmith.models.card import Card
from wavesmith.tasks.pretrain.frames import FrameReader
from wavesmith.tasks.pretrain.probe import fit_probe

_MOST_CLIPS = 2000
_MOST_SECONDS = 2000


@on_corpus
def parity_check(card: Card, whole: Corpus | None) -> ParityCheck:
    """With labels, a probe is fitted to the source's features of half the clips, and judged on the others."""
    corpus = whole and whole.sample(min(_MOST_CLIPS, max(4, round(len(whole) * _MOST_SECONDS / whole.seconds))))
    labels = np.array([recording.label for recording in corpus.recordings] if corpus else [])
    probes: list[Any] = []

    def run(runtime: Runtime) -> Outcomes | None:
        reader = FrameReader.of(card, runtime)
        rows = reader.statistics(clips_or_synthetic(corpus))
        if not 2 <= len(set(labels[::2])) <= len(labels) // 8:
            return None
        if not probes:
            probes.append(fit_probe(rows[::2], labels[::2]))
        return Outcomes.mean_of(probes[0].predict(rows[1::2]) == labels[1::2])

    return ParityCheck("accuracy", True, run, corpus)
