"""Charts as inline SVG."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from statistics import NormalDist
from typing import NamedTuple

from markupsafe import Markup

from wavesmith.reports.rendering import render

Point = tuple[float, float]
Series = Mapping[str, Iterable[Sequence[float | None]]]

# A chart's height, and its margins, in pixels.
_HEIGHT = 290
_BESIDE_TICKS = 30
"""For the name of the vertical axis, to the left of its longest number."""
_CHARACTER = 8
_RIGHT = 16
_TOP = 10
_BOTTOM = 44
COLOURS = 10
_RATE_TICKS = (0.001, 0.01, 0.05, 0.2, 0.5)
_SCALES: dict[str, Callable[[float], float]] = {
    "linear": float,
    "log": lambda value: math.log10(max(value, 1e-12)),
    "probit": lambda value: NormalDist().inv_cdf(min(max(value, _RATE_TICKS[0] / 2), 0.7)),
}


class Axis(NamedTuple):
    label: str
    scale: str = "linear"
    percent: bool = False
    ticks: bool = True


class _Ruler:
    def __init__(self, axis: Axis, values: Sequence[float], start: float, end: float) -> None:
        self.axis = axis
        self.start = start
        self.end = end
        self.warp = _SCALES[axis.scale]
        values = (0, 1) if axis.scale == "probit" else values
        low = self.warp(min(values))
        high = self.warp(max(values))
        margin = 0.04 * (high - low) or 0.05 * abs(high) or 1
        self.low = low - margin
        self.high = high + margin

    def __call__(self, value: float) -> float:
        return round(self.start + (self.end - self.start) * (self.warp(value) - self.low) / (self.high - self.low), 1)

    def ticks(self) -> list[tuple[float, str]]:
        values: Sequence[float] = _RATE_TICKS
        if self.axis.scale == "log" and self.high - self.low > 1:
            digits = (1,) if self.high - self.low > 2.5 else (1, 2, 5)
            values = [d * 10.0**power for power in range(math.floor(self.low), math.ceil(self.high)) for d in digits]
        elif self.axis.scale != "probit":
            low, high = (10**self.low, 10**self.high) if self.axis.scale == "log" else (self.low, self.high)
            power = 10 ** math.floor(math.log10((high - low) / 6))
            step = next(digit * power for digit in (1, 2, 5, 10) if (high - low) / (digit * power) <= 7)
            values = [step * count for count in range(math.ceil(low / step), math.floor(high / step) + 1)]
        shown = [value for value in values if self.axis.ticks and self.low <= self.warp(value) <= self.high]
        return [(self(value), f"{100 * value:.4g}%" if self.axis.percent else f"{value:,.6g}") for value in shown]


def chart(
    x: Axis,
    y: Axis,
    *,
    lines: Series | None = None,
    dots: Series | None = None,
    areas: Series | None = None,
    labels: Sequence[tuple[float, float, str]] = (),
    width: int = 500,
) -> Markup:
    """A name has one colour wherever it occurs. Points that are missing or not finite are left out."""
    layers = [
        (kind, name, _usable(points))
        for kind, series in (("area", areas), ("line", lines), ("dots", dots))
        for name, points in (series or {}).items()
    ]
    everything = [point for *_, points in layers for point in points] + [label[:2] for label in labels]
    if not everything:
        return Markup('<p class="quiet">Nothing to show yet.</p>')
    up = _Ruler(y, [point[1] for point in everything], _HEIGHT - _BOTTOM, _TOP)
    left = _BESIDE_TICKS + _CHARACTER * max((len(words) for _, words in up.ticks()), default=0)
    across = _Ruler(x, [point[0] for point in everything], left, width - _RIGHT)
    names = dict.fromkeys(name for _, name, _ in layers)
    legend = {name: index % COLOURS for index, name in enumerate(names)}
    return render(
        "chart", width=width, height=_HEIGHT, across=across, up=up, layers=layers, labels=labels, legend=legend
    )


def steps(edges: Sequence[float], counts: Sequence[float]) -> list[Point]:
    """The outline of a histogram, with heights as shares of its total."""
    total = sum(counts) or 1
    tops = [(edge, count / total) for index, count in enumerate(counts) for edge in edges[index : index + 2]]
    return [(edges[0], 0), *tops, (edges[-1], 0)]


def bars(shares: Mapping[str, float], notes: Mapping[str, str] | None = None) -> Markup:
    return render("bars", shares=shares, notes=notes or {})


def _usable(points: Iterable[Sequence[float | None]]) -> list[Point]:
    return [(a, b) for a, b in points if a is not None and b is not None and math.isfinite(a + b)]
