"""DataFrames and lists as DATA or INPUT. Each becomes a manifest, so that it is read exactly as a file would be."""

import io
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from wavesmith.data.cache_users import cache_root
from wavesmith.data.formats.columns import PATH_NAMES, ROOT
from wavesmith.data.formats.manifests import MANIFEST_SUFFIXES
from wavesmith.data.formats.sensor_files import is_sensor_file, walk_recordings
from wavesmith.data.formats.tables import cell_text, column_name
from wavesmith.digests import digest
from wavesmith.errors import WavesmithError, some_of
from wavesmith.files import write_bytes, write_rows

Data = str | os.PathLike[str] | Iterable[Any]
"""A path; or a DataFrame, a dictionary of columns, or a list or Series of paths, rows or (path, label) pairs."""


def as_source(data: Data) -> str | Path:
    """A path that `list_recordings` takes. The same rows give the same path, so that work on them can be resumed."""
    if isinstance(data, str | Path):
        return data
    if isinstance(data, os.PathLike):
        return Path(data)
    rows = [row for entry in _entries(data) for row in _rows_for(entry)]
    if not rows:
        raise WavesmithError(f"The {type(data).__name__} holds no recordings.")
    names = list(dict.fromkeys(name for row in rows for name in row))
    if set(map(column_name, names)).isdisjoint(PATH_NAMES):
        raise WavesmithError(f"The {type(data).__name__} has no `path` column. It has {some_of(names, 30)}.")
    if ROOT not in names:
        names.append(ROOT)
    defaults = dict.fromkeys(names, "") | {ROOT: str(Path.cwd())}
    table = io.BytesIO()
    write_rows(table, names, ((defaults | row).values() for row in rows), verbatim=True)
    path = cache_root() / "arrays" / digest(table.getvalue()) / "rows.csv"
    if not path.is_file():
        write_bytes(path, table.getvalue())
    return path


def _entries(data: Any) -> Iterable[Any]:
    """pandas and polars are known by their methods, since neither need be installed."""
    if hasattr(data, "to_dicts"):
        return list(data.to_dicts())
    if hasattr(data, "itertuples"):
        has_named_index = any(name and name not in data.columns for name in data.index.names)
        return list(data.reset_index(drop=not has_named_index).to_dict("records"))
    if isinstance(data, Mapping):
        columns = [list(column) if _is_collection(column) else None for column in data.values()]
        if None in columns or len({len(column or ()) for column in columns}) > 1:
            raise WavesmithError("Expected a dictionary of columns, each a list of the same length.")
        return [dict(zip(data, cells, strict=True)) for cells in zip(*data.values(), strict=True)]
    if not _is_collection(data):
        raise _unusable(data)
    return sorted(data, key=str) if isinstance(data, set | frozenset) else list(data)


def _is_collection(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes)


def _rows_for(entry: Any) -> list[dict[str, str]]:
    if isinstance(entry, str | os.PathLike):
        return [{"path": str(path), "label": path.parent.name} for path in _audio_files(Path(entry))]
    if hasattr(entry, "_asdict"):
        entry = entry._asdict()
    elif isinstance(entry, tuple | list) and len(entry) == 2 and isinstance(entry[0], str | os.PathLike):
        entry = {"path": entry[0], "label": entry[1]}
    if not isinstance(entry, Mapping):
        raise _unusable(entry)
    # One gap in a column of integers makes pandas turn them all into floats.
    whole = {name: int(value) for name, value in entry.items() if isinstance(value, float) and value.is_integer()}
    return [{str(name): cell_text(whole.get(name, value)) for name, value in entry.items()}]


def _audio_files(path: Path) -> list[Path]:
    if path.suffix.lower() in MANIFEST_SUFFIXES and not is_sensor_file(path):
        raise WavesmithError(f"{path}: a list holds recordings and folders. Give a manifest by itself.")
    if not path.is_dir():
        return [path]
    # What cannot be reached is listed too, so that it is reported like any missing file.
    names: list[str] = []
    for _, name in walk_recordings(path, lambda name, cause: names.append(name)):
        names.append(name)
    return [path / name for name in names]


def _unusable(value: object) -> WavesmithError:
    return WavesmithError(
        f"Expected a path, a DataFrame, or a list of paths or rows, and found {type(value).__name__}. "
        "from_arrays turns samples or bytes into DATA."
    )
