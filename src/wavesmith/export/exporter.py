"""An export from start to end: convert, compare with the source, and write only what passes."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
from torch import nn

from wavesmith.console import note
from wavesmith.data.corpus import Corpus
from wavesmith.errors import WavesmithError
from wavesmith.export.graph import front_end_scopes, trace
from wavesmith.export.int8 import Form, Quantiser
from wavesmith.export.parity import RecordingRuntime, distortion, outputs_of
from wavesmith.export.sensitivity import Planner
from wavesmith.inference.onnx_runtime import OnnxRuntime
from wavesmith.inference.parity_check import ParityCheck
from wavesmith.inference.runtime import Runtime
from wavesmith.inference.torch_runtime import TorchRuntime
from wavesmith.models.provenance import Provenance
from wavesmith.models.store import SavedModel

_NEGLIGIBLE = 0.003
"""Many units can show a loss of the metric that is too small to matter."""
_TRACED_SAMPLES = 30_011
"""A prime, so that no stride divides it and no shortcut for whole frames is traced."""
FLOAT_DISTORTION = 1e-4
_INT8_DISTORTIONS = (4e-3, 1e-3, 2.5e-4)
"""Each is tried if the one before cost too much of the metric."""
_LARGEST_INT8_SHARE = 0.9


class _Result(NamedTuple):
    megabytes: float
    seconds: float
    metric: float | None
    change_interval: list[float] | None = None


def export(saved: SavedModel, source: Runtime, parity: ParityCheck, out: Path, int8: bool) -> dict[str, Any]:
    recorded = RecordingRuntime(source)
    outcomes = parity.run(recorded)
    size = len(saved.graph) if saved.graph else sum(array.nbytes for array in saved.weights.values())
    before = _Result(size / 1e6, recorded.seconds, outcomes.metric if outcomes else None)
    # Lengths and a batch size that the graph was not traced with.
    examples = recorded.examples
    shortest = min(map(len, recorded.examples))
    batches = [example[None] for example in examples] + [np.array([e[:shortest] for e in (3 * examples)[:3]])]
    expected = outputs_of(source, batches)

    def attempt(graph: bytes, allowed: float) -> tuple[_Result, float, str]:
        """The graph's result, its distortion, and what is wrong with it, if anything."""
        timed = RecordingRuntime(OnnxRuntime(graph))
        error = distortion(outputs_of(timed.runtime, batches), expected)
        own = parity.run(timed)
        result = _Result(len(graph) / 1e6, timed.seconds, None)
        fault = "" if error <= allowed else f"its outputs are off by {error**0.5:.1%} of their spread"
        if own and outcomes:
            interval = own.change_interval(outcomes)
            result = result._replace(metric=own.metric, change_interval=interval)
            if is_worse(own.metric - outcomes.metric, interval, parity.higher_is_better):
                fault = f"its {parity.metric} is {own.metric:.2%}, where the source's is {outcomes.metric:.2%}"
        return result, error, fault

    if isinstance(source, TorchRuntime):
        network = cast(nn.Module, source.network)
        graph = trace(network, np.resize(examples[0], _TRACED_SAMPLES))
        front_ends = front_end_scopes(network)
    else:
        graph = saved.graph
        front_ends = (saved.card.export or {})["front_ends"]
    after, error, fault = attempt(graph, FLOAT_DISTORTION)
    stages = {"source": before, "float": after}
    forms = {}
    if int8 and not fault:
        note("Measuring what eight bits do to each layer")
        quantiser = Quantiser(graph, examples, front_ends)
        planner = Planner(quantiser, examples)
        for allowed in _INT8_DISTORTIONS:
            forms = planner.plan(allowed)
            graph = quantiser.build(forms)
            stages["int8"], error, fault = attempt(graph, 3 * _INT8_DISTORTIONS[0])
            if not fault:
                break
        in_float = sum(quantiser.sizes[layer] for layer, form in forms.items() if form is Form.FLOAT)
        if not fault and forms and in_float > _LARGEST_INT8_SHARE * sum(quantiser.sizes.values()):
            fault = "almost every layer would have to stay in float"
    if fault:
        remedy = " Export without --int8." if "int8" in stages else ""
        raise WavesmithError(f"{saved.folder}: nothing was written, as the export is degraded: {fault}.{remedy}")

    report = {
        "int8": int8,
        "metric": parity.metric,
        "inputs": recorded.count,
        "relative_error": error**0.5,
        "stages": {name: result._asdict() for name, result in stages.items()},
        "layers": {layer: form.value for layer, form in forms.items()},
    }
    if int8 and parity.corpus:
        saved = _having_heard(saved, parity.corpus)
    card = saved.card.model_copy(update={"export": report | {"front_ends": front_ends}})
    replace(saved, folder=out, card=card, weights={}, graph=graph).write()
    return report


def is_worse(change: float, interval: list[float], higher_is_better: bool) -> bool:
    """Whether the paired interval shows a loss, and that loss matters."""
    sign = -1 if higher_is_better else 1
    return sign * change > _NEGLIGIBLE and min(sign * end for end in interval) > 0


def _having_heard(saved: SavedModel, corpus: Corpus) -> SavedModel:
    """These recordings chose the ranges and the forms, so an evaluation on them has to say so."""
    provenance = Provenance.of(saved)
    is_new = ~provenance.has_heard(corpus, "training")
    provenance = provenance.adding("validation", corpus.select(np.flatnonzero(is_new)))
    card = saved.card.model_copy(update={"seen_speakers": provenance.speakers})
    return replace(saved, card=card, extras=saved.extras | provenance.extras)
