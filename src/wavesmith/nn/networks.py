"""The audio networks that tasks build on: front end and encoder, then for whole clips pooling and projection."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import Field, model_validator
from torch import Tensor, nn

from wavesmith.nn.encoders.registry import AnyAudioEncoder, AnyFrontEnd
from wavesmith.nn.encoders.tdnn import TdnnSettings
from wavesmith.nn.frontends.base import FrontEnd
from wavesmith.nn.frontends.listening import InputSettings, Listening
from wavesmith.nn.frontends.mel import MelSettings
from wavesmith.nn.layers import TdnnBlock, TimeConv
from wavesmith.settings import AUTO, Auto, Section


class FrameNetworkSettings(Section):
    input: InputSettings = InputSettings()
    features: AnyFrontEnd = Field(MelSettings(), discriminator="kind")
    encoder: AnyAudioEncoder = Field(TdnnSettings(), discriminator="kind")

    @property
    def samples_a_frame(self) -> int:
        return self.features.hop * self.encoder.frame_stride

    @model_validator(mode="after")
    def _front_end_suits_encoder(self) -> Self:
        if self.features.output_kind not in self.encoder.input_kinds:
            raise ValueError(
                f'encoder.kind = "{self.encoder.kind}" reads a {self.encoder.input_kinds[0]}, '
                f'which features.kind = "{self.features.kind}" does not give'
            )
        if self.encoder.sample_rate not in (None, self.features.rate):
            raise ValueError(f'encoder.kind = "{self.encoder.kind}" needs audio at {self.encoder.sample_rate} Hz')
        return self


class AdapterSettings(Section):
    size: Annotated[int, Field(ge=0, le=4096)] | Auto = AUTO
    """The width of a residual layer between the encoder and the pooling. 0 is none. auto gives one to a speaker model
    whose encoder is frozen, since nothing else of it could learn."""


class ClipNetworkSettings(FrameNetworkSettings):
    adapter: AdapterSettings = AdapterSettings()


class Adapter(nn.Module):
    """It starts as the identity."""

    def __init__(self, size: int, hidden: int) -> None:
        super().__init__()
        self.down = TdnnBlock(TimeConv(size, hidden, 3))
        self.up = TimeConv(hidden, size, bias=False)
        nn.init.zeros_(self.up.weight)

    def forward(self, frames: Tensor, lengths: Tensor | None) -> Tensor:
        return frames + self.up(self.down(frames, lengths))


class AudioNetwork(nn.Module):
    def __init__(self, settings: FrameNetworkSettings) -> None:
        super().__init__()
        self.features: FrontEnd = settings.features.build()
        self.encoder = settings.encoder.build(self.features.size)
        self.stored_as = settings.encoder.stored_as
        self._own_rate = settings.features.rate
        self._is_levelled = settings.input.level and not settings.features.removes_level
        self._least_samples = round(settings.input.pad_seconds * self._own_rate) * settings.encoder.is_padded
        self.listen_at(self._own_rate)

    def listen_at(self, rate: int) -> None:
        """Take audio at this rate from now on, and resample it to the front end's own. Call it before `to(device)`."""
        front_end = self.features.features if isinstance(self.features, Listening) else self.features
        if rate != self._own_rate or self._is_levelled or self._least_samples:
            front_end = Listening(front_end, rate, self._own_rate, self._is_levelled, self._least_samples)
        self.features = front_end.train(self.training)

    def transferable_parts(self) -> dict[str, nn.Module]:
        """What another model can give to this one, by the prefixes of their weights."""
        return {"encoder.": self.encoder}


class FrameNetwork(AudioNetwork):
    """(batch, samples) to (batch, frames, size)."""

    def forward(self, waveforms: Tensor, lengths: Tensor | None = None) -> Tensor:
        return self.encoder(*self.features(waveforms, lengths))[0]


class ClipNetwork(AudioNetwork):
    """One vector of `size` for each clip. A task adds its head or back end."""

    def __init__(self, settings: ClipNetworkSettings) -> None:
        super().__init__(settings)
        width = settings.adapter.size
        self.adapter = Adapter(settings.encoder.frame_size, width) if width != AUTO and width else None
        readout = settings.encoder.build_readout()
        self.pooling = readout.pooling
        self.projection = readout.projection
        self.size = readout.size
        self.partials = readout.partials
        self.register_state_dict_post_hook(_to_stored_names)
        self.register_load_state_dict_pre_hook(_from_stored_names)

    def transferable_parts(self) -> dict[str, nn.Module]:
        parts = {"adapter.": self.adapter, "pooling.": self.pooling, "projection.": self.projection}
        return super().transferable_parts() | {prefix: part for prefix, part in parts.items() if part is not None}

    def embed(self, waveforms: Tensor, lengths: Tensor | None = None) -> Tensor:
        return self.embed_features(*self.features(waveforms, lengths))

    def embed_features(self, features: Tensor, lengths: Tensor | None = None) -> Tensor:
        if self.partials and not self.training:  # a training crop is one partial
            return self.partials.mean_embedding(self._embed_whole, features, lengths)
        return self._embed_whole(features, lengths)

    def pool(self, features: Tensor, lengths: Tensor | None = None) -> Tensor:
        frames, lengths = self.encoder(features, lengths)
        if self.adapter is not None:
            frames = self.adapter(frames, lengths)
        return self.pooling(frames, lengths)

    def project(self, pooled: Tensor) -> Tensor:
        return self.projection(pooled)

    def _embed_whole(self, features: Tensor, lengths: Tensor | None = None) -> Tensor:
        return self.project(self.pool(features, lengths))


def rename_prefixes(weights: dict[str, Any], prefixes: Mapping[str, str], under: str = "") -> None:
    for old, new in prefixes.items():
        for name in [name for name in weights if name.startswith(under + old)]:
            weights[under + new + name.removeprefix(under + old)] = weights.pop(name)


def part_prefixes(network: AudioNetwork) -> dict[str, str]:
    """From the prefixes of stored weights to those of the network's parts."""
    return {stored: part for part, stored in network.stored_as.items()}


def _to_stored_names(network: ClipNetwork, weights: dict[str, Any], prefix: str, *_: object) -> None:
    rename_prefixes(weights, network.stored_as, prefix)


def _from_stored_names(network: ClipNetwork, weights: dict[str, Any], prefix: str, *_: object) -> None:
    rename_prefixes(weights, part_prefixes(network), prefix)
