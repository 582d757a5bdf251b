"""Folders of recordings: LABEL/[SESSION/]clip, perhaps under train/ and test/, perhaps with Hugging Face's metadata."""

import os
import re
from collections import defaultdict
from dataclasses import replace
from itertools import chain
from pathlib import Path

from wavesmith.audio.decode import AUDIO_SUFFIXES
from wavesmith.data.formats.manifests import list_manifest, refuse_columns
from wavesmith.data.recording import Listing, Problem, ReadOptions, Recording
from wavesmith.errors import WavesmithError, some_of
from wavesmith.walk import walk_files

_PART_FOLDER = re.compile(
    r"(?:(?P<train>train(?:ing)?)|(?P<valid>valid(?:ation)?|val|dev)|(?P<test>test(?:ing)?|eval))(?:[-_ ].*)?",
    re.IGNORECASE,
)
_METADATA_FILES = ("metadata.csv", "metadata.jsonl")


def list_folder(root: Path, options: ReadOptions) -> Listing:
    """A speaker task reads the label as the speaker."""
    problems: list[Problem] = []
    found = walk_files(root.resolve(), AUDIO_SUFFIXES, lambda name, why: problems.append(Problem(name, "missing", why)))
    files = [(path, name.split("/")) for path, name in found]
    tops = {names[0] for _, names in files if len(names) > 1}
    parts, warnings = _parts_of(set() if options.plain_folders else tops, root)
    recordings = []
    for path, names in files:
        part = parts.get(names[0], "")
        folders = names[1:-1] if part else names[:-1]
        label = folders[0] if folders else ""
        session = folders[1] if len(folders) > 1 else ""
        recordings.append(Recording("/".join(names), path, label=label, session=session, part=part))
    listing = Listing(root, recordings, problems, from_folders=True, warnings=warnings)
    tables = [root / folder / name for folder in ("", *sorted(parts)) for name in _METADATA_FILES]
    tables = [] if options.plain_folders else [table for table in tables if table.is_file()]
    if not tables:
        refuse_columns(root, options)
    for table in tables:
        listing = _with_metadata(listing, table, options)
    return listing


def _parts_of(folders: set[str], root: Path) -> tuple[dict[str, str], list[str]]:
    """The part that each folder is, if they all are parts; and a warning if only some seem to be."""
    matches = {name: _PART_FOLDER.fullmatch(name) for name in folders}
    parts = {name: str(match.lastgroup) for name, match in matches.items() if match}
    kinds = set(parts.values())
    if len(parts) == len(folders) and (len(kinds) > 1 or (len(folders) == 1 and min(folders).isalpha())):
        return parts, []
    if len(kinds) > 1:
        warning = (
            f"{root}: {some_of(sorted(parts))} were read as labels, since {some_of(sorted(folders - parts.keys()), 3)} "
            "stand beside them. If they are parts of the data, give one of them as DATA."
        )
        return {}, [warning]
    return {}, []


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
            recordings.append(row._replace(id=name, label=label, session=row.session or found.session, part=found.part))
    missing = [Problem(row.id, "missing", f"is in {table}, and not in its folder") for row in chain(*rows.values())]
    warnings = listing.warnings + described.warnings
    return replace(listing, recordings=recordings, problems=listing.problems + missing, warnings=warnings)
