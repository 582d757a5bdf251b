"""Making a call that was cut out of its recording comparable with a second of an archive."""

import numpy as np

_FRAME_SAMPLES = 512
_QUIET_SHARE = 0.2
_SMOOTHED_BINS = 61
_FADE_SAMPLES = 160


def in_background(call: np.ndarray, rate: int) -> np.ndarray:
    """One second in which the call comes a few times, in noise like that which lies under it."""
    second = _noise_under(call, rate)
    places = np.arange(len(call))
    fade = np.minimum(np.minimum(places, places[::-1]) / min(_FADE_SAMPLES, len(call) / 8), 1)
    for first in range(rate // 32, rate - len(call), max(3 * len(call), rate // 4)):
        part = second[first : first + len(call)]
        part[:] = np.sqrt(fade) * call + np.sqrt(1 - fade) * part
    return second


def _noise_under(call: np.ndarray, count: int) -> np.ndarray:
    from scipy.ndimage import median_filter

    taper = np.hanning(_FRAME_SAMPLES)
    padded = np.pad(call, _FRAME_SAMPLES // 2, "reflect")
    frames = np.lib.stride_tricks.sliding_window_view(padded, _FRAME_SAMPLES)[:: _FRAME_SAMPLES // 4]
    power = np.abs(np.fft.rfft(frames * taper)) ** 2 / np.square(taper).sum()
    # The power of noise in a bin is exponentially distributed, which relates a quantile to the mean.
    floor = median_filter(np.quantile(power, _QUIET_SHARE, 0), _SMOOTHED_BINS, mode="nearest") / -np.log1p(
        -_QUIET_SHARE
    )
    white = np.fft.rfft(np.random.RandomState(0).standard_normal(count))  # Unlike a Generator's, its stream is frozen.
    gains = np.sqrt(np.interp(np.linspace(0, 1, len(white)), np.linspace(0, 1, len(floor)), floor))
    return np.fft.irfft(white * gains, count).astype(np.float32)
