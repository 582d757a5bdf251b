"""Carrying a manifest's own columns into a table of results."""

from collections.abc import Mapping, Sequence


def other_columns(
    sheets: Sequence[Sequence[tuple[str, str]]], ours: Mapping[str, Sequence[object]]
) -> dict[str, list[object]]:
    """One that has the name of one of ours is dropped if it says the same, and else is renamed."""
    rows = [dict(sheet) for sheet in sheets]
    columns: dict[str, list[object]] = {}
    for name in dict.fromkeys(name for row in rows for name in row if name):
        cells: list[object] = [row.get(name, "") for row in rows]
        if cells != list(ours.get(name, ())):
            columns[f"sheet_{name}" if name in ours else name] = cells
    return columns
