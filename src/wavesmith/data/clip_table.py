"""A table with a row for each clip that was judged."""

from pathlib import Path
from typing import Any

from wavesmith.data.corpus import Corpus
from wavesmith.data.formats.source_paths import SOURCE_PATH, source_path_of
from wavesmith.data.sheet_columns import sheet_columns
from wavesmith.files import write_rows
from wavesmith.outputs import Guard


def write_clip_table(guard: Guard, path: Path, corpus: Corpus, own: dict[str, list[Any]]) -> None:
    """Our `own` columns, then the manifest's, and then the one that finds each clip's audio."""
    sheets = [{name: cell for name, cell in r.cells if name != SOURCE_PATH} for r in corpus.recordings]
    kept = sheet_columns(list(own), zip(map(dict.items, sheets), zip(*own.values(), strict=True), strict=True))
    columns = own | {title: [sheet.get(name, "") for sheet in sheets] for name, title in kept.items()}
    columns[SOURCE_PATH] = list(map(source_path_of, corpus.recordings))
    with guard.writing(path) as file:
        write_rows(file, columns, zip(*columns.values(), strict=True))
