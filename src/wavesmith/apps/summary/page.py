"""A summary as a page with plots."""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import date, timedelta
from typing import NamedTuple

from wavesmith.apps.summary.counting import Counting, Line
from wavesmith.reports.charts import Axis, bars, chart
from wavesmith.reports.page import Panel, folded, page, table
from wavesmith.reports.rendering import render

_MOST_LABELS = 6
_MOST_COLUMNS = 800
_MOST_ROWS = 5000
_MOST_PEOPLE = 30


class Column(NamedTuple):
    name: str
    rate: float | None
    """None was not recorded."""
    low: float = 0
    high: float = 0
    note: str = "not recorded"


def summary_page(
    counting: Counting, by: Sequence[str], lines: list[Line], statements: list[tuple[str, str]], warnings: Iterable[str]
) -> str:
    totals = counting.lines([])
    sections: dict[str, list[Panel]] = {}
    if counting.kind == "turns":
        people = sorted(totals, key=lambda line: -line["seconds"])[:_MOST_PEOPLE]
        shares = {line["label"]: line["share"] or 0 for line in people}
        notes = {line["label"]: f"{line['seconds'] / 60:,.1f} min" for line in people}
        sections["Talk time"] = [Panel("By person", bars(shares, notes), wide=True)]
    else:
        margins = {column: counting.lines([column]) for column in by}
        for label, _ in Counter({line["label"]: line["events"] for line in totals}).most_common(_MOST_LABELS):
            sections[label or "Events"] = [
                *(_plot(column, [line for line in own if line["label"] == label]) for column, own in margins.items()),
                *_precision_plot(counting, label),
            ]
    caption = f"The first {_MOST_ROWS:,} rows. A .csv file has them all." if len(lines) > _MOST_ROWS else ""
    if counting.kind != "turns" and len(totals) > _MOST_LABELS:
        caption += f" The plots above show the {_MOST_LABELS} commonest of {len(totals):,} labels."
    body = table(list(lines[0]) if lines else [], [list(line.values()) for line in lines[:_MOST_ROWS]])
    sections["All the counts"] = [
        Panel(f"By {', '.join([*by, 'label'])}", folded("Show the rows", body), caption, wide=True)
    ]
    top = render("summary_opening", "summary.html", statements=statements, warnings=warnings)
    return page(counting.review.results.path.name, "Summary", top, sections)


def _plot(by: str, lines: list[Line]) -> Panel:
    is_value = any("mean" in line for line in lines)
    is_corrected = all(line.get("corrected") is not None for line in lines)
    is_rate = all(line["hours"] for line in lines)
    columns = {}
    for line in lines:
        amounts = [line["mean"] or 0] * 3 if is_value else [line["events"]] * 3
        if is_corrected:
            amounts = [line["corrected"], line["corrected_low"], line["corrected_high"]]
        note = f"{amounts[0]:,.6g}" + (f" in {line['hours']:,.3g} h" if is_rate else "")
        rate, low, high = (amount / (line["hours"] if is_rate and not is_value else 1) for amount in amounts)
        name = str(line[by]) or "unknown"
        columns[name] = Column(name, rate, low, high, note)
    shown = [columns.get(name, Column(name, None)) for name in _names(by, list(columns))][:_MOST_COLUMNS]
    unit = "mean value" if is_value else "events per hour" if is_rate else "events"
    top = max((column.high for column in shown), default=0)
    bottom = min((column.low for column in shown), default=0)
    body = render("columns", "summary.html", columns=shown, top=max(top, 0) or 1, bottom=min(bottom, 0), unit=unit)
    caption = "Corrected by the review, with 95% intervals. " if is_corrected else ""
    caption += "Grey columns were not recorded." if len(shown) > len(columns) else ""
    return Panel(f"By {by}", body, caption)


def _names(by: str, present: list[str]) -> list[str]:
    """With the hours and the dates that were not recorded."""
    dates = sorted(name for name in present if name != "unknown")
    if by == "hour":
        return list(dict.fromkeys([*map(str, range(24)), *present]))
    if by not in ("date", "month") or not dates:
        return present
    first, last = (date.fromisoformat(f"{name}-01"[:10]) for name in (dates[0], dates[-1]))
    days = ((first + timedelta(days)).isoformat()[: len(dates[0])] for days in range((last - first).days + 1))
    filled = list(dict.fromkeys([*days, *present]))
    return filled if len(filled) <= _MOST_COLUMNS else present


def _precision_plot(counting: Counting, label: str) -> list[Panel]:
    points = counting.sample.by_threshold("" if counting.kind == "anomalies" else label)
    if len(points) < 2:
        return []
    band = [(own.threshold, own.low) for own in points] + [(own.threshold, own.high) for own in points[::-1]]
    line = [(own.threshold, own.precision) for own in points]
    body = chart(Axis("threshold"), Axis("precision", percent=True), lines={"": line}, areas={"": band})
    return [Panel("Precision by threshold", body, "From the reviewed sample, with its 95% interval.")]
