"""Charts as inline SVG. All text passes through Markup's escaping."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from statistics import NormalDist
from typing import NamedTuple

from markupsafe import Markup

Point = tuple[float, float]
Series = Mapping[str, Iterable[Sequence[float | None]]]

_HEIGHT, _LEFT, _RIGHT, _TOP, _BOTTOM = 290, 58, 16, 10, 44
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
        self.axis, self.start, self.end, self.warp = axis, start, end, _SCALES[axis.scale]
        values = (0, 1) if axis.scale == "probit" else values
        low, high = self.warp(min(values)), self.warp(max(values))
        margin = 0.04 * (high - low) or 0.05 * abs(high) or 1
        self.low, self.high = low - margin, high + margin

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
        (kind, name, _usable(own))
        for kind, series in (("area", areas), ("line", lines), ("dots", dots))
        for name, own in (series or {}).items()
    ]
    everything = [point for *_, points in layers for point in points] + [label[:2] for label in labels]
    if not everything:
        return Markup('<p class="quiet">Nothing to show yet.</p>')
    across = _Ruler(x, [point[0] for point in everything], _LEFT, width - _RIGHT)
    up = _Ruler(y, [point[1] for point in everything], _HEIGHT - _BOTTOM, _TOP)
    names, parts = list(dict.fromkeys(name for _, name, _ in layers)), _axes(across, up)
    for kind, name, points in layers:
        colour, placed = names.index(name) % COLOURS, [(across(a), up(b)) for a, b in points]
        if kind == "dots" or len(placed) == 1:
            dot = Markup('<circle class="dots c{}" cx="{}" cy="{}" r="3.2"><title>{}</title></circle>')
            parts += [dot.format(colour, *point, name) for point in placed]
        else:
            path = " ".join(f"{a},{b}" for a, b in placed)
            parts.append(Markup('<polyline class="{} c{}" points="{}"/>').format(kind, colour, path))
    parts += [
        Markup('<text class="mark" x="{}" y="{}">{}</text>').format(across(a), up(b), text) for a, b, text in labels
    ]
    picture = Markup('<svg viewBox="0 0 {} {}" role="img" aria-label="{} against {}">{}</svg>')
    return picture.format(width, _HEIGHT, y.label, x.label, Markup().join(parts)) + legend(
        names if len(names) > 1 else []
    )


def legend(names: Sequence[str]) -> Markup:
    entry = Markup('<span><i class="c{}"></i>{}</span>')
    entries = Markup().join(entry.format(index % COLOURS, name) for index, name in enumerate(names))
    return Markup('<p class="legend">{}</p>').format(entries) if names else Markup()


def steps(edges: Sequence[float], counts: Sequence[float]) -> list[Point]:
    """The outline of a histogram, with heights as shares of its total."""
    total = sum(counts) or 1
    tops = [(edge, count / total) for index, count in enumerate(counts) for edge in edges[index : index + 2]]
    return [(edges[0], 0), *tops, (edges[-1], 0)]


def bars(shares: Mapping[str, float], notes: Mapping[str, str] | None = None) -> Markup:
    row = Markup('<tr><th>{}</th><td class="bar"><i style="width:{:.1%}"></i></td><td>{}</td></tr>')
    rows = (row.format(name, share, (notes or {}).get(name, f"{share:.1%}")) for name, share in shares.items())
    return Markup('<table class="bars">{}</table>').format(Markup().join(rows))


def _usable(points: Iterable[Sequence[float | None]]) -> list[Point]:
    return [(a, b) for a, b in points if a is not None and b is not None and math.isfinite(a + b)]


def _axes(across: _Ruler, up: _Ruler) -> list[Markup]:
    grid, text = Markup('<path class="grid" d="M{} {}L{} {}"/>'), Markup('<text class="{}" x="{}" y="{}">{}</text>')
    parts = [grid.format(across.start, up.start, across.end, up.start), grid.format(_LEFT, up.start, _LEFT, up.end)]
    for place, words in across.ticks():
        parts += [grid.format(place, up.start, place, up.end), text.format("middle", place, up.start + 16, words)]
    for place, words in up.ticks():
        parts += [grid.format(_LEFT, place, across.end, place), text.format("end", _LEFT - 6, place + 4, words)]
    upright = Markup('<text class="middle" transform="translate(11 {}) rotate(-90)">{}</text>')
    parts.append(text.format("middle", (across.start + across.end) / 2, _HEIGHT - 6, across.axis.label))
    return [*parts, upright.format((up.start + up.end) / 2, up.axis.label)]
