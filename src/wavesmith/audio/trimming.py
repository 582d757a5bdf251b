"""GE2E's preprocessing: quiet audio is raised, and long pauses are cut out."""

import numpy as np
import webrtcvad

from wavesmith.audio.decode import SAMPLE_RATE, SAMPLE_TYPE

_LEAST_RMS = 10 ** (-30 / 20)
_FRAME = 480


def raise_level(samples: np.ndarray) -> np.ndarray:
    samples = samples.astype(np.float32)
    return samples * np.float32(max(1.0, _LEAST_RMS / (np.sqrt(np.mean(samples**2)) + 1e-12)))


def keep_speech(samples: np.ndarray) -> np.ndarray:
    """The level is raised first. The result is empty if there is no speech."""
    if len(samples) < _FRAME:
        return np.empty(0, SAMPLE_TYPE)
    frames = raise_level(samples)[: len(samples) // _FRAME * _FRAME].reshape(-1, _FRAME)
    detector = webrtcvad.Vad(3)
    pcm = (frames.clip(-1, 1) * 32767).round().astype("<i2")
    flags = np.array([detector.is_speech(frame.tobytes(), SAMPLE_RATE) for frame in pcm])
    # Five of eight flags, from three before to four after; then three more frames on each side.
    voiced = np.convolve(flags, np.ones(8))[4:-3] >= 5
    return frames[np.convolve(voiced, np.ones(7))[3:-3] > 0].ravel().astype(SAMPLE_TYPE)
