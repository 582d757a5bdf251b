"""The models that a selection compares."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from wavesmith.apps.selection.choice import Entry
from wavesmith.inference.torch_runtime import weights_of
from wavesmith.models.store import SavedModel
from wavesmith.settings import updated
from wavesmith.tasks.classifier.probing import ProbeData, block_of_each_feature
from wavesmith.tasks.classifier.settings import ClassifierSettings
from wavesmith.tasks.common.frozen_encoder import FrozenEncoder
from wavesmith.tasks.common.linear_probe import Probe, fit_kernel_probe, fit_plain_probe, fit_probe

PLAIN = "plain regression"
FROZEN = "frozen"
KERNEL = "frozen, with a kernel"


@dataclass(frozen=True, eq=False, kw_only=True)
class Candidate:
    name: str
    method: str
    source: SavedModel
    """The model whose origin, licence and history it carries."""
    settings: ClassifierSettings
    weights: dict[str, np.ndarray]
    """Those of a `MemberNetwork`."""
    cost: float
    """The seconds that a second of audio takes."""
    crossed_logits: np.ndarray
    """For each clip of the comparison, from a model that was not fitted to its fold. NaN where there is none."""
    features: "EncodedClips | None" = None
    """What a frozen encoder's head was fitted to."""

    @property
    def entry(self) -> Entry:
        megabytes = sum(array.nbytes for array in self.weights.values()) / 1e6
        return Entry(self.crossed_logits, megabytes, self.features)


@dataclass(eq=False)
class EncodedClips:
    """A frozen encoder, and its vectors of the comparison's clips. Each way of fitting a head gives a candidate."""

    name: str
    source: SavedModel
    settings: ClassifierSettings
    encoder: FrozenEncoder
    copies: list[np.ndarray] = field(default_factory=list)
    """The clips as recorded, then augmented."""

    def encode(self, data: ProbeData, copies: int) -> None:
        self.copies += [self.encoder.vectors(data.corpus, copy) for copy in range(len(self.copies), copies + 1)]

    def with_clips(self, more: ProbeData) -> "EncodedClips":
        """They get no augmented copies."""
        vectors = self.encoder.vectors(more.corpus)
        return replace(self, copies=[np.concatenate([copy, vectors]) for copy in self.copies])

    def candidate(self, method: str, data: ProbeData) -> Candidate:
        probe = self._fitters()[method](data.answers, data.folds)
        head = {f"head.{name}": array for name, array in probe.weights.items()}
        output = updated(self.settings.output, {"anchors": len(head.get("head.anchors", ()))})
        return Candidate(
            name=self.name,
            method=method,
            source=self.source,
            settings=self.settings.model_copy(update={"output": output}),
            weights=weights_of(self.encoder.network) | head | {"blend": np.ones(1, np.float32)},
            cost=self.encoder.cost,
            crossed_logits=probe.crossed_outputs,
            features=self,
        )

    def _fitters(self) -> dict[str, Callable[..., Probe]]:
        size = self.encoder.network.size
        blocks = block_of_each_feature(self.settings, size)
        return {
            PLAIN: partial(fit_plain_probe, self.copies[0], is_used=np.arange(size) < size // 2),  # The layers' means.
            FROZEN: partial(fit_probe, self.copies, blocks=blocks, penalty=self.settings.probe.penalty),
            KERNEL: partial(fit_kernel_probe, self.copies[0]),
        }
