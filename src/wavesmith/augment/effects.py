"""Alterations of whole batches, on any device. Waveforms are (batch, samples).

Randomness comes from torch's generator, which the engine seeds for each batch.
"""

import math
from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor

from wavesmith.audio.decode import SAMPLE_RATE

SPEED_STEPS = 20
"""Speeds are whole multiples of 1/20."""
_SINC_REACH = 12
_NOTCH_TAPS = 101
_NOTCH_WIDTH = 0.05
"""As a share of the spectrum, to each side. With the taps, SpeechBrain's DropFreq."""
_SPEECH_FRAME_SAMPLES = 160
_SPEECH_RANGE_DB = 25
_CODEC_WINDOW_SAMPLES = 512
_CODEC_HOP_SAMPLES = 128
_CODEC_STEP_DB = 6
_CODEC_BANDWIDTH_HZ = 4000
_RINGING_SAMPLES = 256
_TRANSFORM_SAMPLES = 320
_CODED_BANDS = 16
_MASKING_EXPONENT = 0.8


def change_speed(waveforms: Tensor, speed: float, length: int) -> Tensor:
    """Play faster or slower, pitch included, then crop or pad with zeros to `length`."""
    stride = round(speed * SPEED_STEPS)
    if stride != SPEED_STEPS:
        # Every `stride` samples in give 20 out, so resampling is one matrix product.
        needed = math.ceil(length / SPEED_STEPS) * stride + _SINC_REACH
        padded = F.pad(waveforms, (_SINC_REACH, needed - waveforms.shape[1]))
        blocks = padded.unfold(1, stride + 2 * _SINC_REACH, stride).contiguous()
        waveforms = (blocks @ _sinc_kernel(stride, waveforms.device)).flatten(1)
    return F.pad(waveforms, (0, length - waveforms.shape[1]))


@cache
def _sinc_kernel(stride: int, device: torch.device) -> Tensor:
    inputs = torch.arange(stride + 2 * _SINC_REACH)[:, None] - _SINC_REACH
    distance = inputs - torch.arange(SPEED_STEPS) * stride / SPEED_STEPS
    cutoff = 0.97 * min(1, SPEED_STEPS / stride)
    taper = torch.cos(distance.clamp(-_SINC_REACH, _SINC_REACH) * math.pi / (2 * _SINC_REACH)).square()
    return (cutoff * torch.sinc(cutoff * distance) * taper).to(device)


def change_speeds(waveforms: Tensor, steps: Tensor) -> Tensor:
    """Speed perturbation with each row at its own speed, in twentieths."""
    rows = zip(waveforms, steps.tolist(), strict=True)
    return torch.cat([change_speed(row[None], step / SPEED_STEPS, len(row)) for row, step in rows])


def rms(waveforms: Tensor) -> Tensor:
    """(batch, 1), and never 0."""
    return torch.linalg.vector_norm(waveforms, dim=1, keepdim=True) / math.sqrt(waveforms.shape[1]) + 1e-9


def at_level_of(waveforms: Tensor, reference: Tensor) -> Tensor:
    return waveforms * (rms(reference) / rms(waveforms))


def random_peak(waveforms: Tensor) -> Tensor:
    """Give each row a random peak between 0 and 1."""
    peak = waveforms.abs().amax(1, keepdim=True)
    return waveforms * (torch.rand_like(peak) / (peak + 1e-9))


def add_noise(waveforms: Tensor, noise: Tensor, snr_db: Tensor) -> Tensor:
    """`snr_db` holds each row's ratio of energies."""
    return torch.addcmul(waveforms, noise, rms(waveforms) / rms(noise) * 10 ** (-snr_db.view(-1, 1) / 20))


def convolve(waveforms: Tensor, filters: Tensor, delay: int = 0) -> Tensor:
    """Filter each row with its own taps, keeping its length and dropping the first `delay` samples."""
    length = waveforms.shape[1]
    size = _fast_fft_size(length + filters.shape[1] - 1)
    spectrum = torch.fft.rfft(waveforms, size).mul_(torch.fft.rfft(filters, size))
    return torch.fft.irfft(spectrum, size)[:, delay : delay + length]


def _fast_fft_size(least: int) -> int:
    return min(base << max(0, math.ceil(math.log2(least / base))) for base in (2, 3, 5))


def band_pass(waveforms: Tensor, edges_hz: Tensor, orders: Tensor) -> Tensor:
    """Butterworth's magnitude, with no delay. Both arguments are (batch, 2): for the lower edge, then the upper."""
    size = _fast_fft_size(waveforms.shape[1] + _RINGING_SAMPLES)
    log_hertz = torch.fft.rfftfreq(size, 1 / SAMPLE_RATE, device=waveforms.device).clamp(min=1).log()
    low, high = edges_hz.log().split(1, 1)
    rise, fall = (2 * orders).split(1, 1)
    # Limited, since denormal numbers are slow.
    above = (rise * (log_hertz - low)).clamp_(-40, 40).sigmoid_()
    below = (fall * (high - log_hertz)).clamp_(-40, 40).sigmoid_()
    return torch.fft.irfft(torch.fft.rfft(waveforms, size) * (above * below).sqrt_(), size)[:, : waveforms.shape[1]]


def quantise_spectrum(waveforms: Tensor, snr_db: Tensor) -> Tensor:
    """As a transform codec does: round each band of each frame in steps that follow its level.

    A band of average level keeps about `snr_db`, (batch,). Weaker ones keep less, and the weakest become holes.
    """
    hop = _TRANSFORM_SAMPLES // 2
    length = waveforms.shape[1]
    window = torch.hann_window(_TRANSFORM_SAMPLES, device=waveforms.device).sqrt()
    frames = F.pad(waveforms, (hop, hop + -length % hop)).unfold(1, _TRANSFORM_SAMPLES, hop)
    bands = torch.view_as_real(torch.fft.rfft(frames * window))[:, :, :hop].flatten(2).unflatten(2, (_CODED_BANDS, -1))
    power = bands.square().mean(3, keepdim=True) + 1e-12
    masking = power**_MASKING_EXPONENT * power.mean((1, 2), keepdim=True) ** (1 - _MASKING_EXPONENT)
    step = (12 * masking * 10 ** (-snr_db.view(-1, 1, 1, 1) / 10)).sqrt()  # rounding adds step ** 2 / 12
    coded = torch.view_as_complex((bands / step).round_().mul_(step).flatten(2).unflatten(2, (hop, 2)))
    heads, tails = (torch.fft.irfft(coded, _TRANSFORM_SAMPLES) * window).chunk(2, 2)
    return (heads[:, 1:] + tails[:, :-1]).flatten(1)[:, :length]


def apply_filters(waveforms: Tensor, taps: Tensor, delays: Tensor | None = None) -> Tensor:
    """Filter each row with its own taps, such as a room impulse response (RIR), and keep its level.

    With `delays`, each row is moved that much earlier.
    """
    length = waveforms.shape[1]
    if delays is None:
        return at_level_of(convolve(waveforms, taps[:, :length]), waveforms)
    whole = convolve(F.pad(waveforms, (0, taps.shape[1])), taps)
    return at_level_of(whole.gather(1, delays[:, None] + torch.arange(length, device=waveforms.device)), waveforms)


def drop_frequencies(waveforms: Tensor, most: int = 3) -> Tensor:
    """Cut up to `most` narrow bands out of each row."""
    size = 4 * _NOTCH_TAPS
    count = len(waveforms)
    frequencies = torch.linspace(0, 1, size // 2 + 1, device=waveforms.device)
    centres = torch.rand(count, most, 1, device=waveforms.device)
    cut = ((frequencies - centres).abs() < _NOTCH_WIDTH) & _first_few(count, most, waveforms)
    taps = torch.fft.irfft((~cut.any(1)).float(), size).roll(_NOTCH_TAPS // 2, 1)[:, :_NOTCH_TAPS]
    window = torch.blackman_window(_NOTCH_TAPS, periodic=False, device=waveforms.device)
    return convolve(waveforms, taps * window, delay=_NOTCH_TAPS // 2)


def drop_spans(waveforms: Tensor, most: int = 5, samples: tuple[int, int] = (1000, 2000)) -> Tensor:
    """Zero up to `most` spans of each row."""
    count, length = waveforms.shape
    widths = torch.randint(samples[0], samples[1] + 1, (count, most, 1), device=waveforms.device)
    starts = random_starts(widths, length)
    return waveforms * ~in_spans(starts, widths * _first_few(count, most, waveforms), length)


def drop_loud_spans(waveforms: Tensor, widths: Tensor) -> Tensor:
    """Zero spans of these widths, (batch, spans), each centred on a loud moment."""
    energy = waveforms.unfold(1, _SPEECH_FRAME_SAMPLES, _SPEECH_FRAME_SAMPLES).square().sum(2)
    loud = energy >= energy.amax(1, keepdim=True) * 10 ** (-_SPEECH_RANGE_DB / 10)
    centres = (torch.multinomial(loud.float(), widths.shape[1], replacement=True) + 0.5) * _SPEECH_FRAME_SAMPLES
    starts = centres - widths / 2 - 0.5
    return waveforms * ~in_spans(starts[:, :, None], widths[:, :, None], waveforms.shape[1])


def downsample(waveforms: Tensor, factors: Tensor) -> Tensor:
    """As after a trip to a sample rate that many times lower."""
    spectrum = torch.fft.rfft(waveforms)
    kept = torch.linspace(0, 1, spectrum.shape[1], device=waveforms.device) * factors[:, None] <= 1
    return torch.fft.irfft(spectrum * kept, waveforms.shape[1])


def clip_peaks(waveforms: Tensor, factors: Tensor) -> Tensor:
    low, high = waveforms.aminmax(dim=1, keepdim=True)
    return waveforms.clamp(low * factors[:, None], high * factors[:, None])


def simulate_codec(waveforms: Tensor) -> Tensor:
    """What a low-rate speech codec keeps: four kilohertz, coarse levels, and not the phase."""
    window = torch.hann_window(_CODEC_WINDOW_SAMPLES, device=waveforms.device)
    spectrum = torch.stft(waveforms, len(window), _CODEC_HOP_SAMPLES, window=window, return_complex=True)
    hertz = torch.linspace(0, SAMPLE_RATE / 2, spectrum.shape[1], device=waveforms.device)[:, None]
    step = _CODEC_STEP_DB * math.log(10) / 20
    magnitude = ((spectrum.abs() + 1e-9).log() / step).round().mul(step).exp() * (hertz < _CODEC_BANDWIDTH_HZ)
    # A phase that wanders slowly with frequency reshapes each pitch pulse, and leaves the harmonics in place.
    turn = (0.4 * torch.randn(len(waveforms), len(hertz), 1, device=waveforms.device)).cumsum(1)
    coded = torch.polar(magnitude, spectrum.angle() + turn)
    result = torch.istft(coded, len(window), _CODEC_HOP_SAMPLES, window=window, length=waveforms.shape[1])
    return at_level_of(result, waveforms)


def _first_few(count: int, most: int, like: Tensor) -> Tensor:
    """(count, most, 1): True for the first 0 to `most` entries of each row."""
    chosen = torch.randint(most + 1, (count, 1, 1), device=like.device)
    return torch.arange(most, device=like.device)[:, None] < chosen


def random_starts(widths: Tensor, room: Tensor | int) -> Tensor:
    """Places for spans of these widths, within the first `room` positions."""
    return (torch.rand(widths.shape, device=widths.device) * (room - widths + 1).clamp(min=0)).long()


def in_spans(starts: Tensor, widths: Tensor, size: int) -> Tensor:
    """(count, spans, 1) each, to (count, size): True inside any of a row's spans."""
    positions = torch.arange(size, device=widths.device)
    return ((positions >= starts) & (positions < starts + widths)).any(1)
