"""Fitting a classifier's head to its frozen encoder, with as many clips and copies as the time affords."""

from typing import Literal, NamedTuple

import numpy as np

from wavesmith.data.corpus import Corpus
from wavesmith.data.labels import label_matrix, number_labels
from wavesmith.data.splits import assign_folds, group_ids
from wavesmith.metrics.answers import Answers
from wavesmith.nn.encoders.transformer import TransformerSettings
from wavesmith.settings import AUTO
from wavesmith.tasks.classifier.settings import ClassifierSettings, ProbeSettings

_MOST_CLIPS = 20_000
_FEWEST_CLIPS_A_CLASS = 10
_MOST_COPIES = 4
_ROWS_A_CLASS = 400
"""Past this many, copies gain a linear head next to nothing."""
_MANY_CLIPS = 2000


class ProbeData(NamedTuple):
    corpus: Corpus
    kind: Literal["classes", "several"]
    rows: np.ndarray
    """(clips, labels): ones and zeros."""
    folds: np.ndarray
    balance: float

    @classmethod
    def of(cls, corpus: Corpus, labels: list[str], settings: ClassifierSettings) -> "ProbeData":
        """In folds of whole groups."""
        groups = group_ids(corpus).max() + 1
        wanted = 10 if len(corpus) >= _MANY_CLIPS else 5
        # With one group, only a split of its clips is left. It serves the mix of layers, and no reported result.
        folds = assign_folds(corpus, min(wanted, groups)) if groups > 1 else np.arange(len(corpus)) % wanted
        return cls.in_one_fold(corpus, labels, settings)._replace(folds=folds)

    @classmethod
    def in_one_fold(cls, corpus: Corpus, labels: list[str], settings: ClassifierSettings) -> "ProbeData":
        """A label that is not among `labels` is passed over."""
        folds = np.zeros(len(corpus), int)
        if settings.output.multi_label:
            return cls(corpus, "several", label_matrix(corpus, labels)[0][:, : len(labels)], folds, 0.0)
        rows = number_labels(corpus, labels)[0][:, None] == np.arange(len(labels))
        return cls(corpus, "classes", rows, folds, settings.loss.balance)

    @property
    def answers(self) -> Answers:
        classes = self.rows.argmax(1)
        return Answers(self.kind, self.rows.astype(np.float32), class_weights(classes, self.balance)[classes])

    def select(self, clips: np.ndarray) -> "ProbeData":
        return self._replace(corpus=self.corpus.select(clips), rows=self.rows[clips], folds=self.folds[clips])


def class_weights(classes: np.ndarray, balance: float) -> np.ndarray:
    """For each class. Their mean over these clips is 1."""
    weights = np.bincount(classes).clip(min=1) ** -balance
    return weights / weights[classes].mean()


def affordable_clips(data: ProbeData, settings: ProbeSettings, audio_seconds: float) -> ProbeData:
    """All of them, or as many of each label as make about this much audio. Having no label counts as one."""
    labels = data.rows.shape[1]
    fitting = min(len(data.corpus) * audio_seconds / data.corpus.seconds, _MOST_CLIPS)
    count = max(int(fitting), _FEWEST_CLIPS_A_CLASS * labels) if settings.clips == AUTO else settings.clips
    shuffled = np.random.default_rng(0).permutation(len(data.corpus))
    has = np.column_stack([data.rows, ~data.rows.any(1)])[shuffled]
    turns = np.empty(len(shuffled), int)
    turns[shuffled] = np.where(has, has.cumsum(0), len(has)).min(1)
    return data.select(np.sort(np.argsort(turns, kind="stable")[: max(count, 2 * labels)]))


def affordable_copies(data: ProbeData, settings: ProbeSettings, audio_seconds: float) -> int:
    """`audio_seconds` is what there is time for, besides the clips themselves."""
    if settings.copies != AUTO:
        return settings.copies
    useful = _ROWS_A_CLASS * data.rows.shape[1] // len(data.corpus)
    return int(np.clip(min(audio_seconds / data.corpus.seconds, useful), 0, _MOST_COPIES))


def block_of_each_feature(settings: ClassifierSettings, size: int) -> np.ndarray:
    """A stack's pooled vector holds every layer's mean, then every layer's deviation. Each of those is a block."""
    encoder = settings.encoder
    if isinstance(encoder, TransformerSettings) and encoder.output == "stack":
        return np.arange(size) // encoder.width
    return np.zeros(size, int)
