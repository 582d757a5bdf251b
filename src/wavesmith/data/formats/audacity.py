"""Audacity's label files."""

from collections.abc import Iterable
from pathlib import Path

from wavesmith.data.formats.events import ITS_OWN, EventFile, checked, is_timed, one_cell
from wavesmith.data.formats.times import parse_time
from wavesmith.files import read_text
from wavesmith.timed import Annotation


def audacity_text(annotations: Iterable[Annotation]) -> str:
    return "".join(f"{a.start:.6f}\t{a.end:.6f}\t{one_cell(a.name)}\n" for a in annotations)


def read_headerless(path: Path) -> EventFile | None:
    """Audacity's START END LABEL, or DCASE's FILE START END LABEL. A line that starts with \\ holds frequencies."""
    lines = [(n, line) for n, line in enumerate(read_text(path).split("\n"), 1) if line.strip() and line[0] != "\\"]
    rows = [(n, line.split("\t") if "\t" in line else line.split(maxsplit=2)) for n, line in lines]
    marks: dict[str, list[Annotation]] = {}
    if not rows or is_timed(rows[0][1]):
        marks[ITS_OWN] = []
        rows = [(number, [ITS_OWN, *cells]) for number, cells in rows]
    elif not is_timed(rows[0][1][1:]):
        return None
    for number, (name, *cells) in rows:
        where = f"{path}, line {number}"
        own = marks.setdefault(name, [])
        if name and not "".join(cells).strip():
            continue
        start, end, label, *_ = [*cells, "", "", ""]
        own.append(checked(parse_time(start, where), parse_time(end, where), label, where))
    return EventFile(marks, {})
