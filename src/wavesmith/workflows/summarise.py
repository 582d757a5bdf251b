"""`summarise`: a table's rows counted by place and time, beside the hours that were recorded."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from wavesmith.apps.summary.caveats import LabelPrecision, doubts, full_files, is_cut, precisions, set_thresholds
from wavesmith.apps.summary.counting import Counting, Line
from wavesmith.apps.summary.effort import Effort
from wavesmith.apps.summary.options import GROUPINGS, SummariseOptions
from wavesmith.console import note, warn
from wavesmith.data.coverage import coverage_of
from wavesmith.data.formats.decisions import decisions_path
from wavesmith.data.result_tables import read_any_results
from wavesmith.errors import WavesmithError
from wavesmith.files import write_rows
from wavesmith.notices import Notice
from wavesmith.options import check_options
from wavesmith.outputs import Guard
from wavesmith.text import amount_of, share_with_interval

_UNITS = {"hits": "hits", "events": "events", "turns": "turns", "anomalies": "anomalous recordings"}
_PRECISION_COLUMNS = {"precision": "precision", "precision_low": "low", "precision_high": "high"}
_MOST_STATED = 12


class Counts(list[dict[str, Any]]):
    """The rows of a summary, as dictionaries."""

    precision: list[LabelPrecision]
    """Of each label that has a reviewed sample."""
    statements: list[tuple[str, str]]
    """What was counted, the time zone and the precision, each as a name and a phrase."""
    warnings: list[Notice]


def summarise(table: Path, out: Path | None, options: SummariseOptions) -> Counts:
    check_options(SummariseOptions, options)
    by = _groupings(options.get("by"))
    is_page = out is not None and out.suffix.lower() == ".html"
    if out and not is_page and out.suffix.lower() != ".csv":
        raise WavesmithError(f"--out {out}: must end in .csv or .html.")
    if options.get("verbatim") and (is_page or not out):
        raise WavesmithError("--verbatim applies only to a CSV file.")
    review = read_any_results(table, options.get("recordings"))
    inputs = [table, review.results.path, decisions_path(table), options.get("recordings")]
    guard = Guard(inputs, bool(options.get("overwrite")))
    if out:
        guard.claim(out)
    coverage = coverage_of(review.results, options.get("recordings"))
    counting = Counting(review, coverage, Effort(coverage, by, options))
    left_out = set_thresholds(counting, options.get("threshold"), options.get("precision"))
    counts = Counts(map(_rounded, counting.lines(by)))
    counts.precision = precisions(counting)
    counts.warnings = [*coverage.warnings, *counting.effort.warnings, *left_out, *doubts(counting)]
    counts.statements = _statements(counting, counts.precision)
    _add_basis(counts, counting, by)
    warn(*counts.warnings)
    if out and is_page:
        from wavesmith.apps.summary.page import summary_page

        guard.write(out, summary_page(counting, by, counts, counts.statements, counts.warnings))
    elif out:
        with guard.writing(out) as file:
            header = list(counts[0]) if counts else [*by, "label", "events", "hours"]
            write_rows(file, header, (line.values() for line in counts), bool(options.get("verbatim")))
    if out:
        note(f"Wrote {amount_of(len(counts), 'rows')} to {out}")
    return counts


def _groupings(by: str | Sequence[str] | None) -> list[str]:
    """The label is always a column, so it may be named or not."""
    if by is None:
        return ["folder"]
    text = by if isinstance(by, str) else ",".join(by)
    names = [name for name in text.lower().replace(",", " ").split() if name != "label"]
    if unknown := [name for name in names if name not in GROUPINGS]:
        raise WavesmithError(f"--by {unknown[0]}: choose from {', '.join(GROUPINGS)} and label.")
    return list(dict.fromkeys(names))


def _rounded(line: Line) -> Line:
    return {name: round(value, 6) if isinstance(value, float) else value for name, value in line.items()}


def _add_basis(counts: Counts, counting: Counting, by: Sequence[str]) -> None:
    """A CSV file travels without its warnings, so each row says what its count rests on."""
    known = {"anomalous" if counting.kind == "anomalies" else own["label"]: own for own in counts.precision}
    paths = set(full_files(counting))
    rows = [row for row in counting.review.results.rows if counting.coverage.locate(row).path in paths]
    full = {counting.group_of(by, row) for row in rows}
    cut = is_cut(counting)
    for line in counts:
        if counting.thresholds:
            threshold = counting.thresholds.get("" if counting.kind == "anomalies" else line["label"], math.inf)
            line["threshold"] = threshold if math.isfinite(threshold) else None
        if known:
            own: Any = known.get(line["label"])
            line |= {column: own and round(own[name], 3) for column, name in _PRECISION_COLUMNS.items()}
        if cut or full:
            limits = {"top": cut, "per-file": tuple(line[name] for name in by) in full}
            line["cut_by"] = ", ".join(name for name, is_reached in limits.items() if is_reached)


def _statements(counting: Counting, known: list[LabelPrecision]) -> list[tuple[str, str]]:
    totals = counting.lines([])
    effort = counting.effort
    total = amount_of(sum(line["events"] for line in totals), _UNITS.get(counting.kind, "rows"))
    text = f"{total} in {amount_of(len(effort.names), 'recordings')}"
    statements = [("Counted", text + (f", of {totals[0]['hours']:,.3g} hours" if totals and effort.is_known else ""))]
    if effort.clock:
        statements.append(("Times", effort.clock.zone_name))
    for own in known[:_MOST_STATED]:
        basis = f"{own['sampled']:,} sampled ({own['unsure']:,} unsure) of the {own['rows']:,}"
        scores = f" that score {own['threshold']:g} or more" if counting.review.results.score_column else ""
        name = f"Precision of {own['label']}" if own["label"] else "Precision"
        statements.append(
            (name, f"{share_with_interval(own['precision'], (own['low'], own['high']))}; {basis}{scores}")
        )
    return statements
