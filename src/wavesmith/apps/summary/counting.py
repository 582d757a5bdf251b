"""The rows of a summary, for each kind of table."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from wavesmith.apps.summary.effort import Effort, Group, Span
from wavesmith.data.coverage import Coverage
from wavesmith.data.formats.decisions import Review
from wavesmith.data.formats.results import Row
from wavesmith.data.formats.tables import column_name
from wavesmith.data.formats.times import time_or_nan
from wavesmith.data.formats.verdicts import parse_verdict
from wavesmith.data.recording import LABEL_SEPARATOR
from wavesmith.data.review_sample import sample_of
from wavesmith.errors import WavesmithError
from wavesmith.metrics.corrected_counts import Count, corrected_counts

Line = dict[str, Any]
Cell = tuple[Group, str]
"""A group and a label."""

UNKNOWN = "unknown"
ANOMALOUS = "anomalous"

_VALUE = re.compile(r"value(?:_[0-9]+)?")
_UNNAMED = re.compile(r"speaker[0-9]+")


class Counting:
    def __init__(self, review: Review, coverage: Coverage, effort: Effort) -> None:
        self.review = review
        self._value_columns = [name for name in map(column_name, review.results.header) if _VALUE.fullmatch(name)]
        has_values = self._value_columns and review.results.label_column is None and not review.results.score_column
        self.kind = "values" if has_values else review.results.kind
        self.coverage = coverage
        self.effort = effort
        self.sample = sample_of(review)
        self.thresholds: dict[str, float] = {}
        """The least score that is counted, by the label as the table has it."""
        self._has_times = review.results.has_times
        self.earlier = [Row._make([*own, "", None, {}]) for own in coverage.facts.get("confirmed", [])]
        """The hits that were confirmed in earlier rounds of a search."""

    def lines(self, by: Sequence[str]) -> list[Line]:
        """Every group that was recorded has a line for every label, so that a zero is told from a gap."""
        if self.kind == "turns":
            cells = self._talk(by)
        elif self.kind == "values":
            cells = self._values(by)
        else:
            cells = self._events(by)
        seconds = self.effort.seconds(by) if self.effort.is_known else {}
        groups = {*seconds, *(group for group, _ in cells)}
        if self.kind in ("turns", "names"):  # Most people are absent from most groups.
            wanted = [*cells, *((group, "") for group in groups - {group for group, _ in cells})]
        else:
            labels = {label for _, label in cells} or {ANOMALOUS if self.kind == "anomalies" else ""}
            wanted = [(group, label) for group in groups for label in labels]
        lines = []
        for group, label in sorted(wanted, key=lambda cell: (_in_order(cell[0]), cell[1])):
            own = self._blank() | cells.get((group, label), {})
            hours = seconds.get(group, 0) / 3600 if self.effort.is_known else None
            line = {**dict(zip(by, group, strict=True)), "label": label, "events": own.pop("events"), "hours": hours}
            if self.kind not in ("turns", "values"):
                line["events_per_hour"] = line["events"] / hours if hours else None
            lines.append(line | own)
        return lines

    def labels_of(self, row: Row) -> list[str]:
        """Those under which a row is counted. There are none if it says that nothing was found."""
        if self._has_times and row.start is None:
            return []
        if self.kind == "anomalies":
            return [ANOMALOUS] if parse_verdict(row.cells[ANOMALOUS], f"{self.coverage.table}") == "yes" else []
        if self.kind in ("turns", "names"):
            return [row.label or UNKNOWN]
        if self.kind == "hits":
            return [row.label]
        return list(filter(None, map(str.strip, row.label.split(LABEL_SEPARATOR))))

    def is_counted(self, row: Row) -> bool:
        return row.score is None or row.score >= self.thresholds.get(row.label, -np.inf)

    def _blank(self) -> Line:
        if self.kind == "turns":
            return {"events": 0, "seconds": 0.0, "share": None}
        if self.kind == "values":
            return {"events": 0, **dict.fromkeys(("mean", "sd", "min", "max"))}
        if self.review.decisions or self.earlier:
            return dict.fromkeys(("events", "confirmed", "rejected", "corrected", "corrected_low", "corrected_high"), 0)
        return {"events": 0}

    def group_of(self, by: Sequence[str], row: Row) -> Group:
        recording = self.coverage.locate(row)
        return self.effort.group_at(by, recording.path, recording.start if row.start is None else row.start)

    def _events(self, by: Sequence[str]) -> dict[Cell, Line]:
        rows = self.review.results.rows
        cells: dict[Cell, Line] = defaultdict(self._blank)
        numbers: dict[tuple[Group, str, tuple[str, ...]], int] = {}
        members = np.full(len(rows), -1)
        for index, row in enumerate(rows):
            if (labels := self.labels_of(row)) and self.is_counted(row):
                members[index] = numbers.setdefault((self.group_of(by, row), row.label, tuple(labels)), len(numbers))
        totals, right, wrong = (
            Counter(members[own].tolist()) for own in (members >= 0, self.sample.is_yes, self.sample.is_no)
        )
        is_reviewed = "corrected" in self._blank()
        corrected: dict[int, Count] = {}
        for label in {label for _, label, _ in numbers} if is_reviewed else ():
            corrected |= corrected_counts(self.sample, members, label)
        for (group, _, names), number in numbers.items():
            for name in names:
                cells[group, name]["events"] += totals[number]
                if is_reviewed:
                    _add(cells[group, name], right[number], wrong[number], corrected.get(number))
        for row, names in self._found_by_ear():
            for name in names:
                _add(cells[self.group_of(by, row), name], 1, 0, (1, 1, 1))
        return cells

    def _found_by_ear(self) -> Iterator[tuple[Row, tuple[str, ...]]]:
        """Confirmed events that the table does not have under that label."""
        # The review page carries earlier decisions over, where they may since have been changed.
        settled = {own.row[1:4] for own in self.review.decisions.values() if own.verdict != "yes" or not own.original}
        yield from ((row, ("",)) for row in self.earlier if row[1:4] not in settled)
        files = self.effort.names
        for index, own in self.review.decisions.items():
            if own.verdict != "yes" or self.coverage.locate(own.row).path not in files:
                continue
            is_in_table = index < len(self.review.results.rows)
            if self.kind == "anomalies":
                yield own.row, () if self.labels_of(own.row) or not is_in_table else (ANOMALOUS,)
            elif own.original is None or (is_in_table and own.is_relabelled):
                yield own.row, tuple(self.labels_of(own.row))

    def _corrected_rows(self) -> list[Row]:
        rows = [row for row in self.review.corrected() if self.is_counted(row)]
        return [row for row in rows if self.coverage.locate(row).path in self.effort.names]

    def _talk(self, by: Sequence[str]) -> dict[Cell, Line]:
        spans: dict[tuple[str, str], list[Span]] = defaultdict(list)
        for row in self._corrected_rows():
            if row.start is not None and row.end is not None:
                spans[self.coverage.locate(row).path, row.label or UNKNOWN].append((row.start, row.end))
        # `diarize` numbers the speakers of each recording from 1, so their labels must be kept apart.
        are_apart = len({path for path, _ in spans}) > 1 and "recording" not in by
        are_apart &= not self.coverage.facts.get("labels_span_recordings")
        cells: dict[Cell, Line] = defaultdict(self._blank)
        totals: dict[Group, float] = defaultdict(float)
        for (path, label), own in spans.items():
            name = f"{label} in {self.effort.names[path]}" if are_apart and _UNNAMED.fullmatch(label) else label
            for start, _ in own:
                cells[self.effort.group_at(by, path, start), name]["events"] += 1
            for group, seconds in self.effort.shared_out(by, path, own):
                cells[group, name]["seconds"] += seconds
                totals[group] += seconds
        for (group, _), line in cells.items():
            line["share"] = line["seconds"] / totals[group] if totals[group] else None
        return cells

    def _values(self, by: Sequence[str]) -> dict[Cell, Line]:
        values = defaultdict(list)
        for row in self._corrected_rows():
            for name in self._value_columns:
                text = row.label if name == "value" else row.cells[name]
                if not text:
                    continue
                if not np.isfinite(value := time_or_nan(text)):
                    raise WavesmithError(f"{self.coverage.table}, {row.path}: its {name} {text!r} is not a number.")
                values[self.group_of(by, row), name].append(value)
        return {cell: _spread(own) for cell, own in values.items()}


def _add(line: Line, confirmed: int, rejected: int, corrected: Sequence[float] | None) -> None:
    line["confirmed"] += confirmed
    line["rejected"] += rejected
    for place, name in enumerate(("corrected", "corrected_low", "corrected_high")):
        line[name] = None if corrected is None or line[name] is None else round(line[name] + corrected[place], 1)


def _spread(values: list[float]) -> Line:
    deviation = float(np.std(values, ddof=1)) if len(values) > 1 else None
    return {
        "events": len(values),
        "mean": float(np.mean(values)),
        "sd": deviation,
        "min": min(values),
        "max": max(values),
    }


def _in_order(group: Group) -> list[str]:
    return [f"{value:02d}" if isinstance(value, int) else value for value in group]
