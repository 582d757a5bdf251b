"""Finding the layers that eight bits would harm, by measuring each."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from wavesmith.console import tracked
from wavesmith.export.int8 import Form, Quantiser
from wavesmith.export.parity import distortion, outputs_of
from wavesmith.inference.onnx_runtime import OnnxRuntime

_MOST_SAMPLES = 64_000
_FEWEST_EXAMPLES = 12
# What one weight loses by leaving a form: some speed, or three quarters of its saving in size.
_PRICES = {Form.INTEGER: 1.0, Form.STORED: 10.0}


class Planner:
    def __init__(self, quantiser: Quantiser, examples: Sequence[np.ndarray]) -> None:
        self._quantiser = quantiser
        batches = [example[None, :_MOST_SAMPLES] for example in examples]
        enough = np.searchsorted(np.cumsum([batch.size for batch in batches]), _FEWEST_EXAMPLES * _MOST_SAMPLES)
        self._batches = batches[: enough + 1]
        self._expected = self._outputs({})
        self._harm = cache(lambda layer, form: self._distortion({layer: form}) if form is not Form.FLOAT else 0.0)

    def plan(self, allowed: float) -> dict[str, Form]:
        """The cheapest form of each layer that keeps the whole graph's distortion within `allowed`."""
        sizes = self._quantiser.sizes
        ladders = {layer: self._quantiser.forms(layer) for layer in sizes}

        def chosen() -> dict[str, Form]:
            return {layer: ladder[0] for layer, ladder in ladders.items()}

        while (actual := self._distortion(chosen())) > allowed:
            harms = {layer: self._harm(layer, form) for layer, form in tracked(chosen().items(), "Layers", len(sizes))}
            # Harms add up only roughly, so the whole graph is measured again after each round.
            goal = sum(harms.values()) * min(0.9, max(0.1, allowed / actual))
            while sum(harms.values()) > goal or not any(harms.values()):
                movable = [layer for layer, ladder in ladders.items() if len(ladder) > 1]
                if not movable:
                    return chosen()
                worst = max(movable, key=lambda layer: harms[layer] / (sizes[layer] * _PRICES[ladders[layer][0]]))
                ladders[worst].pop(0)
                harms[worst] = self._harm(worst, ladders[worst][0])
        return chosen()

    def _outputs(self, forms: dict[str, Form]) -> np.ndarray:
        return outputs_of(OnnxRuntime(self._quantiser.build(forms)), self._batches)

    def _distortion(self, forms: dict[str, Form]) -> float:
        return min(distortion(self._outputs(forms), self._expected), 1e6)
