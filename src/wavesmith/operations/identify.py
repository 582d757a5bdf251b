"""`identify`: a table with a name for each recording, or with the turns of each enrolled person."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from wavesmith.apps.exchange.texts import format_of
from wavesmith.apps.exchange.writing import EDITORS, label_files
from wavesmith.apps.gallery.people import Gallery
from wavesmith.errors import WavesmithError
from wavesmith.inference.execution import Plan, Writer
from wavesmith.inference.options import IdentifyOptions, SegmentOptions
from wavesmith.operations.names import RecordingNames
from wavesmith.operations.tables import Table
from wavesmith.operations.timed_outputs import LabelWriter, MarkTable, marks_of, refuse_verbatim
from wavesmith.options import only

_COLUMNS = ("name", "score", "start", "end")


def plan(gallery: Gallery, inputs: Sequence[str | Path], out: Path, options: Mapping[str, Any]) -> Plan:
    if not options.get("segments"):
        if options.get("format") or format_of(out) in EDITORS:
            raise WavesmithError(f"--out {out}: label files hold times, so they need --segments.")
        matches = gallery._identifying(only(IdentifyOptions, options))
        table = Table(out, matches, ["name", "score"], lambda match: [[match.name or "", match.score]], options)
        return matches.plan(inputs, table, options.get("channel"))
    if options.get("one_voice"):
        raise WavesmithError("--segments looks for several voices, so it cannot go with --one-voice.")
    turns = gallery._segmenting(only(SegmentOptions, options))
    writer: Writer = MarkTable(out, turns, _COLUMNS, marks_of, options, "segments")
    if target := label_files(out, options.get("format"), inputs, _COLUMNS, {}):
        refuse_verbatim(options)
        writer = LabelWriter(target, turns, marks_of, RecordingNames(inputs), "segments")
    return turns.plan(inputs, writer, options.get("channel"))
