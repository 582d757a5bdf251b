"""Dividing recordings by a column, for --by."""

from collections import defaultdict
from pathlib import Path

from wavesmith.data.corpus import Corpus
from wavesmith.data.formats.tables import column_name
from wavesmith.errors import WavesmithError, some_of

_MOST_SUBGROUPS = 200


def subgroup_rows(corpus: Corpus, column: str) -> dict[str, list[int]]:
    """Values that differ only in letter case are one subgroup."""
    sheets = [{"group": r.speaker, "folder": Path(r.path).parent.name} | dict(r.cells) for r in corpus.recordings]
    name = column_name(column)
    if not any(name in sheet for sheet in sheets):
        raise WavesmithError(f"--by {column}: {corpus.source} has no such column. It has {some_of(sheets[0], 30)}.")
    spellings: dict[str, str] = {}
    rows = defaultdict(list)
    for row, sheet in enumerate(sheets):
        value = sheet.get(name) or "(empty)"
        rows[spellings.setdefault(value.casefold(), value)].append(row)
    if len(rows) > _MOST_SUBGROUPS:
        raise WavesmithError(f"--by {column}: has {len(rows):,} values, and the limit is {_MOST_SUBGROUPS}.")
    return dict(sorted(rows.items()))
