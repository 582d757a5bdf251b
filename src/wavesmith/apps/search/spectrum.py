"""`spectrum`, the built-in encoder: statistics of a window's spectrogram that do not depend on its loudness.

Its frames and bands are fixed in samples, so they stretch with the rate: 16 ms at 32 kHz, and 2 ms for a bat.
The vectors of stored indexes rest on every number here.
"""

from collections.abc import Sequence
from functools import cache
from itertools import islice
from pathlib import Path
from statistics import median_high

import numpy as np

from wavesmith.audio.decode import LOWEST_SOUND_RATE, MAX_RATE, SAMPLE_RATE, AudioFile
from wavesmith.data.prepared import is_prepared, prepared_rate
from wavesmith.inference.inputs import list_items
from wavesmith.inference.work import Findings

SPECTRUM = "spectrum"
PARTS = (64, 64, 128, 64)
"""How many numbers describe the colour, the peaks, the rhythms and the edges."""
SIZE = sum(PARTS)
ULTRASONIC_RATE = 50_000
_DESIGN_RATE = 32_000
_TOP_HZ = 15_000
_FRAME_SAMPLES = 512
_HOP_SAMPLES = 160
_BANDS = 64
_RHYTHMS = 8
_MOST_FILES_LISTED = 5_000
_MOST_HEADERS = 50


def spectrum_of(samples: np.ndarray, rate: int) -> np.ndarray:
    """SIZE numbers, each scaled to the range of a byte."""
    power = band_powers(samples, _FRAME_SAMPLES, _HOP_SAMPLES, _BANDS, 100)
    power = power / power.mean() + 1e-6
    sharp = np.log(power)
    smooth = np.log((power[:, 3:] + power[:, 2:-1] + power[:, 1:-2] + power[:, :-3]) / 4)
    ordered = np.sort(smooth)
    floor = ordered[:, ordered.shape[1] // 5, None]
    colour = sharp.mean(1) - sharp.mean()
    # However short a call is, it sets the peaks of its bands.
    peaks = ordered[:, -1] - ordered[:, ordered.shape[1] // 2]
    # The margins over the floor leave out most of the flicker of steady noise.
    rhythms = _rhythms(np.maximum(smooth - floor - 1.2, 0), rate // _HOP_SAMPLES)
    edges = _edges(np.maximum(sharp - floor - 1.5, 0))
    return np.concatenate([12 * colour, 16 * peaks - 127, 60 * rhythms - 127, 80 * edges - 127])


def band_powers(samples: np.ndarray, frame: int, hop: int, bands: int, low_hz: float) -> np.ndarray:
    """(bands, frames), in Kaldi's mel bands up to 15 kHz if the rate is 32 kHz. Frames are centred."""
    from scipy.fft import rfft

    taper, filters = _analysis(frame, bands, low_hz)
    half = frame // 2
    reflected = np.concatenate([samples[half:0:-1], samples, samples[-2 : -half - 2 : -1]])  # Faster than np.pad.
    frames = np.lib.stride_tricks.sliding_window_view(reflected, frame)[::hop]
    spectrum = rfft(frames * taper, 2 * (filters.shape[1] - 1))
    return filters @ (np.square(spectrum.real) + np.square(spectrum.imag)).T


def suitable_rate(inputs: Sequence[str | Path]) -> int:
    """That of most recordings. It goes by their headers, since what will be searched for may be rare."""
    rates = []
    paths: list[str] = []
    for source in inputs:
        if is_prepared(Path(source)):
            return prepared_rate(Path(source))
        paths += (item.group for item in islice(list_items([source], Findings(), SAMPLE_RATE), _MOST_FILES_LISTED))
    for path in paths[:: len(paths) // _MOST_HEADERS + 1]:
        if 0 < (rate := AudioFile(Path(path)).header().rate) <= MAX_RATE:
            rates.append(rate)
    usual = median_high(rates or [_DESIGN_RATE])
    if usual > ULTRASONIC_RATE:
        return usual
    return max(min(usual, _DESIGN_RATE), LOWEST_SOUND_RATE)


@cache
def _analysis(frame: int, bands: int, low_hz: float) -> tuple[np.ndarray, np.ndarray]:
    mels = np.log1p(np.fft.rfftfreq(1 << (frame - 1).bit_length(), 1 / _DESIGN_RATE) / 700)
    centres, spacing = np.linspace(np.log1p(low_hz / 700), np.log1p(_TOP_HZ / 700), bands + 2, retstep=True)
    filters = np.maximum(0, 1 - np.abs(mels - centres[1:-1, None]) / spacing)
    return np.hanning(frame).astype(np.float32), filters.astype(np.float32)


def _rhythms(excess: np.ndarray, frames_a_second: int) -> np.ndarray:
    """The modulation spectrum: how strongly each group of four bands pulses at each of a few speeds."""
    from scipy.fft import rfft

    pulses = rfft(excess - excess.mean(1, keepdims=True), 2 * frames_a_second)
    power = (np.square(pulses.real) + np.square(pulses.imag)).reshape(_BANDS // 4, 4, -1).sum(1)
    bounds = (2 + (frames_a_second / 2 - 2) * np.linspace(0, 1, _RHYTHMS + 1) ** 1.7).round().astype(int)
    return (np.add.reduceat(power, bounds, 1)[:, :-1] / excess.shape[1] / frames_a_second).ravel() ** 0.2


def _edges(excess: np.ndarray) -> np.ndarray:
    """How steep each pair of bands is across frequency, as in a whistle, and across time, as in a click."""
    steepness = np.zeros((2, _BANDS), np.float32)
    steepness[0, 1:-1] = np.square(excess[2:, 1:-1] - excess[:-2, 1:-1]).mean(1)
    steepness[1, 1:-1] = np.square(excess[1:-1, 2:] - excess[1:-1, :-2]).mean(1)
    return steepness.reshape(-1, 2).sum(1) ** 0.25
