"""`identify`: a table with a name for each recording, or with the passages of each enrolled person."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from wavesmith.apps.gallery.people import Gallery
from wavesmith.inference.execution import Plan
from wavesmith.inference.options import NamingOptions
from wavesmith.operations.tables import Table
from wavesmith.options import only
from wavesmith.timed import Annotation


def plan(gallery: Gallery, inputs: Sequence[str | Path], out: Path, options: Mapping[str, Any]) -> Plan:
    point = only(NamingOptions, options)
    table: Table[Any]
    if options.get("segments"):
        table = Table(out, gallery._passages(**point), ["name", "score", "start", "end"], _rows, options, "segments")
    else:
        table = Table(out, gallery._matches(**point), ["name", "score"], lambda m: [[m.name or "", m.score]], options)
    return table.work.plan(inputs, table, options.get("channel"))


def _rows(passages: list[Annotation]) -> list[list[object]]:
    return [[passage.name, passage.score, passage.start, passage.end] for passage in passages]
