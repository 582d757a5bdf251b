"""A few numbers for how speech was recorded, whichever model hears it."""

from collections.abc import Sequence

import numpy as np

from wavesmith.audio.decode import SAMPLE_RATE
from wavesmith.timed import Annotation

_FRAME = 512
_HOP = 256
_EDGES_HERTZ = np.array([60, 200, 400, 800, 1500, 2500, 3600, 5500, 7600])
_FLOOR = 1e-7
"""Of the mean power, so that digital silence is only very quiet."""
_DECAY_FRAMES = 3
_BLOCK_FRAMES = 50

ASPECTS = {
    "spectrum": slice(0, 8),
    "noise or reverberation": slice(8, 16),
    "level": slice(16, 17),
    "pauses and changes of loudness": slice(17, 19),
}
LEAST_DEVIATIONS = np.array([2.5] * 16 + [3.5, 0.08, 1.0])
"""For each number, the least by which recordings of one kind are taken to vary."""


def measure(samples: np.ndarray, speech: Sequence[Annotation]) -> np.ndarray:
    """The numbers of `ASPECTS`, in dB but for the share of the time that is speech."""
    bands = _band_powers(samples)
    times = (np.arange(len(bands)) * _HOP + _FRAME / 2) / SAMPLE_RATE
    is_speech = np.searchsorted([edge for span in speech for edge in span], times) % 2 == 1
    if not is_speech[:-_DECAY_FRAMES].any():
        is_speech[:] = True
    power = bands[is_speech].sum(1).mean() + 1e-12
    bands = bands / power + _FLOOR
    spectrum = np.quantile(_decibels(bands[is_speech]), 0.8, axis=0)
    # Noise fills the troughs between sounds, and a room slows their falls.
    levels = _decibels(bands[:, ::2] + bands[:, 1::2])
    troughs, peaks = np.quantile(levels[is_speech], [0.05, 0.9], axis=0)
    falls = np.quantile((levels[:-_DECAY_FRAMES] - levels[_DECAY_FRAMES:])[is_speech[:-_DECAY_FRAMES]], 0.93, axis=0)
    # A conversation has longer pauses than one person reading, and voices at different distances.
    share = is_speech.sum() / (np.ptp(np.flatnonzero(is_speech)) + 1)
    blocks = np.array_split(_decibels(bands[is_speech].sum(1)), max(1, is_speech.sum() // _BLOCK_FRAMES))
    unevenness = np.std([np.quantile(block, 0.9) for block in blocks])
    return np.array([*spectrum, *(peaks - troughs), *falls, _decibels(power), share, unevenness])


def _band_powers(samples: np.ndarray) -> np.ndarray:
    padded = np.pad(samples.astype(np.float32), (0, max(0, _FRAME + (_DECAY_FRAMES + 1) * _HOP - len(samples))))
    frames = np.lib.stride_tricks.sliding_window_view(padded, _FRAME)[::_HOP]
    power = np.abs(np.fft.rfft(frames * np.hanning(_FRAME).astype(np.float32))) ** 2
    return np.add.reduceat(power, _EDGES_HERTZ * _FRAME // SAMPLE_RATE, axis=1)[:, :-1].astype(np.float64)


def _decibels(power: np.ndarray) -> np.ndarray:
    return 10 * np.log10(power)
