"""Samples that a program holds in memory: arrays, tensors and lists."""

import sys
from typing import Any

import av
import numpy as np

from wavesmith.audio.decode import MAX_CHANNELS, SAMPLE_RATE, SAMPLE_TYPE, check_band, check_limits, to_standard_form
from wavesmith.errors import AudioError

ARRAY = "the array"
_INT16_PEAK = 2**15
_CANCELLED_PEAK = 0.03


def as_array(values: Any) -> np.ndarray:
    """A tensor may be on any device, and may track gradients."""
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(values, torch.Tensor):
        tensor = values.detach().cpu()
        return (tensor.float() if tensor.is_floating_point() else tensor).numpy()
    try:
        return np.asarray(values)
    except (ValueError, TypeError, RuntimeError) as error:
        raise AudioError(ARRAY, "broken", f"is not an array of numbers: {error}") from error


def from_array(values: Any, sample_rate: float, rate: int = SAMPLE_RATE, least_rate: int = 0) -> np.ndarray:
    """Bring float or signed integer samples, (samples,) or (samples, channels), to the standard form at `rate`."""
    samples = as_samples(values)
    if sample_rate != round(sample_rate):
        raise AudioError(ARRAY, "limit", f"its sample rate, {sample_rate}, is not a whole number of Hz")
    channels = samples.reshape(len(samples), -1).T
    check_limits(ARRAY, round(sample_rate), len(channels), len(samples) / max(sample_rate, 1))
    check_band(ARRAY, round(sample_rate), least_rate)
    frame = as_frame(samples, round(sample_rate))
    if len(channels) > 1:
        mixed_range = float(np.ptp(frame.to_ndarray())) * _full_scale(samples)
        if mixed_range < _CANCELLED_PEAK * np.ptp(channels[0].astype(np.float32)) / len(channels):
            raise AudioError(ARRAY, "broken", "its channels cancel when they are mixed. Give one of them")
    return np.concatenate([np.empty(0, SAMPLE_TYPE), *to_standard_form([frame], ARRAY, rate=rate)])


def as_frame(samples: np.ndarray, sample_rate: int) -> av.AudioFrame:
    """The mean of the channels, for a resampler."""
    mono = samples.reshape(len(samples), -1).T.mean(axis=0, dtype=np.float32, keepdims=True)
    frame = av.AudioFrame.from_ndarray(mono / _full_scale(samples), format="fltp", layout="mono")
    frame.sample_rate = sample_rate
    return frame


def _full_scale(samples: np.ndarray) -> np.float32:
    return np.float32(np.iinfo(samples.dtype).max + 1.0 if samples.dtype.kind == "i" else 1.0)


def at_16_khz(samples: np.ndarray, rate: int) -> np.ndarray:
    """For what is made for speech, and works at no other rate."""
    return samples if rate == SAMPLE_RATE else from_array(samples, rate)


def as_samples(values: Any) -> np.ndarray:
    """(samples,) or (samples, channels)."""
    samples = as_array(values)
    if samples.ndim not in (1, 2) or samples.dtype.kind not in "fi":
        found = f"{samples.dtype} of shape {samples.shape}"
        cause = f"expected floats or signed integers of shape (samples,) or (samples, channels), not {found}"
        raise AudioError(ARRAY, "broken", cause)
    if samples.size == 0:
        raise AudioError(ARRAY, "empty", "holds no samples")
    if samples.ndim == 2 and len(samples) <= MAX_CHANNELS < samples.shape[1]:
        if len(samples) > 1:  # or is it a batch of clips?
            cause = f"its shape, {samples.shape}, has the channels first. Transpose it to (samples, channels)"
            raise AudioError(ARRAY, "broken", cause)
        samples = samples[0]
    if samples.dtype.kind == "i" and samples.itemsize > 2 and 0 < np.abs(samples).max() <= _INT16_PEAK:
        cause = f"holds 16-bit values as {samples.dtype}, whose full scale is far larger. Convert it to int16"
        raise AudioError(ARRAY, "broken", cause)
    return samples
