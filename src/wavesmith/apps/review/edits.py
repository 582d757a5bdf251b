"""What a reviewer can change. Each function returns the decisions to store."""

import math

from wavesmith.apps.review.store import Changes, DecisionStore
from wavesmith.data.formats.decisions import Decision
from wavesmith.data.formats.results import Results, Row
from wavesmith.data.formats.source_paths import recording_at
from wavesmith.data.formats.times import time_or_nan
from wavesmith.data.names import tidy
from wavesmith.errors import WavesmithError

_DECIMALS = 4


def relabelled(results: Results, decision: Decision, label: str) -> Decision:
    """To give a label is to say that it is right."""
    return decision._replace(row=decision.row._replace(label=_checked_label(results, label)), verdict="yes")


def moved(row: Row, start: float, end: float) -> Row:
    if row.start is None:
        raise WavesmithError("The rows of this table are whole recordings, so they have no edges to move.")
    # An edge that was not moved keeps all its decimals.
    start, end = (new if new == old else round(new, _DECIMALS) for new, old in ((start, row.start), (end, row.end)))
    if not 0 <= start < end < math.inf:
        raise WavesmithError("An event must end after it starts.")
    return row._replace(start=start, end=end)


def added(store: DecisionStore, beside: Row, start: float, end: float, label: str) -> Changes:
    """A missed event, in the recording of that row."""
    results = store.review.results
    row = moved(beside, start, end)._replace(label=_checked_label(results, label), score=None, cells={})
    return {store.free_index(): Decision(row, None, "yes")}


def renamed(store: DecisionStore, index: int, name: str, everywhere: bool) -> Changes:
    """Every row with this row's speaker gets the name, which merges two speakers if it is in use.

    Only the row that was heard is confirmed. `diarize` numbers the speakers anew in each recording, so other recordings
    are left alone unless it is asked for.
    """
    review = store.review
    heard = relabelled(review.results, store.decision(index), name)
    speaker = store.decision(index).row.label
    file = recording_at(heard.row.source_path).path
    rows = dict(enumerate(review.results.rows)) | {own: decision.row for own, decision in review.decisions.items()}
    changes = {}
    for own, row in rows.items():
        if row.label == speaker and (everywhere or recording_at(row.source_path).path == file):
            changes[own] = store.decision(own)._replace(row=row._replace(label=heard.row.label))
    return changes | {index: heard}


def _checked_label(results: Results, label: str) -> str:
    label = tidy(label)
    if results.kind == "anomalies":
        raise WavesmithError("The rows of this table have no label. Say yes if the sound is anomalous, or no.")
    if not label.isprintable():
        raise WavesmithError("A label must be printable text.")
    if results.kind == "values":
        if not math.isfinite(value := time_or_nan(label)):
            raise WavesmithError(f"{label!r} is not a number.")
        return f"{value:.15g}"
    if not label and results.kind in ("events", "turns"):
        raise WavesmithError("Type a label.")
    return label
