"""The EXAMPLE... of a search: clips, times in recordings, and reviewed tables."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from wavesmith.apps.index.records import Entry
from wavesmith.apps.index.snapshot import Snapshot
from wavesmith.audio.decode import AudioFile
from wavesmith.data.formats.decisions import ADDED, ORIGINAL_LABEL
from wavesmith.data.formats.source_paths import SOURCE_PATH
from wavesmith.data.formats.verdicts import VERDICT, Verdict, parse_verdict
from wavesmith.data.names import name_key
from wavesmith.data.recording import ReadOptions, Recording
from wavesmith.data.sources import list_recordings
from wavesmith.errors import WavesmithError, some_of
from wavesmith.inference.work import Findings
from wavesmith.notices import Notice, as_notice


class Example(NamedTuple):
    recording: Recording
    """Its times are seconds."""
    verdict: Verdict
    is_judged: bool
    """Whether it is a reviewed row or a counter-example. A search does not offer those again."""
    entries: list[Entry]
    """The recordings of the index that it overlaps. There are none if its file has changed since."""


def read_examples(
    index: Snapshot, sources: Sequence[str | Path], counter_sources: Sequence[str | Path], findings: Findings
) -> list[Example]:
    """Of two verdicts on one stretch, the later holds. No audio is read."""
    examples: dict[object, Example] = {}
    for is_counter, own in ((False, sources), (True, counter_sources)):
        for source in own:
            for recording, verdict, is_judged in _listed(source, is_counter, findings):
                place = (recording.track, recording.start, recording.end)
                if is_judged or place not in examples:
                    examples[place] = Example(recording, verdict, is_judged, _entries(index, recording))
    return list(examples.values())


def _listed(source: str | Path, is_counter: bool, findings: Findings) -> Iterator[tuple[Recording, Verdict, bool]]:
    listing = list_recordings(source, ReadOptions(plain_folders=True, keep_cells=True))
    findings.problems += listing.problems
    findings.notices += [as_notice(warning, "listing") for warning in listing.warnings]
    labels = set()
    is_any_judged = False
    others = _other_sounds(listing.recordings, source)
    for recording in listing.recordings:
        cells = dict(recording.cells)
        is_reviewed = VERDICT in cells
        if is_reviewed and is_counter:
            raise WavesmithError(f"--not {source}: is a reviewed table, which gives both kinds. Give it as an EXAMPLE.")
        verdict: Verdict | None = "no" if is_counter else "yes"
        if is_reviewed:
            verdict = parse_verdict(cells[VERDICT], f"{source}, {recording.id}")
            verdict = "no" if verdict == "yes" and recording.label in others else verdict
        if verdict:
            is_any_judged = True
            labels |= {recording.label} if verdict == "yes" and "label" in " ".join(cells) else set()
            yield _in_seconds(recording), verdict, is_reviewed or is_counter
    if listing.recordings and not is_any_judged:
        findings.notices.append(Notice("verdicts", f"{source}: no row has a {VERDICT} yet, so it was not used."))
    if len(labels - {""}) > 1 and Path(source).suffix != ".txt":
        text = f"{source}: its examples have several labels ({some_of(sorted(labels - {''}))}), and count as one sound."
        findings.notices.append(Notice("labels", text))


def _other_sounds(recordings: Sequence[Recording], source: str | Path) -> set[str]:
    """The labels that a review gave only to rows which had turned out to be something else."""
    confirmed: set[str] = set()
    given: set[str] = set()
    for recording in recordings:
        cells = dict(recording.cells)
        if ORIGINAL_LABEL in cells and parse_verdict(cells.get(VERDICT, ""), f"{source}, {recording.id}") == "yes":
            is_kept = cells.get(ADDED) or name_key(cells[ORIGINAL_LABEL]) == name_key(recording.label)
            (confirmed if is_kept else given).add(recording.label)
    return given - confirmed if confirmed else set()


def _in_seconds(recording: Recording) -> Recording:
    if not recording.in_samples:
        return recording
    rate = max(AudioFile(Path(recording.path)).header().rate, 1)
    return recording._replace(
        start=recording.start / rate, end=recording.end and recording.end / rate, in_samples=False
    )


def _entries(index: Snapshot, example: Recording) -> list[Entry]:
    cells = dict(example.cells)
    entries = index.entries_of(example.path)
    if not entries and SOURCE_PATH in cells and not Path(example.path).exists():  # The archive has moved since.
        named = index.entries_named(cells.get("path", ""))
        entries = named if len(named) == 1 else []
    return [
        entry
        for entry in entries
        if entry.recording.channel == example.channel
        and example.start < entry.end
        and entry.start < (example.end or entry.end)
        and not index.has_changed(entry)
    ]
