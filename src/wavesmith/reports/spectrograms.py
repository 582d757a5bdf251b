"""A spectrogram as a picture in the page, with events marked along it."""

import base64
from collections.abc import Mapping, Sequence
from typing import Any

import av
import numpy as np
from markupsafe import Markup

from wavesmith.reports.charts import COLOURS
from wavesmith.reports.rendering import render

_COLUMNS = 480
_ROWS = 128
_RANGE_DB = 60
_SHADES = 32
"""Few, so that the picture is small."""


def spectrogram(
    samples: np.ndarray, rate: int, start: float, lanes: Mapping[str, Sequence[Sequence[Any]]], labels: Sequence[str]
) -> Markup:
    """Each lane holds events as start, end and label. Those that overlap get rows of their own."""
    rows: list[tuple[str, list[Sequence[Any]]]] = []
    for title, events in lanes.items():
        own: list[list[Sequence[Any]]] = [[]]
        for event in events:
            free = next((row for row in own if not row or row[-1][1] <= event[0]), None)
            if free is None:
                own.append([event])
            else:
                free.append(event)
        rows += [("" if number else title, row) for number, row in enumerate(own)]
    colours = {label: number % COLOURS for number, label in enumerate(labels)}
    picture = base64.b64encode(_png(_shades(samples))).decode()
    end = start + len(samples) / rate
    return render("spectrogram", picture=picture, start=start, end=end, top_khz=rate / 2000, rows=rows, colours=colours)


def _shades(samples: np.ndarray) -> np.ndarray:
    """(rows, columns), dark where it is loud."""
    size = 2 * _ROWS * max(1, min(8, len(samples) // _COLUMNS // _ROWS))
    padded = np.pad(samples.astype(np.float32), size // 2)
    frames = padded[np.linspace(0, len(samples), _COLUMNS).astype(int)[:, None] + np.arange(size)]
    power = (np.abs(np.fft.rfft(frames * np.hanning(size)))[:, 1:] ** 2).reshape(_COLUMNS, _ROWS, -1).mean(2)
    decibels = 10 * np.log10(power.T[::-1] + 1e-12)
    quiet = ((decibels.max() - decibels) / _RANGE_DB).clip(0, 1)
    return np.ascontiguousarray(np.round(quiet * (_SHADES - 1)) * (255 / (_SHADES - 1)), np.uint8)


def _png(shades: np.ndarray) -> bytes:
    encoder = av.CodecContext.create("png", "w")
    encoder.height, encoder.width = shades.shape
    encoder.pix_fmt = "gray"
    return b"".join(map(bytes, [*encoder.encode(av.VideoFrame.from_ndarray(shades, "gray")), *encoder.encode(None)]))
