"""When and at which frequencies a recording is unusual, as a picture and in words."""

import base64
from typing import Any

import av
import numpy as np
from markupsafe import Markup

_RANGE_DB = 60
_FULL_COLOUR_DB = 6
_LOUDER = np.array([220, 40, 30])
_QUIETER = np.array([30, 100, 230])
_NOTABLE_DB = 6
_LEGEND = "Red is louder than the nearest normal sound, and blue is quieter."
_FIGURE = Markup(
    '<svg viewBox="0 0 500 222" role="img" aria-label="A spectrogram, with its unusual parts in colour">'
    '<image x="62" y="4" width="434" height="196" preserveAspectRatio="none" style="image-rendering:pixelated" '
    'href="data:image/png;base64,{png}"/>{ticks}<text x="62" y="216">{start:.2f} s</text>'
    '<text class="end" x="496" y="216">{end:.2f} s</text></svg>'
)
_TICK = Markup('<text class="end" x="57" y="{y:.0f}">{hertz}</text>')


def picture(example: dict[str, Any]) -> Markup:
    levels, excess = (np.array(example[name]).T[::-1, :, None] for name in ("levels", "excess"))
    grey = 255 - 150 * (1 + (levels - levels.max()) / _RANGE_DB).clip(0, 1)
    strength = np.sqrt(np.abs(excess) / _FULL_COLOUR_DB).clip(0, 1)
    pixels = grey * (1 - strength) + np.where(excess > 0, _LOUDER, _QUIETER) * strength
    edges = example["edges_hz"]
    bands = np.linspace(0, len(edges) - 1, 5).round().astype(int)
    ticks = [_TICK.format(y=202 - 190 * band / (len(edges) - 1), hertz=_hertz(edges[band])) for band in bands]
    png = base64.b64encode(_png(np.ascontiguousarray(pixels, np.uint8))).decode()
    return _FIGURE.format(png=png, ticks=Markup().join(ticks), start=example["start"], end=example["end"])


def where_unusual(example: dict[str, Any]) -> str:
    excess = np.array(example["excess"])
    level = ""
    if abs(louder := example["louder_db"]) >= _NOTABLE_DB:
        level = f" As a whole it is {abs(louder):.0f} dB {'louder' if louder > 0 else 'quieter'} than is usual."
    if not excess.any():
        return f"No single moment or band stands out.{level}"
    low, high = _peak_span(np.square(excess).sum(0))
    first, last = _peak_span(np.square(excess[:, low:high]).sum(1))
    times = np.linspace(example["start"], example["end"], len(excess) + 1)
    is_steady = excess[:, low:high].any(1).mean() > 0.8
    when = "throughout" if is_steady else f"from {times[first]:.2f} to {times[last]:.2f} s"
    bands = f"between {_hertz(example['edges_hz'][low])} and {_hertz(example['edges_hz'][high])}"
    return f"It is most unusual {bands}, {when}.{level} {_LEGEND}"


def _peak_span(amounts: np.ndarray) -> tuple[int, int]:
    """The run around the highest amount that stays above a quarter of it."""
    peak = int(amounts.argmax())
    low = np.flatnonzero(np.pad(amounts, 1) < amounts[peak] / 4) - 1
    return int(low[low < peak].max()) + 1, int(low[low > peak].min())


def _hertz(hertz: float) -> str:
    return f"{hertz / 1000:.3g} kHz" if hertz >= 1000 else f"{hertz:.3g} Hz"


def _png(pixels: np.ndarray) -> bytes:
    encoder = av.CodecContext.create("png", "w")
    encoder.height, encoder.width = pixels.shape[:2]
    encoder.pix_fmt = "rgb24"
    return b"".join(map(bytes, [*encoder.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")), *encoder.encode(None)]))
