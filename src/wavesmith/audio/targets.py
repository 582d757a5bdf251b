"""Descriptions of whole batches for a network to predict: (batch, samples) to (batch, samples // hop, values).

Frame t is centred on sample t * hop. All of it runs on the batch's device.
"""

import math
from functools import cache

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from wavesmith.audio.decode import SAMPLE_RATE

_DELTA_WIDTH = 9
_LOWEST_PITCH = 60
_HIGHEST_PITCH = 300
_PITCH_WINDOW = 512
_APERIODICITY = 0.25


def framed(waveforms: Tensor, window: int, hop: int) -> Tensor:
    padded = F.pad(waveforms, (window // 2, window // 2), "reflect")
    return padded.unfold(1, window, hop)[:, : waveforms.shape[1] // hop]


def power(waveforms: Tensor, window: int, size: int, hop: int, taper: bool) -> Tensor:
    frames = framed(waveforms, window, hop)
    spectrum = torch.fft.rfft(frames * torch.hann_window(window, device=frames.device) if taper else frames, size)
    return spectrum.real.square().addcmul_(spectrum.imag, spectrum.imag)


def decibels(energy: Tensor) -> Tensor:
    return energy.clamp(min=1e-10).log10_().mul_(10)


def pre_emphasised(waveforms: Tensor) -> Tensor:
    return waveforms - 0.97 * F.pad(waveforms, (1, -1))


def gammatone_filters(bands: int, size: int, low_hz: float) -> np.ndarray:
    """The power response of fourth-order gammatones, evenly spaced in ERB: (bins, bands)."""
    corner = 9.26449 * 24.7
    centres = np.geomspace(low_hz + corner, SAMPLE_RATE / 2 + corner, bands + 1)[:-1] - corner
    offsets = np.fft.rfftfreq(size, 1 / SAMPLE_RATE)[:, None] - centres
    return (1 + (offsets / (1.019 * (centres / 9.26449 + 24.7))) ** 2) ** -4


def cepstrum(mel_power: Tensor, count: int) -> Tensor:
    """The orthonormal DCT of decibels that reach at most 80 below each clip's loudest."""
    levels = decibels(mel_power)
    bands = mel_power.shape[2]
    places, orders = (torch.arange(size, device=levels.device) for size in (bands, count))
    basis = ((places[:, None] + 0.5) * orders * (math.pi / bands)).cos() * ((1 + (orders > 0)) / bands).sqrt()
    return levels.maximum(levels.amax((1, 2), keepdim=True) - 80) @ basis


def prosody(waveforms: Tensor, window: int, hop: int) -> Tensor:
    """Log pitch (interpolated where there is none), voicing, RMS and zero-crossing rate."""
    hertz, voiced = pitch(waveforms, hop)
    frames = framed(waveforms, window, hop)
    crossings = (frames < 0).diff().sum(2) / window
    return torch.stack([_bridged(hertz.log(), voiced), voiced.float(), frames.square().mean(2).sqrt(), crossings], 2)


def pitch(waveforms: Tensor, hop: int) -> tuple[Tensor, Tensor]:
    """YIN (de Cheveigné and Kawahara, 2002): each frame's pitch in hertz, and whether it has one."""
    shortest = SAMPLE_RATE // _HIGHEST_PITCH
    longest = SAMPLE_RATE // _LOWEST_PITCH + 2
    frames = framed(waveforms, _PITCH_WINDOW + longest, hop)
    size = 2 * _PITCH_WINDOW
    products = torch.fft.rfft(frames, size) * torch.fft.rfft(frames[..., :_PITCH_WINDOW], size).conj()
    sums = F.pad(frames.square().cumsum(2), (1, 0))
    energies = sums[..., _PITCH_WINDOW:] - sums[..., : longest + 1]
    difference = (energies[..., :1] + energies - 2 * torch.fft.irfft(products, size)[..., : longest + 1])[..., 1:]
    lags = torch.arange(1, longest + 1, device=frames.device)
    dips = ((difference * lags + 1e-9) / (difference.cumsum(2) + 1e-9))[..., shortest - 2 :]
    before = dips[..., :-2]
    here = dips[..., 1:-1]
    after = dips[..., 2:]
    # The first dip that is nearly as deep as the deepest: later ones are multiples of the period.
    deepest = here.amin(2, keepdim=True)
    first = ((here <= before) & (here <= after) & (here < deepest + 0.1) | (here == deepest)).byte().argmax(2, True)
    offset = ((before - after) / (2 * (before + after - 2 * here)).clamp(min=1e-9)).gather(2, first).clamp(-1, 1)
    return SAMPLE_RATE / (shortest + first + offset)[..., 0], deepest[..., 0] < _APERIODICITY


def _bridged(values: Tensor, known: Tensor) -> Tensor:
    """Straight lines between the known values of each row, and level ones at its ends."""
    count = values.shape[1]
    places = torch.arange(count, device=values.device).expand_as(values)
    last = places.where(known, -1).cummax(1).values
    coming = places.where(known, count).flip(1).cummin(1).values.flip(1)
    last = last.where(last >= 0, coming)
    coming = coming.where(coming < count, last)
    start, end = (values.gather(1, index.clamp(0, count - 1)) for index in (last, coming))
    line = start.lerp(end, (places - last) / (coming - last).clamp(min=1))
    return line.where(known.any(1, keepdim=True), math.log(_LOWEST_PITCH))


def with_deltas(values: Tensor, orders: int) -> Tensor:
    """Append Savitzky-Golay derivatives over nine frames."""
    return torch.cat([values, *(_derivative(values.shape[1], o + 1, values.device) @ values for o in range(orders))], 2)


@cache
def _derivative(frames: int, order: int, device: torch.device) -> Tensor:
    taps = math.factorial(order) * np.linalg.pinv(np.vander(np.arange(_DELTA_WIDTH), order + 1))[0]
    matrix = np.zeros((frames, frames), np.float32)
    for frame, start in enumerate(np.clip(np.arange(frames) - _DELTA_WIDTH // 2, 0, frames - _DELTA_WIDTH)):
        matrix[frame, start : start + _DELTA_WIDTH] = taps
    return torch.from_numpy(matrix).to(device)


def in_context(values: Tensor, frames: int) -> Tensor:
    """A view, (batch, time, values, frames), of each frame among its neighbours. Beyond the ends are zeros."""
    return F.pad(values, (0, 0, frames // 2, frames // 2)).unfold(1, frames, 1)
