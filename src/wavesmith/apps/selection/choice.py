"""Choosing a model, or a blend of them, from outputs for clips that they were not fitted to.

One rule decides everything: a larger model must be clearly better than a smaller one.
"""

import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from wavesmith.metrics.answers import Answers

_MEGABYTES_A_STANDARD_ERROR = 400
"""A gain must pass one standard error, and one more for each this many megabytes that it costs."""
_NEGLIGIBLE = 0.005
"""A gain under this share of the loss of guessing. Models that are all but perfect differ by less."""
_WEIGHT_SPREAD = 0.4


class Entry(NamedTuple):
    outputs: np.ndarray
    """(clips, outputs), calibrated. A model that was judged on some clips only has NaN for the rest."""
    megabytes: float
    encoder: Hashable = None
    """Entries that share one are never blended, since the blend would hold it twice."""

    @property
    def is_judged(self) -> np.ndarray:
        return ~np.isnan(self.outputs[:, 0])


class _Blend(NamedTuple):
    weights: dict[int, float]
    megabytes: float
    losses: np.ndarray


def choose(
    entries: Sequence[Entry], answers: Answers, most_members: int = 1, most_megabytes: float = math.inf
) -> dict[int, float]:
    """The weight of each chosen entry, by its place. Of equals, the smaller wins, and then the earlier.

    Entries that were judged on every clip are compared on all of them. The others must then beat that choice on
    their own clips, or match it at a smaller size. Nothing is chosen if nothing is within `most_megabytes`.
    """
    fitting = [place for place, entry in enumerate(entries) if entry.megabytes <= most_megabytes]
    whole = [place for place in fitting if entries[place].is_judged.all()]
    partial = [place for place in fitting if place not in whole]
    limits = (most_members, most_megabytes)
    established = _Comparison(entries, answers, whole).forward_selection(*limits)
    if not partial:
        return established.weights if established else {}
    shared = _Comparison(entries, answers, [*(established.weights if established else ()), *partial])
    challenger = shared.forward_selection(*limits)
    assert challenger is not None
    if established is None:
        return challenger.weights
    held = shared.blend(established.weights)
    is_new = not challenger.weights.keys() <= held.weights.keys()
    # A few clips seldom show a clear loss, so a smaller challenger must really have done as well.
    matches = challenger.megabytes < held.megabytes and challenger.losses.mean() <= held.losses.mean()
    return challenger.weights if is_new and (matches or shared.is_clearly_better(challenger, held)) else held.weights


class _Comparison:
    """Of the entries at `places`, on the clips that judged them all."""

    def __init__(self, entries: Sequence[Entry], answers: Answers, places: list[int]) -> None:
        self.entries = entries
        self.places = places
        self.clips = np.ones(len(answers.rows), bool)
        for place in places:
            self.clips &= entries[place].is_judged
        self.answers = answers.select(self.clips)
        self.negligible = _NEGLIGIBLE * answers.blind_loss()

    def forward_selection(self, most_members: int, most_megabytes: float) -> _Blend | None:
        """After Caruana et al., 2004: one model, and then whichever adds to it, for as long as one clearly does."""
        chosen = self._smallest_of_the_best([self._fitted([place]) for place in self.places])
        while chosen and len(chosen.weights) < most_members:
            larger = [self._fitted([*chosen.weights, place]) for place in self._addable(chosen, most_megabytes)]
            better = self._smallest_of_the_best([blend for blend in larger if self.is_clearly_better(blend, chosen)])
            if better is None:
                break
            chosen = better
        return chosen

    def blend(self, weights: dict[int, float]) -> _Blend:
        outputs = np.array(list(weights.values())) @ self._outputs(list(weights))
        return _Blend(weights, sum(self.entries[place].megabytes for place in weights), self.answers.losses(outputs))

    def is_clearly_better(self, blend: _Blend, other: _Blend) -> bool:
        gains = other.losses - blend.losses
        errors = 1 + max(blend.megabytes - other.megabytes, 0) / _MEGABYTES_A_STANDARD_ERROR
        return bool(gains.mean() > max(self.negligible, errors * gains.std() / np.sqrt(len(gains))))

    def _addable(self, chosen: _Blend, most_megabytes: float) -> list[int]:
        taken = {self.entries[place].encoder for place in chosen.weights} - {None}
        others = [place for place in self.places if place not in chosen.weights]
        fitting = [place for place in others if chosen.megabytes + self.entries[place].megabytes <= most_megabytes]
        return [place for place in fitting if self.entries[place].encoder not in taken]

    def _smallest_of_the_best(self, blends: list[_Blend]) -> _Blend | None:
        if not blends:
            return None
        best = min(blends, key=lambda blend: blend.losses.mean())
        equals = [blend for blend in blends if not self.is_clearly_better(best, blend)]
        return min(equals, key=lambda blend: blend.megabytes)

    def _fitted(self, members: list[int]) -> _Blend:
        even = np.full(len(members), 1 / len(members))
        weights = self.answers.fit_weights(self._outputs(members), even, _WEIGHT_SPREAD)
        return self.blend(dict(zip(members, weights.tolist(), strict=True)))

    def _outputs(self, members: list[int]) -> np.ndarray:
        return np.stack([self.entries[place].outputs[self.clips] for place in members], 1)
