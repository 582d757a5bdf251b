"""Carrying a manifest's own columns into a table of results."""

from collections.abc import Iterable, Sequence


def sheet_columns(
    header: Sequence[str], rows: Iterable[tuple[Iterable[Sequence[str]], Sequence[object]]]
) -> dict[str, str]:
    """The title in our table for each of a manifest's columns. `rows` pairs the manifest's cells with our own row.

    One that has the name of one of ours is dropped if it says the same, and else is renamed.
    """
    is_needed: dict[str, bool] = {}
    for cells, row in rows:
        ours = dict(zip(header, row, strict=True))
        for name, cell in cells:
            is_needed[name] = is_needed.get(name, False) or cell != ours.get(name)
    return {name: f"sheet_{name}" if name in header else name for name in is_needed if name and is_needed[name]}
