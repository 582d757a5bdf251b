"""The work on which two runtimes are compared, and the paired test of their results."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from wavesmith.audio.clips import Clip
from wavesmith.data.corpus import Corpus
from wavesmith.data.recording import ReadOptions
from wavesmith.data.scratch import scratch_corpus
from wavesmith.inference.inputs import clips_of, synthetic_clips
from wavesmith.inference.loaded_model import options_for_test
from wavesmith.inference.runtime import Runtime
from wavesmith.models.card import Card
from wavesmith.models.store import SavedModel

_DRAWS = 1000
# At the usual 2.5%, the draws would call four changed clips proof, which the exact sign test does not.
_TAIL = 0.01


class Outcomes(NamedTuple):
    """How a runtime did on some clips, events or chunks."""

    units: int
    metric_of: Callable[[np.ndarray], float]
    """From how often each unit counts."""

    @classmethod
    def mean_of(cls, values: ArrayLike) -> "Outcomes":
        scores = np.asarray(values, float)
        return cls(len(scores), lambda counts: float(np.average(scores, weights=counts)))

    @property
    def metric(self) -> float:
        return self.metric_of(np.ones(self.units))

    def change_interval(self, before: "Outcomes") -> list[float]:
        """98%, of this metric less the other's, when the same units are drawn again for both."""
        draws = np.random.default_rng(0).multinomial(self.units, np.full(self.units, 1 / self.units), _DRAWS)
        changes = [self.metric_of(counts) - before.metric_of(counts) for counts in draws]
        return list(map(float, np.nanquantile(changes, [_TAIL, 1 - _TAIL])))


class ParityCheck(NamedTuple):
    """A bounded piece of a task's real work."""

    metric: str
    higher_is_better: bool
    run: Callable[[Runtime], Outcomes | None]
    """Returns None where the data has no labels for the metric."""
    corpus: Corpus | None = None
    """The recordings that it hears."""


def options_for_export(card: Card) -> ReadOptions:
    return replace(options_for_test(card), part="all but test")


def on_corpus(
    check: Callable[[Card, Corpus | None], ParityCheck],
) -> Callable[[SavedModel, Path | None], AbstractContextManager[ParityCheck]]:
    """A task's `parity_check`, from a function of the card and of DATA's recordings, if there is DATA."""

    @contextmanager
    def parity_check(saved: SavedModel, data: Path | None) -> Iterator[ParityCheck]:
        if data is None:
            yield check(saved.card, None)
            return
        with scratch_corpus(data, options_for_export(saved.card), reuse=True) as corpus:
            yield check(saved.card, corpus)

    return parity_check


def clips_or_synthetic(corpus: Corpus | None) -> Iterable[Clip]:
    return clips_of(corpus) if corpus else synthetic_clips()
