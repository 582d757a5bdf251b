"""The deployable network: several views of a sound, each with its distance from the normal recordings."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from wavesmith.models.store import SavedModel
from wavesmith.nn.distance import Distance, DistanceShape
from wavesmith.nn.frontends.mel import LogMel, MelSettings
from wavesmith.nn.frontends.stft import without_padding
from wavesmith.nn.networks import ClipNetwork, ClipNetworkSettings
from wavesmith.nn.padding import frame_mask, masked
from wavesmith.settings import Section, check

BUILT_IN_VIEWS = ("spectrum", "modulation", "loudness")
_FAST_BANDS = 16
_FAST_WINDOW_SECONDS = 0.008
_SHORTEST_WINDOW = 64
_MODULATION_OCTAVES = 8


class ViewSettings(Section):
    encoders: tuple[dict[str, Any], ...] = ()
    shapes: tuple[DistanceShape, ...] = ()
    """For the built-in views, and then for each encoder."""


class AnomalyNetworkSettings(Section):
    features: MelSettings
    views: ViewSettings


class Views(nn.Module):
    """(batch, samples) to a (batch, size) array for each view. The built-in ones are in decibels.

    They are the mean spectrum; the modulation, or how much each band varies at each of several speeds, which shows
    knocks, rattles and murmurs; and the loudness, which the other two ignore.
    """

    def __init__(self, features: MelSettings, encoders: list[ClipNetwork]) -> None:
        super().__init__()
        window = max(_SHORTEST_WINDOW, 2 ** round(math.log2(_FAST_WINDOW_SECONDS * features.rate)))
        hop = window // 2 if window > _SHORTEST_WINDOW else window // 4
        self.features = LogMel(features)
        self.fast_features = LogMel(features.model_copy(update={"bands": _FAST_BANDS, "window": window, "hop": hop}))
        self.encoders = nn.ModuleList(encoders)

    def forward(self, waveforms: Tensor, lengths: Tensor | None = None) -> list[Tensor]:
        fine, weights = _weighted_frames(self.features, waveforms, lengths)
        spectrum = (fine * weights).sum(1)
        fast, weights = _weighted_frames(self.fast_features, waveforms, lengths)
        changes = (fast - (fast * weights).sum(1, keepdim=True)) * weights / weights.amax(1, keepdim=True)
        modulation = []
        for octave in range(_MODULATION_OCTAVES):  # Haar's wavelets, without decimation.
            earlier = F.pad(changes, (0, 0, 2**octave, 0))[:, : changes.shape[1]]
            modulation.append(_decibels(((changes - earlier).square() * weights).sum(1)))
            changes = (changes + earlier) / 2
        embeddings = [encoder.embed(waveforms, lengths) for encoder in self.encoders]  # type: ignore[operator]
        return [spectrum, torch.cat(modulation, 1), _loudness(waveforms, lengths), *embeddings]


class AnomalyNetwork(nn.Module):
    """(batch, samples) to (batch, 1 + views): the score, and then each view's own.

    A view's score is its distance, in deviations above the usual one of held-out normal sound. The whole score is their
    soft maximum, since a fault may show in only one view.
    """

    centres: Tensor
    spreads: Tensor

    def __init__(self, views: Views, distances: list[Distance]) -> None:
        super().__init__()
        self.views = views
        self.distances = nn.ModuleList(distances)
        self.register_buffer("centres", torch.zeros(len(distances)))
        self.register_buffer("spreads", torch.ones(len(distances)))

    def forward(self, waveforms: Tensor, lengths: Tensor | None = None) -> Tensor:
        pairs = zip(self.distances, self.views(waveforms, lengths), strict=True)
        return self.scores(torch.stack([distance(vectors) for distance, vectors in pairs], 1))

    def scores(self, distances: Tensor) -> Tensor:
        own = (distances - self.centres) / self.spreads
        top = own.amax(1, keepdim=True)
        return torch.cat([top + (own - top).exp().mean(1, keepdim=True).log(), own], 1)


def build(saved: SavedModel) -> AnomalyNetwork:
    settings = saved.card.tables(AnomalyNetworkSettings, saved.folder)
    encoders = [ClipNetwork(check(ClipNetworkSettings, table, saved.folder)) for table in settings.views.encoders]
    for encoder in encoders:
        encoder.listen_at(saved.card.sample_rate)
    return AnomalyNetwork(Views(settings.features, encoders), list(map(Distance, settings.views.shapes)))


def _weighted_frames(front_end: LogMel, waveforms: Tensor, lengths: Tensor | None) -> tuple[Tensor, Tensor]:
    """The weights add up to 1. Frames that reach past the clip's ends get almost none, since the cut rings in them."""
    frames, counts = front_end(waveforms, lengths)
    real = masked(torch.ones_like(frames[:, :, :1]), frame_mask(frames, counts))
    place = real.cumsum(1)
    edge = math.ceil(front_end.settings.window / front_end.settings.hop / 2)
    weights = real * 1e-6 + (place - edge).clamp(0, 1) * (real.sum(1, keepdim=True) + 1 - edge - place).clamp(0, 1)
    return frames, weights / weights.sum(1, keepdim=True)


def _loudness(waveforms: Tensor, lengths: Tensor | None) -> Tensor:
    real = without_padding(torch.ones_like(waveforms), lengths)
    count = real.sum(1, keepdim=True)
    centred = (waveforms - (waveforms * real).sum(1, keepdim=True) / count) * real
    return _decibels(centred.square().sum(1, keepdim=True) / count, 1e-12)


def _decibels(power: Tensor, floor: float = 1e-3) -> Tensor:
    return (power + floor).log() * (10 / math.log(10))
