"""Applying [augment] to a batch, on its device."""

from collections.abc import Callable

import torch
from torch import Tensor

from wavesmith.augment import effects, spectral
from wavesmith.augment.settings import AugmentSettings
from wavesmith.nn.frontends.base import FrontEnd

COPIES = 6
"""The clean batch and its five altered copies."""
_COPY_SPEEDS = (0.95, 1.0, 1.05)


def augment_waveforms(waveforms: Tensor, settings: AugmentSettings, **drawn: Tensor) -> Tensor:
    """A room, noise, a pass band and a codec, in that order, as `Augmenter.draw` chose them.

    With `copies`, the result has six times the rows: the batch, then each copy in the same order.
    """
    sounds = (drawn[name] for name in ("noise_rows", "noises", "snr_db", "reverb_rows", "impulses"))
    waveforms = _in_surroundings(waveforms, settings, *sounds)
    if (rows := drawn.get("band_rows")) is not None:
        _alter(waveforms, rows, effects.band_pass, drawn["band_edges_hz"], drawn["band_orders"])
    if (rows := drawn.get("codec_rows")) is not None:
        _alter(waveforms, rows, effects.quantise_spectrum, drawn["codec_snr_db"])
    return waveforms


def _alter(waveforms: Tensor, rows: Tensor, effect: Callable[..., Tensor], *arguments: Tensor) -> None:
    """These calls copy whole rows, where indexing would copy sample by sample."""
    if len(rows):
        waveforms.index_copy_(0, rows, effect(waveforms.index_select(0, rows), *arguments))


def _in_surroundings(
    waveforms: Tensor,
    settings: AugmentSettings,
    noise_rows: Tensor,
    noises: Tensor,
    snr_db: Tensor,
    reverb_rows: Tensor,
    impulses: Tensor,
) -> Tensor:
    if settings.copies:
        speed = _COPY_SPEEDS[int(torch.randint(len(_COPY_SPEEDS), ()))]
        both_speeds = torch.cat([waveforms, effects.change_speed(waveforms, speed, waveforms.shape[1])])
        dropped = effects.drop_spans(effects.drop_frequencies(both_speeds))
        wet, wet_for_noise = effects.apply_filters(waveforms.repeat(2, 1), impulses).chunk(2)
        noisy, wet_and_noisy = effects.add_noise(torch.cat([waveforms, wet_for_noise]), noises, snr_db).chunk(2)
        return torch.cat([waveforms, dropped, noisy, wet, wet_and_noisy])
    waveforms = waveforms.clone()
    _alter(waveforms, reverb_rows, effects.apply_filters, impulses)
    _alter(waveforms, noise_rows, effects.add_noise, noises, snr_db)
    return waveforms


def augmented_features(
    front_end: FrontEnd, waveforms: Tensor, lengths: Tensor | None, settings: AugmentSettings
) -> tuple[Tensor, Tensor | None]:
    """The features of these waveforms, at another level, tempo and pitch, and masked. Returns their lengths too."""
    if settings.gain_db != (0, 0):
        waveforms = waveforms * 10 ** (spectral.uniform(len(waveforms), settings.gain_db, waveforms) / 20)
    features, frames = front_end(waveforms, lengths)
    return augment_spectrum(front_end, features, frames, settings)


def augment_spectrum(
    front_end: FrontEnd, features: Tensor, frames: Tensor | None, settings: AugmentSettings
) -> tuple[Tensor, Tensor | None]:
    if not front_end.gives_spectrum:
        return features, frames
    if settings.tempo != (1, 1) or settings.time_warp:
        features, frames = spectral.retime(features, frames, settings.tempo, settings.time_warp)
    if settings.band_shift:
        features = spectral.shift_bands(features, settings.band_shift)
    if front_end.is_logarithmic:
        features = spectral.random_eq(features, settings.colour_db)
    features = spectral.mask_features(features, 2, settings.band_masks, settings.band_mask_width)
    return spectral.mask_features(features, 1, settings.time_masks, settings.time_mask_width, frames), frames
