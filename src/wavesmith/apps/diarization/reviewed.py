"""A reviewed table of turns as the reference for diarization."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from wavesmith.data.formats.decisions import read_review
from wavesmith.data.formats.results import Row
from wavesmith.data.recording import Recording
from wavesmith.errors import WavesmithError
from wavesmith.timed import Annotation, without


class Reference(NamedTuple):
    recordings: list[Recording]
    turns: dict[str, list[Annotation]]
    """By id, like `regions`."""
    regions: dict[str, list[Annotation]]
    """What is scored."""


def reviewed_reference(table: Path) -> Reference:
    """Only judged turns are scored, less whatever an unjudged turn overlaps. A rejected one is nobody's."""
    review = read_review(table)
    if review.results.kind != "turns":
        raise WavesmithError(f"{table}: holds no turns, so diarization cannot be measured on it.")
    recordings = {}
    turns = defaultdict(list)
    for row in review.confirmed():
        if row.source_path not in recordings:
            recordings[row.source_path] = row.recording(table)._replace(start=0.0, end=None)
        turns[row.source_path].append(replace(_span(row), label=row.label))
    if not turns:
        raise WavesmithError(f"{table}: no turn has the verdict yes yet. Review some turns first.")
    judged: dict[str, list[Annotation]] = defaultdict(list)
    for decision in review.decisions.values():
        if decision.verdict in ("yes", "no"):
            judged[decision.row.source_path] += map(_span, filter(None, (decision.row, decision.original)))
    unknown = defaultdict(list)
    for row in review.unknown():
        unknown[row.source_path].append(_span(row))
    return Reference(
        list(recordings.values()),
        {own.id: turns[source] for source, own in recordings.items()},
        {own.id: without(judged[source], unknown[source]) for source, own in recordings.items()},
    )


def _span(row: Row) -> Annotation:
    return Annotation(row.start or 0.0, row.end or 0.0)
