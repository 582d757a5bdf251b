"""Finding the layers that eight bits would harm, by measuring each."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cache

import numpy as np

from wavesmith.console import tracked
from wavesmith.export.int8 import Form, Quantiser
from wavesmith.export.parity import distortion, outputs_of
from wavesmith.inference.onnx_runtime import OnnxRuntime

_MOST_SAMPLES = 64_000
_FEWEST_EXAMPLES = 12
_MOST_GROUPS_A_FORM = 20
# What one weight loses by leaving a form: some speed, or three quarters of its saving in size.
_PRICES = {Form.INTEGER: 1.0, Form.STORED: 10.0}


Group = tuple[str, ...]
"""Layers that are measured together, and take one form."""


class Planner:
    def __init__(self, quantiser: Quantiser, examples: Sequence[np.ndarray]) -> None:
        self._quantiser = quantiser
        batches = [example[None, :_MOST_SAMPLES] for example in examples]
        enough = np.searchsorted(np.cumsum([batch.size for batch in batches]), _FEWEST_EXAMPLES * _MOST_SAMPLES)
        self._batches = batches[: enough + 1]
        self._expected = self._outputs({})
        self._harm = cache(lambda group, form: self._distortion({group: form}) if form is not Form.FLOAT else 0.0)

    def plan(self, allowed: float) -> dict[str, Form]:
        """The cheapest form of each layer that keeps the whole graph's distortion within `allowed`."""
        sizes = {group: sum(self._quantiser.sizes[layer] for layer in group) for group in self._groups()}
        ladders = {group: self._quantiser.forms(group[0]) for group in sizes}

        def chosen() -> dict[Group, Form]:
            return {group: ladder[0] for group, ladder in ladders.items()}

        while (actual := self._distortion(chosen())) > allowed:
            harms = {group: self._harm(group, form) for group, form in tracked(chosen().items(), "Layers", len(sizes))}
            # Harms add up only roughly, so the whole graph is measured again after each round.
            goal = sum(harms.values()) * min(0.9, max(0.1, allowed / actual))
            while sum(harms.values()) > goal or not any(harms.values()):
                movable = [group for group, ladder in ladders.items() if len(ladder) > 1]
                if not movable:
                    return _by_layer(chosen())
                worst = max(movable, key=lambda group: harms[group] / (sizes[group] * _PRICES[ladders[group][0]]))
                ladders[worst].pop(0)
                harms[worst] = self._harm(worst, ladders[worst][0])
        return _by_layer(chosen())

    def _groups(self) -> list[Group]:
        """Each measurement runs the whole network, so a deep one's neighbouring layers share one."""
        alike = defaultdict(list)
        for layer in self._quantiser.sizes:
            alike[self._quantiser.forms(layer)[0]].append(layer)
        groups: list[Group] = []
        for layers in alike.values():
            size = math.ceil(len(layers) / _MOST_GROUPS_A_FORM)
            groups += [tuple(layers[start : start + size]) for start in range(0, len(layers), size)]
        return groups

    def _outputs(self, forms: dict[Group, Form]) -> np.ndarray:
        return outputs_of(OnnxRuntime(self._quantiser.build(_by_layer(forms))), self._batches)

    def _distortion(self, forms: dict[Group, Form]) -> float:
        return min(distortion(self._outputs(forms), self._expected), 1e6)


def _by_layer(forms: dict[Group, Form]) -> dict[str, Form]:
    return {layer: form for group, form in forms.items() for layer in group}
