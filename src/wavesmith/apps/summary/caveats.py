"""What a count rests on: the thresholds, the precision at them, and the reasons to doubt it."""

from collections import Counter
from collections.abc import Iterator
from typing import TypedDict, cast

import numpy as np

from wavesmith.apps.summary.counting import Counting
from wavesmith.errors import WavesmithError, some_of
from wavesmith.notices import Notice
from wavesmith.text import amount_of

_LAST_SAMPLED = 10


class LabelPrecision(TypedDict):
    label: str
    threshold: float
    """The lowest score that was counted."""
    rows: int
    """The table's rows at or above it."""
    sampled: int
    """How many of them are in the reviewed sample."""
    unsure: int
    """How many of those were marked unsure, or skipped."""
    precision: float
    """The share of the rows that are right."""
    low: float
    """The low end of its 95% interval, which takes unsure rows as wrong."""
    high: float
    """The high end, which takes them as right."""


def set_thresholds(counting: Counting, threshold: float | None, precision: float | None) -> list[Notice]:
    if threshold is None and precision is None:
        return []
    table = counting.review.results
    if threshold is not None and precision is not None:
        raise WavesmithError("--precision chooses the threshold, so it cannot go with --threshold.")
    if not table.score_column:
        raise WavesmithError(f"{table.path}: has no scores, which --threshold and --precision need.")
    labels = _counted_labels(counting)
    if precision is None:
        counting.thresholds = dict.fromkeys(labels, threshold or 0)
        return []
    if not counting.sample.size:
        raise WavesmithError(f"--precision needs a reviewed sample. Draw one in `wavesmith review {table.path}`.")
    chosen = {label: counting.sample.threshold_for(precision, label) for label in labels}
    counting.thresholds = {label: own.threshold if own else np.inf for label, own in chosen.items()}
    missed = [label for label, own in chosen.items() if own is None]
    remedy = "Review a larger sample, or ask for less."
    if len(missed) == len(labels):
        best = max((own.low for label in labels for own in counting.sample.by_threshold(label)), default=0)
        raise WavesmithError(
            f"--precision {precision:g}: the sample shows at most {best:.2f} at any threshold. {remedy}"
        )
    text = f"{some_of(missed)}: left out, as the sample shows no threshold with a precision of {precision:g}. {remedy}"
    return [Notice("precision", text)] if missed else []


def precisions(counting: Counting) -> list[LabelPrecision]:
    """Of the rows that are counted, for each label of which that is known."""
    if not counting.review.decisions:
        return []
    lowest: dict[str, float] = {}
    for row in counting.review.results.rows if counting.kind != "values" else ():
        if counting.labels_of(row) and counting.is_counted(row):
            lowest[row.label] = min(lowest.get(row.label, np.inf), row.score or 0)
    found = {label: counting.sample.precision(score, label) for label, score in sorted(lowest.items())}
    return [
        cast(LabelPrecision, {"label": label, **own._asdict()})
        for label, own in found.items()
        if own.precision is not None
    ]


def is_cut(counting: Counting) -> bool:
    """Whether --top ended the table above the threshold at which it is counted."""
    rows = counting.review.results.rows
    top = counting.coverage.facts.get("top", len(rows) if counting.kind == "hits" else None)
    return bool(rows and top and len(rows) >= top and all(map(counting.is_counted, rows)))


def full_files(counting: Counting) -> list[str]:
    """Those that may have more hits to count than --per-file let through."""
    facts = counting.coverage.facts
    limit = facts.get("per_file")
    if not limit or limit >= (facts.get("top") or np.inf):
        return []
    rows = filter(counting.is_counted, counting.review.results.rows)
    counts = Counter(counting.coverage.locate(row).path for row in rows)
    return [path for path, count in counts.items() if count >= limit]


def doubts(counting: Counting) -> Iterator[Notice]:
    table = counting.review.results
    coverage = counting.coverage
    if not coverage.is_whole:
        yield Notice(
            "hours",
            f"{table.path}: has no record of the recordings in which nothing was found, so the hours are blank. "
            "Give the folder that was analysed as --recordings.",
        )
    if is_cut(counting):
        yield Notice("cut", _cut_text(counting))
    if full := [counting.effort.names[path] for path in full_files(counting)]:
        text = f"reached the limit of {amount_of(coverage.facts['per_file'], 'hits')} a file, so the counts are too low"
        yield Notice("cut", f"{some_of(full, 3)}: {text}. Search again with a larger --per-file.")
    if counting.earlier:
        text = f"{amount_of(len(counting.earlier), 'hits')} of earlier rounds count as confirmed, and not in `events`."
        yield Notice("rounds", text)
    if counting.review.decisions and counting.kind not in ("turns", "values"):
        known = {own["label"] for own in precisions(counting)}
        unknown = [label for label in _counted_labels(counting) if label not in known]
        if unknown := [label or "the rows" for label in unknown if counting.thresholds.get(label) != np.inf]:
            yield Notice(
                "sample",
                f"No random sample of {some_of(unknown)} has been reviewed, so their precision is unknown. Rows from "
                f"the top of the list are no such sample. Draw one in `wavesmith review {table.path}`.",
            )


def _counted_labels(counting: Counting) -> list[str]:
    return sorted({row.label for row in counting.review.results.rows if counting.labels_of(row)})


def _cut_text(counting: Counting) -> str:
    sample = counting.sample
    text = (
        f"{counting.review.results.path}: holds only the best {amount_of(len(sample.scores), 'hits')}, down to a score "
        f"of {sample.scores.min():g}, so these are not full counts."
    )
    sampled = np.flatnonzero((sample.chances > 0) & (sample.is_yes | sample.is_no))
    last = sampled[np.argsort(sample.scores[sampled])][:_LAST_SAMPLED]
    right = sample.is_yes[last].sum()
    if len(last) == _LAST_SAMPLED and not right:
        return f"{text} The {len(last)} sampled hits with the lowest scores were all wrong, so more would add little."
    if len(last):
        text += f" Of the {len(last)} sampled hits with the lowest scores, {right} turned out right."
    return f"{text} Search with a larger --top, until the last hits are wrong."
