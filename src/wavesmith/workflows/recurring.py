"""`voices`, which links an index's speakers into people and keeps the user's changes, and `search` for a voice."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, cast

from wavesmith.apps.exchange.sheets import Mark, Sheet
from wavesmith.apps.exchange.writing import label_files, named_sheets
from wavesmith.apps.gallery.naming import Namer
from wavesmith.apps.gallery.people import Gallery
from wavesmith.apps.index.editor import editing
from wavesmith.apps.index.examples import read_examples
from wavesmith.apps.index.records import Entry
from wavesmith.apps.index.snapshot import Snapshot, read_index
from wavesmith.apps.recurring import files
from wavesmith.apps.recurring.appearances import Appearances, require_voices
from wavesmith.apps.recurring.finding import VoiceSearch
from wavesmith.apps.recurring.indexing import erase_removed
from wavesmith.apps.recurring.options import Changes, VoicesOptions
from wavesmith.apps.recurring.results import (
    Person,
    RecurringVoices,
    SpeakerTurn,
    names_of,
    people_of,
    rows_of,
    turns_of,
)
from wavesmith.apps.recurring.roster import Roster, label_of
from wavesmith.apps.recurring.tables import carry_over, create_tables, has_unlinked, people_locked
from wavesmith.console import note, warn
from wavesmith.data.formats.heard import write_heard
from wavesmith.data.names import name_key
from wavesmith.errors import WavesmithError, some_of
from wavesmith.inference.loaded_model import LoadedModel
from wavesmith.inference.options import NamingOptions
from wavesmith.inference.work import Findings
from wavesmith.operations.timed_outputs import marks_of, sheets_of
from wavesmith.options import check_options, only
from wavesmith.outputs import Guard
from wavesmith.tasks.speaker.model import SpeakerModel
from wavesmith.text import amount_of
from wavesmith.timed import Annotation
from wavesmith.workflows.galleries import open_gallery
from wavesmith.workflows.indexes import open_index_model

_COLUMNS = ("start", "end", "speaker")
_FACTS = {"labels_span_recordings": True}


def voices(
    path: Path, out: Path | None, changes: Changes, options: VoicesOptions, keep_turns: bool = True
) -> RecurringVoices:
    check_options(VoicesOptions, options)
    people_file = Path(options["people"] or "") if options.get("people") else None
    clips = Path(options["clips"] or "") if options.get("clips") else None
    verbatim = bool(options.get("verbatim"))
    guard = Guard([path], bool(options.get("overwrite")))
    target = out and label_files(out, options.get("format"), [path], _COLUMNS, _FACTS, tables=(".csv", ".rttm"))
    if options.get("format") and not out:
        raise WavesmithError("--format needs a folder as --out.")
    _claim(guard, None if target else out, people_file, clips, verbatim)
    if target:
        with read_index(require_voices(path).path) as snapshot:
            target.claim(named_sheets(_sheets(snapshot, [])), guard)
    is_rttm = out is not None and out.suffix.lower() == ".rttm"
    namer = _namer(path, options)
    with _roster(path, changes, namer) as roster:
        names = names_of(roster, namer)
        people = people_of(roster, names)
        warnings = list(namer.notices) if namer else []
        if target:
            warnings += target.write(_sheets(roster.appearances.snapshot, turns_of(roster, names)), guard)[1]
        elif out and is_rttm:
            recordings = files.rttm_names(roster.appearances.entries, names.values())
            files.write_rttm(out, turns_of(roster, names), recordings, guard)
        elif out:
            files.write_table(out, SpeakerTurn._fields, rows_of(turns_of(roster, names)), guard, verbatim)
            write_heard(out, (entry.heard for entry in roster.appearances.snapshot.entries()), **_FACTS)
        turns = list(rows_of(turns_of(roster, names))) if keep_turns else []
    if people_file:
        files.write_table(people_file, Person._fields, people, guard, verbatim)
    if clips:
        warnings += files.write_clips(clips, people, guard)
    warn(*warnings)
    if out:
        note(f"Wrote the turns of {amount_of(len(people), 'speakers')} to {out}")
    return RecurringVoices(people, turns, warnings)


def search_voices(
    index: Snapshot,
    model: LoadedModel,
    wanted: Sequence[str | Path],
    unwanted: Sequence[str | Path],
    options: Mapping[str, Any],
    findings: Findings,
) -> list[tuple[Entry, Annotation]]:
    """An example that is no file or folder is a name."""
    search = VoiceSearch(Appearances.of(index), cast(SpeakerModel, model), findings)
    gallery = _gallery_for(model, options["gallery"]) if options.get("gallery") else None
    names = [str(source) for source in (*wanted, *unwanted) if not os.path.lexists(source)]
    if gallery and not names:
        raise WavesmithError("--gallery lets an EXAMPLE be a name, and each of these is a file or a folder.")
    for name in names:
        search.add_name(name, gallery, is_wanted=name in map(str, wanted))
    sources, counter_sources = ([one for one in own if str(one) not in names] for own in (wanted, unwanted))
    search.add_examples(read_examples(index, sources, counter_sources, findings), bool(options.get("one_voice")))
    hits = search.hits(options.get("false_accept"), options.get("threshold"), options.get("per_file"))
    return list(islice(hits, options.get("top")))


def _sheets(index: Snapshot, turns: Iterable[tuple[Entry, list[Annotation]]]) -> list[Sheet]:
    """Also of the files in which nobody speaks."""
    marks: dict[str, list[Mark]] = defaultdict(list)
    for entry, own in turns:
        marks[entry.recording.path] += marks_of(own)
    return sheets_of([entry.heard for entry in index.entries()], marks)


def _gallery_for(model: LoadedModel, gallery: Gallery | str | Path) -> Gallery:
    """It is refused unless its vectors can be compared with the index's."""
    opened = gallery if isinstance(gallery, Gallery) else open_gallery(gallery, "cpu")
    opened.use_model(cast(SpeakerModel, model))
    return opened


def _claim(guard: Guard, out: Path | None, people: Path | None, clips: Path | None, verbatim: bool) -> None:
    if people and people.suffix.lower() != ".csv":
        raise WavesmithError(f"--people {people}: must end in .csv.")
    if out and people and out.resolve() == people.resolve():
        raise WavesmithError(f"{out}: cannot be both --out and --people.")
    if clips and clips.exists() and not clips.is_dir():
        raise WavesmithError(f"--clips {clips}: is not a folder.")
    if verbatim and not (people or (out and out.suffix.lower() == ".csv")):
        raise WavesmithError("--verbatim applies only to a CSV file.")
    for file in filter(None, (out, people)):
        guard.claim(file)


def _namer(path: Path, options: VoicesOptions) -> Namer | None:
    point = only(NamingOptions, options)
    if options.get("gallery") is None:
        if point:
            raise WavesmithError("--false-accept and --threshold say when to give a name, and need --gallery.")
        return None
    require_voices(path)
    return _gallery_for(open_index_model(path, "cpu"), options["gallery"])._namer(**point)


@contextmanager
def _roster(path: Path, changes: Changes, namer: Namer | None) -> Iterator[Roster]:
    """With nothing to link or to change, nothing is written, so the index may be read-only."""
    folder = require_voices(path)
    if not changes:
        with read_index(path) as snapshot:
            create_tables(snapshot.table)
            if not has_unlinked(snapshot.table):
                yield Roster(Appearances.of(snapshot))
                return
    with ExitStack() as stack:
        editor = stack.enter_context(editing(path)) if changes.remove else None
        stack.enter_context(people_locked(folder))
        with folder.connected() as table, table:
            table.execute("BEGIN IMMEDIATE")
            create_tables(table)
            carry_over(table)
        try:
            roster = Roster(Appearances.of(stack.enter_context(read_index(path))))
            roster.link_new()
            messages = _change(roster, changes, namer)
            with folder.connected() as table, table:
                table.execute("BEGIN IMMEDIATE")
                roster.save(table)
        finally:
            if editor:  # This also finishes a removal that was cut short.
                erase_removed(editor)
        for message in messages:
            note(message)
        yield Roster(Appearances.of(stack.enter_context(read_index(path)))) if editor else roster


def _change(roster: Roster, changes: Changes, namer: Namer | None) -> list[str]:
    """Returns what to tell the user once it is stored."""
    messages = [f"Split {label_of(roster.split(who, places))} from {who}." for who, places in changes.split]
    for who, into in changes.merge:
        roster.merge(who, into)
    for who, name in changes.name:
        roster.name(who, name)
    if changes.remove:
        names = names_of(roster, namer)
        labels = []
        for who in changes.remove:
            named = [label_of(person) for person, name in names.items() if name_key(name) == name_key(str(who))]
            labels += named or [who]
        roster.remove(labels)
        messages.append(f"Erased the vectors and turns of {some_of(changes.remove)}.")
    return messages
