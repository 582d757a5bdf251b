"""`search`: rank an index by examples, and write the hits."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from wavesmith.apps.index.examples import Example, read_examples
from wavesmith.apps.index.snapshot import read_index
from wavesmith.apps.search.options import SearchOptions, VoiceSearchOptions
from wavesmith.apps.search.ranking import DEFAULT_TOP, default_per_file, search_sounds
from wavesmith.console import note, warn
from wavesmith.data.corpus import describe_problems
from wavesmith.data.formats.heard import write_heard
from wavesmith.data.in_memory import Data, as_source
from wavesmith.data.recording import Problem
from wavesmith.errors import WavesmithError
from wavesmith.files import write_rows
from wavesmith.inference.work import Findings
from wavesmith.notices import Notice
from wavesmith.options import as_flag, check_options, only
from wavesmith.outputs import Guard
from wavesmith.text import amount_of
from wavesmith.workflows.indexes import open_index_model
from wavesmith.workflows.recurring import search_voices


class Hit(NamedTuple):
    """A row of the table that `search` writes."""

    path: str
    """The recording's id."""
    start: float
    """Seconds from the start of the whole file."""
    end: float
    score: float
    source_path: str


class Hits(list[Hit]):
    """The best first."""

    problems: list[Problem]
    """The examples that were left out, each with its `id`, `kind` and `cause`."""
    warnings: list[Notice]

    def __init__(self, hits: Iterable[Hit], findings: Findings) -> None:
        super().__init__(hits)
        self.problems = findings.problems
        self.warnings = list(dict.fromkeys(findings.notices))


def search(
    path: str | Path, wanted: Sequence[Data], unwanted: Sequence[Data], out: Path | None, options: Mapping[str, Any]
) -> Hits:
    check_options(SearchOptions, options)
    sources = list(map(as_source, wanted))
    counter_sources = list(map(as_source, unwanted))
    guard = Guard([*sources, *counter_sources], bool(options.get("overwrite")))
    if out:
        if out.suffix.lower() != ".csv":
            raise WavesmithError(f"--out {out}: must end in .csv.")
        guard.claim(out)
    findings = Findings()
    with read_index(path) as index:
        if not index.shards:
            raise WavesmithError(f"{path}: holds no recordings yet.")
        model = open_index_model(path, options.get("device") or "auto")
        top = options.get("top")
        per_file = options.get("per_file")
        if index.description.holds == "voices":
            found = search_voices(index, model, sources, counter_sources, options, findings)
        elif for_voices := only(VoiceSearchOptions, options):
            raise WavesmithError(f"{as_flag(min(for_voices))} applies only to an index of voices.")
        else:
            examples = read_examples(index, sources, counter_sources, findings)
            top = top or DEFAULT_TOP
            found = search_sounds(index, model, examples, top, per_file, findings)
            per_file = per_file or default_per_file(index, top)
        heard = [entry.heard for entry in index.entries()] if out else []
        tables = [source for source in sources if Path(source).suffix.lower() in (".csv", ".tsv", ".xlsx")]
        confirmed = _confirmed(read_examples(index, tables, [], Findings())) if out else []
    rows = (
        Hit(
            hit.recording,
            round(hit.start, 6),
            round(hit.end, 6),
            round(hit.score or 0, 4),
            entry.source_of(hit.channel),
        )
        for entry, hit in found
    )
    hits = Hits(rows, findings)
    warn(*hits.warnings)
    if hits.problems:
        warn(describe_problems(hits.problems))
    if out:
        with guard.writing(out) as file:
            write_rows(file, Hit._fields, hits, bool(options.get("verbatim")))
            write_heard(out, heard, top=top, per_file=per_file, confirmed=confirmed)
        note(f"Wrote {amount_of(len(hits), 'hits')} to {out}")
    return hits


def _confirmed(examples: Iterable[Example]) -> list[tuple[str, str, float, float]]:
    """A search does not offer the reviewed rows of earlier rounds again, so `summarise` must be told of them."""
    return [
        (entry.recording.id, entry.source_path, example.recording.start, example.recording.end or entry.end)
        for example in examples
        if example.is_judged and example.verdict == "yes"
        for entry in example.entries[:1]
    ]
