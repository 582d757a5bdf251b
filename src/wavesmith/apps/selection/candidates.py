"""The models that a selection compares."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

import numpy as np

from wavesmith.data.corpus import Corpus
from wavesmith.inference.inputs import clips_of
from wavesmith.inference.pipeline import Pipeline
from wavesmith.models.store import SavedModel
from wavesmith.tasks.classifier.linear_probe import LinearProbe
from wavesmith.tasks.classifier.network import MemberNetwork
from wavesmith.tasks.classifier.probing import ProbeData, fit_head
from wavesmith.tasks.classifier.settings import ClassifierSettings
from wavesmith.tasks.common.frozen_encoder import FrozenEncoder


@dataclass(eq=False, kw_only=True)
class Candidate(ABC):
    name: str
    method: str
    source: SavedModel
    """The model whose origin, licence and history it carries."""
    settings: ClassifierSettings
    network: MemberNetwork
    cost: float
    """The seconds that a second of audio takes."""
    crossed_logits: np.ndarray
    """For each clip of the comparison, from a model that was not fitted to its group. NaN where there is none."""

    @property
    def is_judged(self) -> np.ndarray:
        return ~np.isnan(self.crossed_logits[:, 0])

    @abstractmethod
    def logits(self, corpus: Corpus) -> np.ndarray: ...


@dataclass(eq=False, kw_only=True)
class TrainedCandidate(Candidate):
    pipeline: Pipeline[np.ndarray]

    def logits(self, corpus: Corpus) -> np.ndarray:
        return np.array(self.pipeline.run(clips_of(corpus)))


@dataclass(eq=False, kw_only=True)
class FrozenCandidate(Candidate):
    encoder: FrozenEncoder
    copies: list[np.ndarray] = field(default_factory=list)
    """The vectors of the comparison's clips: as recorded, then augmented."""
    probe: LinearProbe | None = None

    def fit(self, data: ProbeData, copies: int) -> None:
        self.copies += [self.encoder.vectors(data.corpus, copy) for copy in range(len(self.copies), copies + 1)]
        self.probe = fit_head(self.network, self.settings, data, self.copies)
        self.crossed_logits = self.probe.crossed_logits

    def logits(self, corpus: Corpus) -> np.ndarray:
        assert self.probe is not None
        return self.probe.head.logits(self.encoder.vectors(corpus))

    def refit(self, data: ProbeData, more: ProbeData) -> None:
        """To further clips too, which get a fold of their own and no augmented copies."""
        vectors = self.encoder.vectors(more.corpus)
        classes = np.concatenate([data.classes, more.classes])
        folds = np.concatenate([data.folds, np.full(len(vectors), data.folds.max() + 1)])
        copies = [np.concatenate([copy, vectors]) for copy in self.copies]
        fit_head(self.network, self.settings, data._replace(classes=classes, folds=folds), copies)
