"""PASE+'s distortions of (batch, samples), on any device. Levels are matched by energy."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from wavesmith.audio.decode import SAMPLE_RATE
from wavesmith.audio.effects import SPEED_STEPS, change_speed, convolve

_SPEECH_FRAME, _SPEECH_RANGE_DB = 160, 25
_CODEC_WINDOW, _CODEC_HOP, _CODEC_STEP_DB = 512, 128, 6


def level(waveforms: Tensor) -> Tensor:
    return waveforms.square().mean(1, keepdim=True).add(1e-14).sqrt()


def rescale(waveforms: Tensor) -> Tensor:
    """Give each row a random peak between 0 and 1."""
    peak = waveforms.abs().amax(1, keepdim=True)
    return waveforms * (torch.rand_like(peak) / (peak + 1e-9))


def filtered(waveforms: Tensor, taps: Tensor, delays: Tensor) -> Tensor:
    """Filter each row with its own taps, and move it earlier by its own delay."""
    length = waveforms.shape[1]
    whole = convolve(F.pad(waveforms, (0, taps.shape[1])), taps)
    result = whole.gather(1, delays[:, None] + torch.arange(length, device=waveforms.device))
    return result * (level(waveforms) / level(result))


def mixed(waveforms: Tensor, sounds: Tensor, snr_db: Tensor) -> Tensor:
    result = waveforms + sounds * (level(waveforms) / level(sounds) * 10 ** (-snr_db[:, None] / 20))
    return result * (level(waveforms) / level(result))


def overlapped(waveforms: Tensor, speech: Tensor, taps: Tensor, delays: Tensor, snr_db: Tensor) -> Tensor:
    return mixed(waveforms, filtered(speech, taps, delays), snr_db)


def hastened(waveforms: Tensor, steps: Tensor) -> Tensor:
    """Each row at its own speed, in twentieths."""
    speeds = [step / SPEED_STEPS for step in steps.tolist()]
    return torch.cat([change_speed(row[None], s, len(row)) for row, s in zip(waveforms, speeds, strict=True)])


def resampled(waveforms: Tensor, factors: Tensor) -> Tensor:
    """As after a trip to a sample rate that many times lower."""
    spectrum = torch.fft.rfft(waveforms)
    kept = torch.linspace(0, 1, spectrum.shape[1], device=waveforms.device) * factors[:, None] <= 1
    return torch.fft.irfft(spectrum * kept, waveforms.shape[1])


def clipped(waveforms: Tensor, factors: Tensor) -> Tensor:
    low, high = waveforms.aminmax(dim=1, keepdim=True)
    return waveforms.clamp(low * factors[:, None], high * factors[:, None])


def vocoded(waveforms: Tensor) -> Tensor:
    """What a low-rate speech codec keeps: four kilohertz, coarse levels, and not the phase."""
    window = torch.hann_window(_CODEC_WINDOW, device=waveforms.device)
    spectrum = torch.stft(waveforms, _CODEC_WINDOW, _CODEC_HOP, window=window, return_complex=True)
    hertz = torch.linspace(0, SAMPLE_RATE / 2, spectrum.shape[1], device=waveforms.device)[:, None]
    step = _CODEC_STEP_DB * math.log(10) / 20
    magnitude = ((spectrum.abs() + 1e-9).log() / step).round().mul(step).exp() * (hertz < 4000)
    # A phase that wanders slowly with frequency reshapes each pitch pulse, and leaves the harmonics in place.
    turn = (0.4 * torch.randn(len(waveforms), len(hertz), 1, device=waveforms.device)).cumsum(1)
    coded = torch.polar(magnitude, spectrum.angle() + turn)
    result = torch.istft(coded, _CODEC_WINDOW, _CODEC_HOP, window=window, length=waveforms.shape[1])
    return result * (level(waveforms) / level(result))


def chopped(waveforms: Tensor, widths: Tensor) -> Tensor:
    """Zero spans of these widths, (batch, spans), each centred on a loud moment."""
    energy = waveforms.unfold(1, _SPEECH_FRAME, _SPEECH_FRAME).square().sum(2)
    loud = energy >= energy.amax(1, keepdim=True) * 10 ** (-_SPEECH_RANGE_DB / 10)
    centres = (torch.multinomial(loud.float(), widths.shape[1], replacement=True) + 0.5) * _SPEECH_FRAME
    distance = (torch.arange(waveforms.shape[1], device=waveforms.device) + 0.5 - centres[:, :, None]).abs()
    return waveforms * (2 * distance >= widths[:, :, None]).all(1)
