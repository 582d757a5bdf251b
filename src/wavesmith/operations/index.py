"""`index`: a folder with an archive's vectors, which is brought up to date by the same command."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, cast

from wavesmith.apps.index.editor import Design, editing
from wavesmith.apps.index.folder import DESCRIPTION, Description
from wavesmith.apps.index.growth import IndexStore, IndexWork
from wavesmith.apps.index.indexer import Indexer
from wavesmith.apps.index.origins import part_of
from wavesmith.apps.index.snapshot import LOCATION
from wavesmith.apps.recurring.indexing import voice_indexer
from wavesmith.apps.search.sounds import sound_indexer
from wavesmith.console import note
from wavesmith.data.formats.manifests import MANIFEST_SUFFIXES
from wavesmith.errors import WavesmithError, some_of
from wavesmith.inference.execution import Plan, Writer, Written
from wavesmith.inference.inputs import list_items
from wavesmith.inference.loaded_model import LoadedModel
from wavesmith.inference.options import TurnOptions
from wavesmith.inference.store import Store, open_store
from wavesmith.inference.work import Findings, Item
from wavesmith.notices import Notice
from wavesmith.options import as_flag, only
from wavesmith.output_folders import claim_folder
from wavesmith.outputs import Guard
from wavesmith.tasks.speaker.model import SpeakerModel
from wavesmith.text import amount_of


def plan(model: LoadedModel, inputs: Sequence[str | Path], out: Path, options: Mapping[str, Any]) -> Plan:
    claim_folder(out, DESCRIPTION, inputs)
    indexer = _indexer(model, inputs, out, options)
    items = partial(_items, indexer, inputs, options.get("channel"))
    return Plan(IndexWork(indexer.work), indexer.work.settings, items, IndexWriter(out, indexer, options))


def _indexer(model: LoadedModel, inputs: Sequence[str | Path], out: Path, options: Mapping[str, Any]) -> Indexer:
    for_turns = only(TurnOptions, options)
    if isinstance(model, SpeakerModel):
        if options.get("sample_rate"):
            raise WavesmithError("--sample-rate does not apply to a speaker model, which has a rate of its own.")
        return voice_indexer(model, for_turns)
    if for_turns:
        raise WavesmithError(f"{as_flag(min(for_turns))} applies only to an index with a speaker model.")
    return sound_indexer(model, inputs, out, options)


def _items(
    indexer: Indexer, inputs: Sequence[str | Path], channel: int | None, findings: Findings, store: Store
) -> Iterator[Item]:
    """Each with the folder or manifest that lists it. Audio that is listed twice is taken once."""
    findings.notices += indexer.work.notices
    seen = set()  # Hashes keep this small for millions of files.
    for source in map(Path, inputs):
        is_list = source.is_dir() or source.suffix.lower() in MANIFEST_SUFFIXES
        origin = str(source.resolve()) if is_list else ""
        for item in list_items([source], findings, indexer.model.card.sample_rate, channel):
            if (place := hash((item.group, part_of(item)))) not in seen:
                seen.add(place)
                yield item._replace(content=(*item.content, origin))


@dataclass
class IndexWriter(Writer):
    out: Path
    indexer: Indexer
    options: Mapping[str, Any]

    @contextmanager
    def open_store(self, identity: object) -> Iterator[Store]:
        """An index outlives a version of Wavesmith, so it has an identity of its own."""
        indexer = self.indexer
        settings = json.loads(json.dumps(indexer.work.settings))
        description = Description(holds=indexer.holds, model=indexer.name, settings=settings)
        with (
            editing(self.out, Design(description, indexer.model), bool(self.options.get("overwrite"))) as editor,
            open_store(None, None, partial(IndexStore, editor)) as store,
        ):
            try:
                yield store
            finally:
                cast(IndexStore, store).commit()

    def files(self, store: Store) -> list[Path]:
        return []

    def write(self, store: Store, guard: Guard) -> Written:
        own = cast(IndexStore, store)
        own.commit()
        forgotten, missing = own.forget_removed(bool(self.options.get("forget_others")))
        if forgotten:
            note(f"Forgot {amount_of(forgotten, 'recordings')} that the archive no longer has.")
        editor = own.editor
        editor.scrub()
        with editor.transaction():
            editor.write_note(LOCATION, json.dumps(str(self.out.resolve())).encode())
        self.indexer.finish(editor)
        text = (
            f"The index keeps {amount_of(len(missing), 'recordings')} that are out of reach: {some_of(missing, 3)}. "
            "Give their new place as INPUT, or drop them with --forget-others."
        )
        (rows,) = editor.table.execute("SELECT total(rows) FROM recordings").fetchone()
        return Written(int(rows), self.indexer.unit, [Notice("missing", text)] if missing else [])
