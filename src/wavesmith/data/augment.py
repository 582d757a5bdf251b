"""Augmentation: its settings, the noise and rooms that it draws on, and applying it to a batch.

`Augmenter.draw` picks the sounds while a batch is prepared. `alter_waveforms` mixes them in on the device.
"""

from typing import Annotated, Self

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, model_validator
from torch import Tensor, nn

from wavesmith.audio import effects, synthetic, warping
from wavesmith.audio.decode import SAMPLE_RATE
from wavesmith.data.corpus import Corpus, load_corpus
from wavesmith.settings import Section

Share = Annotated[float, Field(ge=0, le=1)]
Tempo = Annotated[float, Field(ge=0.5, le=2)]

COPIES = 6
"""The clean batch and its five altered copies."""
_GENERATED_NOISES, _NOISE_SECONDS = 48, 4
_GENERATED_ROOMS, _ROOM_SAMPLES = 256, 4096
_LONGEST_IMPULSE = SAMPLE_RATE
_BABBLE_VOICES = 4


class AugmentSettings(Section):
    copies: bool = False
    """Join each batch with five altered copies: drops, speed and drops, noise, reverberation, and both.
    Otherwise clips are altered in place, as often as `noise` and `reverb` say."""
    noise: Share = 0.0
    """The share of clips that get noise."""
    reverb: Share = 0.0
    """The share of clips that get reverberation."""
    snr_db: tuple[float, float] = (0.0, 15.0)
    """The range of signal-to-noise ratios."""
    babble: Share = 0.0
    """The share of noises that are a mix of other training clips."""
    noise_folder: str | None = None
    """Your own noise recordings, in place of generated noise."""
    impulse_folder: str | None = None
    """Your own room impulse responses, in place of generated rooms."""
    band_masks: NonNegativeInt = 0
    """SpecAugment: masks across frequency."""
    band_mask_width: NonNegativeInt = 8
    """The widest, in bands."""
    time_masks: NonNegativeInt = 0
    """SpecAugment: masks across time."""
    time_mask_width: NonNegativeInt = 10
    """The widest, in frames."""
    colour_db: NonNegativeFloat = 0.0
    """The size of a smooth random change to each clip's frequency response."""

    @model_validator(mode="after")
    def _folders_are_used(self) -> Self:
        for folder, share in (("noise_folder", "noise"), ("impulse_folder", "reverb")):
            if getattr(self, folder) and not (self.copies or getattr(self, share)):
                raise ValueError(f"{folder} would go unused; set augment.{share} above 0")
        return self


class ViewSettings(AugmentSettings):
    gain_db: tuple[float, float] = (0.0, 0.0)
    """The range of changes in level."""
    tempo: tuple[Tempo, Tempo] = (1.0, 1.0)
    """The range of changes in tempo. Pitch stays as it is."""
    time_warp: NonNegativeInt = 0
    """SpecAugment: the most frames by which a point of the clip moves."""
    band_shift: NonNegativeFloat = 0.0
    """The most bands by which the spectrum moves up or down."""


class Augmenter:
    def __init__(self, settings: AugmentSettings, training: Corpus) -> None:
        self.settings, self.training = settings, training
        self.noises = load_corpus(settings.noise_folder) if settings.noise_folder else None
        self.impulses = load_corpus(settings.impulse_folder, min_seconds=0) if settings.impulse_folder else None
        random = np.random.default_rng(0)
        self._noises = [synthetic.noise(_NOISE_SECONDS * SAMPLE_RATE, random) for _ in range(_GENERATED_NOISES)]
        self._rooms = [synthetic.room(_ROOM_SAMPLES, random) for _ in range(_GENERATED_ROOMS)]

    @property
    def inputs(self) -> dict[str, str]:
        corpora = {"noise recordings": self.noises, "impulse responses": self.impulses}
        return {name: corpus.fingerprint for name, corpus in corpora.items() if corpus}

    def draw(self, clips: int, length: int, random: np.random.Generator) -> dict[str, Tensor]:
        """Keyword arguments for `alter_waveforms`, for a batch of (clips, length)."""
        if self.settings.copies:
            noise_rows, reverb_rows = np.arange(2 * clips), np.arange(2 * clips)
        else:
            noise_rows = np.flatnonzero(random.random(clips) < self.settings.noise)
            reverb_rows = np.flatnonzero(random.random(clips) < self.settings.reverb)
        low, high = sorted(self.settings.snr_db)
        sounds = {
            "noise_rows": noise_rows,
            "snr_db": random.uniform(low, high, (len(noise_rows), 1)).astype(np.float32),
            "noises": self._draw_noises(len(noise_rows), length, random),
            "reverb_rows": reverb_rows,
            "impulses": self._draw_impulses(len(reverb_rows), random),
        }
        return {name: torch.from_numpy(array) for name, array in sounds.items()}

    def _draw_noises(self, count: int, length: int, random: np.random.Generator) -> np.ndarray:
        noises = np.empty((count, length), np.float32)
        for row in noises:
            if random.random() < self.settings.babble:
                voices = _random_crops(self.training, _BABBLE_VOICES, length, random)
                row[:] = (voices / (effects.amplitude(voices) + 1e-6)).sum(0).numpy()
            elif self.noises:
                row[:] = _random_crops(self.noises, 1, length, random)[0].numpy()
            else:
                source = self._noises[random.integers(len(self._noises))]
                start = random.integers(max(len(source) - length, 0) + 1)
                row[:] = source[start : start + length] if length <= len(source) else np.resize(source, length)
        return noises

    def _draw_impulses(self, count: int, random: np.random.Generator) -> np.ndarray:
        if self.impulses:
            whole = (self.impulses.samples(index) for index in random.integers(len(self.impulses), size=count))
            chosen = [impulse[np.abs(impulse).argmax() :][:_LONGEST_IMPULSE] for impulse in whole]
        else:
            chosen = [self._rooms[index] for index in random.integers(len(self._rooms), size=count)]
        impulses = np.zeros((count, max(map(len, chosen), default=0)), np.float32)
        for row, impulse in zip(impulses, chosen, strict=True):
            row[: len(impulse)] = impulse
        return impulses


def _random_crops(corpus: Corpus, count: int, length: int, random: np.random.Generator) -> Tensor:
    return torch.from_numpy(corpus.random_crops(random.integers(len(corpus), size=count), length, random)).float()


def alter_waveforms(
    waveforms: Tensor,
    settings: AugmentSettings,
    *,
    noise_rows: Tensor,
    noises: Tensor,
    snr_db: Tensor,
    reverb_rows: Tensor,
    impulses: Tensor,
) -> Tensor:
    """With `copies`, the result has six times the rows: the batch, then each copy in the same order."""
    if settings.copies:
        speed = (0.95, 1.0, 1.05)[int(torch.randint(3, ()))]
        both_speeds = torch.cat([waveforms, effects.change_speed(waveforms, speed, waveforms.shape[1])])
        dropped = effects.drop_spans(effects.drop_frequencies(both_speeds))
        wet, wet_for_noise = effects.reverberate(waveforms.repeat(2, 1), impulses).chunk(2)
        noisy, wet_and_noisy = effects.add_noise(torch.cat([waveforms, wet_for_noise]), noises, snr_db).chunk(2)
        return torch.cat([waveforms, dropped, noisy, wet, wet_and_noisy])
    waveforms = waveforms.clone()
    if len(reverb_rows):
        waveforms[reverb_rows] = effects.reverberate(waveforms[reverb_rows], impulses)
    if len(noise_rows):
        waveforms[noise_rows] = effects.add_noise(waveforms[noise_rows], noises, snr_db)
    return waveforms


def alter_features(features: Tensor, settings: AugmentSettings, frames: Tensor | None = None) -> Tensor:
    if features.shape[2] == 1:  # an encoder that reads samples has no spectrum to alter
        return features
    features = effects.colour(features, settings.colour_db)
    features = effects.mask_features(features, 2, settings.band_masks, settings.band_mask_width)
    return effects.mask_features(features, 1, settings.time_masks, settings.time_mask_width, frames)


def alter_view(
    front_end: nn.Module, waveforms: Tensor, lengths: Tensor | None, settings: ViewSettings
) -> tuple[Tensor, Tensor | None]:
    """The features of these waveforms, at another level, tempo and pitch, and masked. Returns their lengths too."""
    if settings.gain_db != (0, 0):
        waveforms = waveforms * 10 ** (warping.uniform(len(waveforms), settings.gain_db, waveforms) / 20)
    features, frames = front_end(waveforms, lengths)
    if features.shape[2] > 1 and (settings.tempo != (1, 1) or settings.time_warp):
        features, frames = warping.retime(features, frames, settings.tempo, settings.time_warp)
    if features.shape[2] > 1 and settings.band_shift:
        features = warping.shift_bands(features, settings.band_shift)
    return alter_features(features, settings, frames), frames
