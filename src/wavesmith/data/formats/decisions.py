"""The decisions of a review, which for `hits.csv` are in `hits.reviewed.csv`.

That table has only the rows that were decided, corrected, added or drawn for a sample. Its times and labels are the
corrected ones. A row is matched to the reviewed table by what that said, so the decisions outlast a rewritten table.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from wavesmith.data.formats.results import Results, Row, read_results, span_in
from wavesmith.data.formats.source_paths import SOURCE_PATH
from wavesmith.data.formats.tables import column_name
from wavesmith.data.formats.verdicts import VERDICT, Verdict, parse_verdict
from wavesmith.errors import WavesmithError

ENDING = ".reviewed.csv"
ADDED = "added"
ORIGINAL_LABEL = "original_label"
_ORIGINAL_TIMES = ("original_start", "original_end")
_DRAW_COLUMNS = ("sample", "drawn_from")
_OWN_COLUMNS = (VERDICT, ADDED, *_ORIGINAL_TIMES, ORIGINAL_LABEL, *_DRAW_COLUMNS)


class Draw(NamedTuple):
    """How a row came into the random sample."""

    place: int
    """In the order in which the sample is heard, from 1."""
    drawn_from: int
    """How many rows the table had."""


class Decision(NamedTuple):
    row: Row
    """As it was corrected."""
    original: Row | None
    """None is a missed event that was added."""
    verdict: Verdict | None = None
    """It is about the corrected row. None is not reviewed yet."""
    draw: Draw | None = None

    @property
    def is_relabelled(self) -> bool:
        return self.original is not None and self.row.label != self.original.label

    @property
    def is_right(self) -> bool | None:
        """Whether the table's row was right. None is unknown, or not the table's row."""
        if self.original is None or self.verdict not in ("yes", "no"):
            return None
        return self.verdict == "yes" and not self.is_relabelled


@dataclass
class Review:
    results: Results
    decisions: dict[int, Decision]
    """By the index of the row. Added rows, and rows that the table no longer has, are numbered on from its end."""

    def corrected(self) -> list[Row]:
        """The table's rows as they were corrected, less those that were rejected, and then the added ones."""
        rows = dict(enumerate(self.results.rows))
        for index, decision in self.decisions.items():
            if decision.verdict == "no":
                rows.pop(index, None)
            elif index in rows or decision.original is None:
                rows[index] = decision.row
        return list(rows.values())

    def confirmed(self) -> list[Row]:
        """The rows that were marked yes, as they were corrected."""
        return [own.row for _, own in sorted(self.decisions.items()) if own.verdict == "yes"]

    def unknown(self) -> list[Row]:
        """The rows that were marked neither yes nor no."""
        rows = dict(enumerate(self.results.rows)) | {index: own.row for index, own in self.decisions.items()}
        judged = {index for index, own in self.decisions.items() if own.verdict in ("yes", "no")}
        return [row for index, row in rows.items() if index not in judged]


def decisions_path(table: Path) -> Path:
    return table if table.name.endswith(ENDING) else table.with_name(table.stem + ENDING)


def reviewed_table(path: Path) -> Path:
    """The table that these decisions are about, if it is still there. Any other table is returned as it is."""
    table = path.with_name(path.name.removesuffix(ENDING) + ".csv")
    return table if path.name.endswith(ENDING) and table.is_file() else path


def read_review(path: Path) -> Review:
    """Of a table, or of its decisions. Verdicts that were typed into the table itself count too."""
    results = read_results(reviewed_table(path))
    decisions = {index: decision_in(row, results.path) for index, row in enumerate(results.rows) if _is_decided(row)}
    review = Review(results, decisions)
    stored = decisions_path(results.path)
    if stored != results.path and stored.is_file():
        review.decisions |= _matched(results, (decision_in(row, stored) for row in read_results(stored).rows))
    return review


def decision_in(row: Row, table: Path) -> Decision:
    """What a row of a reviewed table says. One with only a verdict was not corrected."""
    cells = row.cells
    where = f"{table}, {row.path}"
    verdict = parse_verdict(cells.get(VERDICT, ""), where)
    if cells.get(ADDED):
        return Decision(row, None, verdict)
    original = row._replace(label=cells.get(ORIGINAL_LABEL, row.label))
    if cells.get(_ORIGINAL_TIMES[0]):
        start, end = span_in(cells[_ORIGINAL_TIMES[0]], cells.get(_ORIGINAL_TIMES[1], ""), where)
        original = original._replace(start=start, end=end)
    return Decision(row, original, verdict, _draw_in(row, where))


def decisions_table(review: Review) -> tuple[list[str], list[list[object]]]:
    """The header and the rows to write."""
    columns = decision_columns(review)
    decisions = (review.decisions[index] for index in sorted(review.decisions))
    return list(columns.values()), [decision_cells(decision, review.results, columns) for decision in decisions]


def decision_columns(review: Review) -> dict[str, str]:
    """Each as it is written, by its `column_name`. Columns that the user has added are kept."""
    results = review.results
    rows = [decision.row for decision in review.decisions.values()]
    columns = {column_name(name): name for name in results.header}
    others = dict.fromkeys(chain.from_iterable(row.cells for row in rows))
    if results.kind == "hits":
        others.pop("label", None)
        if any(row.label for row in rows):
            columns.setdefault("label", "label")
    columns |= {name: name for name in others if name not in columns}
    kept = {name: written for name, written in columns.items() if name not in ("", SOURCE_PATH, *_OWN_COLUMNS)}
    return kept | {name: name for name in (*_OWN_COLUMNS, SOURCE_PATH)}


def decision_cells(decision: Decision, results: Results, columns: Iterable[str]) -> list[object]:
    label_column = results.label_column or ("label" if results.kind == "hits" else None)
    row, original, verdict, draw = decision
    cells: dict[str, object] = {**row.cells, **dict.fromkeys(_OWN_COLUMNS, "")}
    cells |= {"path": row.path, "start": row.start, "end": row.end, VERDICT: verdict, SOURCE_PATH: row.source_path}
    if label_column:
        cells[label_column] = row.label
    if original is None:
        cells[ADDED] = "yes"
    else:
        cells |= zip((*_ORIGINAL_TIMES, ORIGINAL_LABEL), (original.start, original.end, original.label), strict=True)
    if draw:
        cells |= zip(_DRAW_COLUMNS, draw, strict=True)
    return [cells.get(name, "") for name in columns]


def _is_decided(row: Row) -> bool:
    return bool(row.cells.get(VERDICT)) or ORIGINAL_LABEL in row.cells


def _draw_in(row: Row, where: str) -> Draw | None:
    cells = [row.cells.get(name, "") for name in _DRAW_COLUMNS]
    if not cells[-1]:
        return None
    try:
        return Draw(*(int(cell.removesuffix(".0")) for cell in cells))
    except ValueError as error:
        raise WavesmithError(f"{where}: {', '.join(_DRAW_COLUMNS)} must be whole numbers.") from error


def _matched(results: Results, decisions: Iterable[Decision]) -> Iterator[tuple[int, Decision]]:
    """By its file if that is still where it was, and otherwise by the recording's id, as the archive may have moved."""
    indices = defaultdict(list)
    for index, row in enumerate(results.rows):
        indices[_claim_of(row)].append(index)
    spare = len(results.rows)
    for decision in decisions:
        alike = indices[_claim_of(decision.original)] if decision.original else []
        found = next((own for own in alike if results.rows[own].source_path == decision.row.source_path), None)
        if found is None and len(alike) == 1 and not Path(decision.row.recording(results.path).path).exists():
            found = alike[0]
        if found is None:
            yield spare, decision
            spare += 1
        else:
            alike.remove(found)
            original = results.rows[found]
            row = decision.row._replace(source_path=original.source_path, score=original.score)
            yield found, decision._replace(row=row, original=original)


def _claim_of(row: Row) -> tuple[object, ...]:
    return row.path, row.start and round(row.start, 6), row.end and round(row.end, 6), row.label
