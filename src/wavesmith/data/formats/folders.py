"""Folders of recordings: LABEL/[SESSION/]clip, perhaps under train/ and test/, perhaps with Hugging Face's metadata."""

import os
from collections import defaultdict
from dataclasses import replace
from itertools import chain
from pathlib import Path

from wavesmith.data.formats.manifests import list_manifest, refuse_columns
from wavesmith.data.formats.parts import part_named, part_of, unused_part_warnings
from wavesmith.data.formats.sensor_files import walk_recordings
from wavesmith.data.recording import Listing, Problem, ReadOptions, Recording
from wavesmith.errors import WavesmithError, some_of
from wavesmith.notices import Notice

_METADATA_FILES = ("metadata.csv", "metadata.jsonl")


def list_folder(root: Path, options: ReadOptions) -> Listing:
    """A speaker task reads the label as the speaker."""
    problems: list[Problem] = []
    found = walk_recordings(root.resolve(), lambda name, why: problems.append(Problem(name, "missing", why)))
    files = [(path, name.split("/")) for path, name in found]
    tops = {names[0] for _, names in files if len(names) > 1}
    parts, warnings = _part_folders(set() if options.plain_folders else tops, root)
    recordings = []
    for path, names in files:
        top = names[0] if len(names) > 1 else ""
        part = part_of(top) if parts else ""
        folders = names[1:-1] if top in parts else names[:-1]
        label = folders[0] if folders else ""
        session = folders[1] if len(folders) > 1 else ""
        recordings.append(Recording("/".join(names), path, label=label, session=session, part=part))
    warnings += unused_part_warnings(recordings, root, "If the folders are labels, give --set data.layout=folders.")
    listing = Listing(root, recordings, problems, from_folders=True, warnings=warnings)
    tables = [root / folder / name for folder in ("", *sorted(parts)) for name in _METADATA_FILES]
    tables = [] if options.plain_folders else [table for table in tables if table.is_file()]
    if not tables:
        refuse_columns(root, options)
    for table in tables:
        listing = _with_metadata(listing, table, options)
    return listing


def _part_folders(folders: set[str], root: Path) -> tuple[set[str], list[str]]:
    """Those that are parts of the data, and a warning if some only seem to be."""
    parts = {name for name in folders if part_named(name)}
    kinds = set(map(part_named, parts))
    is_one_part = len(folders) == 1 and min(folders).isalpha()
    if is_one_part or (len(kinds) > 1 and (parts == folders or "train" in kinds)):
        return parts, []
    if len(kinds) > 1:
        text = f"{root}: {some_of(sorted(parts))} were read as labels, since there is no train folder beside them."
        return set(), [Notice("parts", text)]
    return set(), []


def _with_metadata(listing: Listing, table: Path, options: ReadOptions) -> Listing:
    """A row describes its file. What it leaves empty still comes from the folders."""
    try:
        described = list_manifest(table, replace(options, root=str(table.parent)))
    except WavesmithError as error:
        if (
            options.label_column
            or options.group_column
            or options.label_columns
            or not all(r.label for r in listing.recordings)
        ):
            raise
        return replace(listing, warnings=[*listing.warnings, f"Labels come from the folders, not from {error}"])
    rows = defaultdict(list)
    for row in described.recordings:
        rows[row.path].append(row)
    gives_labels = any(row.label for row in described.recordings)
    folder = f"{table.parent.resolve()}{os.sep}"
    recordings = []
    for found in listing.recordings:
        if found.path not in rows:
            recordings.append(found._replace(label="") if gives_labels and found.path.startswith(folder) else found)
        for row in rows.pop(found.path, []):
            segment = row.id[row.id.find("#") :] if "#" in row.id and "#" not in found.id else ""
            name = found.id + segment if segment or not row.is_segment else row.id
            label = row.label if gives_labels else found.label
            session = row.session or found.session
            recordings.append(row._replace(id=name, label=label, session=session, part=found.part or row.part))
    missing = [Problem(row.id, "missing", f"is in {table}, and not in its folder") for row in chain(*rows.values())]
    warnings = listing.warnings + described.warnings
    return replace(listing, recordings=recordings, problems=listing.problems + missing, warnings=warnings)
