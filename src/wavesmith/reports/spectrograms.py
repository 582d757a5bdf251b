"""A spectrogram as a PNG picture."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import av
import numpy as np

_LONGEST_WINDOW_SECONDS = 0.032
_LEAST_WINDOW = 256
_FFT_SIZE = 1024
_MOST_RANGE_DB = 70
_LEAST_RANGE_DB = 30
_HIDDEN_DB = 65
_TOPS_HZ = (1_000, 2_000, 4_000, 8_000, 12_000, 16_000)
"""A picture ends at the first of these above which nothing shows. Opus, for one, is always decoded at 48 kHz."""
_SHADES = 16
"""Few, so that the picture is small."""
_FRAMES_AT_ONCE = 2048


class Picture(NamedTuple):
    png: bytes
    """Dark where it is loud."""
    top_hz: float


def spectrogram(blocks: Iterable[np.ndarray], length: int, rate: int, columns: int, rows: int = 256) -> Picture:
    """Of `length` samples, with about that many columns and at most that many rows. Any level gives one picture."""
    step = max(1, round(length / columns))
    longest = min(max(_LEAST_WINDOW, _LONGEST_WINDOW_SECONDS * rate), _FFT_SIZE)
    window = int(np.clip(6 * step, _LEAST_WINDOW, longest))
    # Where a column is longer than a window it shows its loudest frames, so that no short call is passed over.
    pooled = math.ceil(step / window)
    power = np.concatenate(list(_columns(blocks, window, step // pooled, pooled)))[:, 1:]
    decibels = 10 * np.log10(power + 1e-20)
    loudest = np.percentile(decibels.max(1), 99.5)
    # The cut at each end sounds like a click, at every pitch.
    cut = math.ceil(window / step) + 1
    inner = decibels[cut:-cut] if len(decibels) > 2 * cut else decibels
    shown = np.flatnonzero(inner.max(0) >= inner.max() - _HIDDEN_DB)
    highest_hz = (shown[-1] + 1) * rate / _FFT_SIZE
    top_hz = min([top for top in _TOPS_HZ if highest_hz <= 1.1 * top] + [rate / 2])
    bins = max(1, round(top_hz * _FFT_SIZE / rate))
    edges = np.linspace(0, bins, min(rows, bins), endpoint=False).astype(int)
    decibels = np.maximum.reduceat(decibels[:, :bins], edges, axis=1)
    floor = np.clip(np.percentile(decibels, 40), loudest - _MOST_RANGE_DB, None)
    loudness = ((decibels - floor) / max(loudest - floor, _LEAST_RANGE_DB)).clip(0, 1)
    shades = 255 - np.round(loudness.T[::-1] * (_SHADES - 1)) * (255 / (_SHADES - 1))
    return Picture(_png(np.ascontiguousarray(shades, np.uint8)), top_hz)


def _columns(blocks: Iterable[np.ndarray], window: int, hop: int, pooled: int) -> Iterator[np.ndarray]:
    """Power as (columns, bins). Each frame is centred on the `hop` samples that it stands for."""
    taper = np.hanning(window).astype(np.float32)
    overlap = window - hop
    rest = np.zeros(overlap // 2, np.float32)

    def powers(samples: np.ndarray, count: int) -> Iterator[np.ndarray]:
        frames = np.lib.stride_tricks.sliding_window_view(samples, window)[::hop][: count * pooled]
        together = pooled * math.ceil(_FRAMES_AT_ONCE / pooled)
        for first in range(0, len(frames), together):
            own = frames[first : first + together]
            spectra = np.fft.rfft((own - own.mean(1, keepdims=True)) * taper, _FFT_SIZE)
            yield (np.abs(spectra) ** 2).reshape(len(own) // pooled, pooled, -1).max(1)

    for block in blocks:
        rest = np.concatenate([rest, block.astype(np.float32)])
        if (count := (len(rest) - overlap) // (hop * pooled)) > 0:
            yield from powers(rest, count)
            rest = rest[count * hop * pooled :]
    count = max(1, round((len(rest) - overlap // 2) / (hop * pooled)))
    yield from powers(np.pad(rest, (0, window + hop * pooled)), count)


def _png(shades: np.ndarray) -> bytes:
    encoder = av.CodecContext.create("png", "w")
    encoder.height, encoder.width = shades.shape
    encoder.pix_fmt = "gray"
    return b"".join(map(bytes, [*encoder.encode(av.VideoFrame.from_ndarray(shades, "gray")), *encoder.encode(None)]))
