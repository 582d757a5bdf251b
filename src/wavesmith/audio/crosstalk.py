"""Which channel of a recording a sound belongs to, judged by the channels' levels and spectra."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from wavesmith.audio.tape import Tape

MOST_CHANNELS_EXAMINED = 8
"""Each is decoded by itself. More are usually one array of microphones."""
FRAME_SAMPLES = 160
LEAST_FRAMES_APART = 50
"""A channel that leads for fewer frames has no sound of its own."""
_UNRELATED = 0.05
"""The spectra of one voice correlate more, even when one microphone hears it across a hall."""
_MOST_SPECTRA = 500
_SPECTRUM_SAMPLES = 512
_SPEECH_BINS = slice(4, 64)
"""From 125 Hz to 2 kHz."""
_SMOOTHING_FRAMES = 15
_FLOOR_POWER = 1e-12
_LOUD_OVER_NOISE_DB = 10
_APART_DB = 12
"""Two microphones that hear one room differ by less."""


def frame_levels(tapes: Sequence[Tape], smoothing_frames: int = _SMOOTHING_FRAMES) -> np.ndarray:
    """(channels, frames), in decibels."""
    return np.array([_levels(tape, smoothing_frames) for tape in tapes])


def loud_frames(levels: np.ndarray) -> np.ndarray:
    return levels > np.percentile(levels, 5, axis=1, keepdims=True) + _LOUD_OVER_NOISE_DB


def leading_frames(levels: np.ndarray) -> np.ndarray:
    """Where each channel is loud, and far louder than every other."""
    return loud_frames(levels) & (levels > np.sort(levels, axis=0)[-2] + _APART_DB)


def _levels(tape: Tape, smoothing_frames: int) -> np.ndarray:
    whole = (block[: len(block) // FRAME_SAMPLES * FRAME_SAMPLES].reshape(-1, FRAME_SAMPLES) for block in tape)
    power = np.concatenate([frames.astype(np.float32).var(1) for frames in whole])
    return 10 * np.log10(np.convolve(power, np.ones(smoothing_frames) / smoothing_frames, "same") + _FLOOR_POWER)


def own_frames(tapes: Sequence[Tape]) -> np.ndarray:
    """Where each channel has a sound of its own: it leads, or it is loud beside another with unrelated sound."""
    levels = frame_levels(tapes)
    is_loud = loud_frames(levels)
    is_own = leading_frames(levels)
    for first, second in combinations(range(len(tapes)), 2):
        both = np.flatnonzero(is_loud[first] & is_loud[second])
        if len(both) >= LEAST_FRAMES_APART and _likeness(tapes[first], tapes[second], both) < _UNRELATED:
            is_own[first, both] = is_own[second, both] = True
    return is_own


def _likeness(first: Tape, second: Tape, frames: np.ndarray) -> float:
    """The correlation of two channels' changing spectra, at some of these frames. It is 0 for unrelated sounds."""
    chosen = frames[:: len(frames) // _MOST_SPECTRA + 1]
    return float(np.corrcoef(_spectral_changes(first, chosen), _spectral_changes(second, chosen))[0, 1])


def _spectral_changes(tape: Tape, frames: np.ndarray) -> np.ndarray:
    """Log spectra, without each one's level or the channel's own colour."""
    starts = (frames * FRAME_SAMPLES).clip(max=tape.length - _SPECTRUM_SAMPLES)
    samples = np.array([tape.samples(start, start + _SPECTRUM_SAMPLES) for start in starts.tolist()], np.float32)
    spectra = np.log(np.abs(np.fft.rfft(samples * np.hanning(_SPECTRUM_SAMPLES)))[:, _SPEECH_BINS] ** 2 + _FLOOR_POWER)
    # Differences between bins keep the harmonics, which two voices do not share, and drop the slope, which they do.
    detail = spectra[:, 2:] - spectra[:, :-2]
    return (detail - detail.mean(0)).ravel()
