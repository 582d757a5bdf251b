"""A reviewed table as labelled clips. Only what the reviewer confirmed is a label."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from wavesmith.data.formats.results import kind_of
from wavesmith.data.formats.source_paths import SOURCE_PATH
from wavesmith.data.formats.tables import Row, column_name, read_table
from wavesmith.data.formats.verdicts import VERDICT, parse_verdict
from wavesmith.errors import WavesmithError
from wavesmith.metrics.caveats import CONFIRMED_ONLY
from wavesmith.notices import Notice

# Where the table asks a question of yes or no, each answer is a class.
_CLASSES = {"hits": {"yes": "yes", "no": "no"}, "anomalies": {"yes": "anomalous", "no": "normal"}}


def has_verdicts(names: Iterable[str]) -> bool:
    """Of a table of ours. In any other, a column of that name may mean something else."""
    return {VERDICT, SOURCE_PATH} <= set(names)


def is_reviewed_table(path: Path) -> bool:
    return path.suffix.lower() in (".csv", ".tsv", ".xlsx") and path.is_file() and bool(read_table(path, has_verdicts))


def confirmed_rows(rows: Sequence[Row], table: Path, label_column: str | None) -> tuple[list[Row], list[str]]:
    """The rows whose label is known, and warnings. A no says what a clip is not, which gives it no label."""
    classes = _CLASSES.get(kind_of(list(rows[0][1])), {})
    keeps_no = bool(classes) or column_name(label_column or "") == VERDICT
    kept = []
    rejected = 0
    for line, row in rows:
        verdict = parse_verdict(row[VERDICT], f"{table}, line {line}")
        if verdict == "yes" or (verdict == "no" and keeps_no):
            label = row.get("label") if verdict == "yes" and "anomalous" not in row else ""
            kept.append((line, row | {"label": label or classes[verdict]} if classes else row))
        else:
            rejected += verdict == "no"
    if not kept:
        raise WavesmithError(f"{table}: no row has the {VERDICT} yes yet. Review some rows first.")
    warnings: list[str] = []
    if unknown := len(rows) - len(kept) - rejected:
        warnings.append(Notice("verdicts", f"{table}: left out {unknown:,} row(s) that are unsure or not reviewed."))
    if rejected:
        text = (
            f"{table}: left out {rejected:,} row(s) marked no, which have no label. They are the mistakes of the model "
            "that wrote the table, so figures without them flatter it. Give them their right labels in the review."
        )
        warnings.append(Notice(CONFIRMED_ONLY, text))
    return kept, warnings
