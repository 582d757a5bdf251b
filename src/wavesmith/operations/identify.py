"""`identify`: a table with a name for each recording, or with the turns of each enrolled person."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from wavesmith.apps.gallery.people import Gallery
from wavesmith.errors import WavesmithError
from wavesmith.inference.execution import Plan
from wavesmith.inference.options import IdentifyOptions, SegmentOptions
from wavesmith.operations.tables import Table
from wavesmith.options import only
from wavesmith.timed import Annotation


def plan(gallery: Gallery, inputs: Sequence[str | Path], out: Path, options: Mapping[str, Any]) -> Plan:
    table: Table[Any]
    if not options.get("segments"):
        matches = gallery._identifying(only(IdentifyOptions, options))
        table = Table(out, matches, ["name", "score"], lambda match: [[match.name or "", match.score]], options)
    elif options.get("one_voice"):
        raise WavesmithError("--segments looks for several voices, so it cannot go with --one-voice.")
    else:
        turns = gallery._segmenting(only(SegmentOptions, options))
        table = Table(out, turns, ["name", "score", "start", "end"], _rows, options, "segments")
    return table.work.plan(inputs, table, options.get("channel"))


def _rows(turns: list[Annotation]) -> list[list[object]]:
    return [[turn.name, turn.score, turn.start, turn.end] for turn in turns]
