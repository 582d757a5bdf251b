"""The deployable network."""

from typing import Any, Literal, NamedTuple, cast

import torch
from pydantic import NonNegativeInt
from torch import Tensor, nn

from wavesmith.models.store import SavedModel
from wavesmith.nn.networks import ClipNetwork, ClipNetworkSettings
from wavesmith.nn.probe_head import ProbeHead
from wavesmith.settings import Section, check
from wavesmith.tasks.classifier.labelling import refusal_of
from wavesmith.tasks.classifier.spectrum import SpectrumModel
from wavesmith.tasks.classifier.strangeness import Strangeness, StrangenessShape


class OutputSettings(Section):
    spectrum_model: bool = False
    """Blend in a logistic regression on each clip's log-mel mean and deviation, as far as validation favours it."""
    head: Literal["linear", "probe"] = "linear"
    """linear is learned step by step. probe is first fitted at once to the frozen --init encoder: see [probe]."""
    anchors: NonNegativeInt = 0
    """The training clips that a kernel head compares a clip with. Only the preset auto fills it in."""
    multi_label: bool = False
    """A clip may have any number of labels, written a;b. Each gets its own probability and threshold."""


class MemberSettings(ClipNetworkSettings):
    output: OutputSettings = OutputSettings()


class EnsembleSettings(Section):
    members: tuple[dict[str, Any], ...] = ()
    """Other networks, whose logits are added to this one's. Only the preset auto fills it in."""


class ClassifierNetworkSettings(MemberSettings):
    ensemble: EnsembleSettings = EnsembleSettings()


class Hearing(NamedTuple):
    vectors: Tensor
    own_logits: Tensor
    """Without any spectrum model's part."""
    logits: Tensor


class MemberNetwork(ClipNetwork):
    """(batch, samples) to calibrated logits, (batch, classes)."""

    blend: Tensor
    """The weights of the head's logits, and of the spectrum model's."""

    def __init__(self, settings: MemberSettings, classes: int) -> None:
        super().__init__(settings)
        is_multi_label = settings.output.multi_label
        if settings.output.head == "probe":
            self.head: nn.Linear = ProbeHead(self.size, classes, settings.output.anchors)
        else:
            self.head = nn.Linear(self.size, classes, bias=is_multi_label)
        has_spectrum = settings.output.spectrum_model and not is_multi_label
        self.spectrum = SpectrumModel(classes, settings.features.rate, settings.input.level) if has_spectrum else None
        self.register_buffer("blend", torch.ones(1 if self.spectrum is None else 2))

    def member_logits(self, waveforms: Tensor, lengths: Tensor | None = None) -> Tensor:
        """(batch, members, classes): the network's own logits, then the spectrum model's if there is one."""
        return self._logits_of(self.embed(waveforms, lengths), waveforms, lengths)

    def hear_alone(self, waveforms: Tensor, lengths: Tensor | None) -> Hearing:
        vectors = self.embed(waveforms, lengths)
        weighted = self._logits_of(vectors, waveforms, lengths) * self.blend[:, None]
        return Hearing(vectors, weighted[:, 0], weighted.sum(1))

    def _logits_of(self, vectors: Tensor, waveforms: Tensor, lengths: Tensor | None) -> Tensor:
        logits = [self.head(vectors)]
        if self.spectrum is not None:
            logits.append(self.spectrum(waveforms, lengths))
        return torch.stack(logits, 1)

    def forward(self, waveforms: Tensor, lengths: Tensor | None = None) -> Tensor:
        return self.hear_alone(waveforms, lengths).logits


class ClassifierNetwork(MemberNetwork):
    """One that refuses also gives each row's strangeness, in the way that `labelling.split_output` reads."""

    def __init__(self, settings: ClassifierNetworkSettings, classes: int) -> None:
        super().__init__(settings, classes)
        self.is_multi_label = settings.output.multi_label
        self.strangeness: Strangeness | None = None
        self.others = nn.ModuleList(
            MemberNetwork(check(MemberSettings, table, "ensemble.members"), classes)
            for table in settings.ensemble.members
        )

    def forward(self, waveforms: Tensor, lengths: Tensor | None = None) -> Tensor:
        heard = self.hear(waveforms, lengths)
        if self.strangeness is None:
            return heard.logits
        strangeness = self.strangeness(*heard)[:, None]
        if self.is_multi_label:
            return torch.cat([heard.logits, strangeness], 1)
        return heard.logits - heard.logits.mean(1, keepdim=True) - strangeness

    def hear(self, waveforms: Tensor, lengths: Tensor | None) -> Hearing:
        members = [cast(MemberNetwork, member).hear_alone(waveforms, lengths) for member in (self, *self.others)]
        vectors, own_logits, logits = zip(*members, strict=True)
        return Hearing(torch.cat(vectors, 1), torch.stack(own_logits).sum(0), torch.stack(logits).sum(0))


def build(saved: SavedModel) -> ClassifierNetwork:
    classes = len(saved.card.labels)
    network = ClassifierNetwork(saved.card.tables(ClassifierNetworkSettings, saved.folder), classes)
    if refusal := refusal_of(saved.card):
        network.strangeness = Strangeness(check(StrangenessShape, refusal.get("shape", {}), saved.folder), classes)
    for member in network.modules():
        if isinstance(member, MemberNetwork):
            member.listen_at(saved.card.sample_rate)
    return network
