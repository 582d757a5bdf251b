"""Fitting a classifier's head to its frozen encoder, with as many clips and copies as the time affords."""

from typing import NamedTuple

import numpy as np
import torch

from wavesmith.data.corpus import Corpus
from wavesmith.data.labels import number_labels
from wavesmith.data.splits import assign_folds, group_ids
from wavesmith.metrics.linear_head import LinearHead
from wavesmith.nn.encoders.transformer import TransformerSettings
from wavesmith.settings import AUTO
from wavesmith.tasks.classifier.linear_probe import LinearProbe, fit_probe
from wavesmith.tasks.classifier.network import MemberNetwork
from wavesmith.tasks.classifier.settings import ClassifierSettings, ProbeSettings

_MOST_CLIPS = 20_000
_FEWEST_CLIPS_A_CLASS = 10
_MOST_COPIES = 4
_ROWS_A_CLASS = 400
"""Past this many, copies gain a linear head next to nothing."""
_MANY_CLIPS = 2000


class ProbeData(NamedTuple):
    corpus: Corpus
    classes: np.ndarray
    folds: np.ndarray

    @classmethod
    def of(cls, corpus: Corpus, labels: list[str]) -> "ProbeData":
        classes, _, _ = number_labels(corpus, labels)
        groups = group_ids(corpus).max() + 1
        wanted = 10 if len(corpus) >= _MANY_CLIPS else 5
        # With one group, only a split of its clips is left. It serves the mix of layers, and no reported result.
        folds = assign_folds(corpus, min(wanted, groups)) if groups > 1 else np.arange(len(corpus)) % wanted
        return cls(corpus, classes, folds)

    def select(self, rows: np.ndarray) -> "ProbeData":
        return ProbeData(self.corpus.select(rows), self.classes[rows], self.folds[rows])

    def counts(self, balance: float) -> np.ndarray:
        """How much each clip counts."""
        return class_weights(self.classes, balance)[self.classes]


def class_weights(classes: np.ndarray, balance: float) -> np.ndarray:
    """For each class. Their mean over these clips is 1."""
    weights = np.bincount(classes).clip(min=1) ** -balance
    return weights / weights[classes].mean()


def affordable_clips(data: ProbeData, settings: ProbeSettings, audio_seconds: float) -> ProbeData:
    """All of them, or as many of each class as make about this much audio."""
    classes = data.classes.max() + 1
    fitting = min(len(data.corpus) * audio_seconds / data.corpus.seconds, _MOST_CLIPS)
    count = max(int(fitting), _FEWEST_CLIPS_A_CLASS * classes) if settings.clips == AUTO else settings.clips
    shuffled = np.random.default_rng(0).permutation(len(data.corpus))
    turns = np.empty(len(shuffled), int)
    for number in range(classes):
        members = shuffled[data.classes[shuffled] == number]
        turns[members] = np.arange(len(members))
    return data.select(np.sort(np.argsort(turns, kind="stable")[: max(count, 2 * classes)]))


def affordable_copies(data: ProbeData, settings: ProbeSettings, audio_seconds: float) -> int:
    """`audio_seconds` is what there is time for, besides the clips themselves."""
    if settings.copies != AUTO:
        return settings.copies
    useful = _ROWS_A_CLASS * (data.classes.max() + 1) // len(data.corpus)
    return int(np.clip(min(audio_seconds / data.corpus.seconds, useful), 0, _MOST_COPIES))


def fit_head(
    network: MemberNetwork, settings: ClassifierSettings, data: ProbeData, copies: list[np.ndarray]
) -> LinearProbe:
    blocks = _block_of_each_feature(settings, network.size)
    probe = fit_probe(
        copies, data.classes, data.counts(settings.loss.balance), data.folds, blocks, settings.probe.penalty
    )
    set_head(network, probe.head)
    return probe


def set_head(network: MemberNetwork, head: LinearHead) -> None:
    network.head.load_state_dict({name: torch.from_numpy(array) for name, array in head._asdict().items()})


def _block_of_each_feature(settings: ClassifierSettings, size: int) -> np.ndarray:
    """A stack's pooled vector holds every layer's mean, then every layer's deviation. Each of those is a block."""
    encoder = settings.encoder
    if isinstance(encoder, TransformerSettings) and encoder.output == "stack":
        return np.arange(size) // encoder.width
    return np.zeros(size, int)
