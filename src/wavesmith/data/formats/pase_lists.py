"""PASE's lists: an .scp file of one file name a line, and the data JSON with its train, valid and test parts."""

from pathlib import Path
from typing import Any

from wavesmith.data.recording import Recording
from wavesmith.errors import WavesmithError
from wavesmith.files import read_json, read_text


def has_part(path: Path, part: str) -> bool:
    return path.suffix.lower() in (".json", ".cfg") and bool(_entries(read_json(path), part))


def list_scp(path: Path) -> list[Recording]:
    names = (line.strip().replace("\\", "/") for line in read_text(path).splitlines())
    return [Recording(name, name) for name in names if name]


def list_part(path: Path, part: str) -> list[Recording]:
    entries = _entries(read_json(path), part)
    if not entries or not all(isinstance(entry, dict) and isinstance(entry.get("filename"), str) for entry in entries):
        raise WavesmithError(f"{path}: its part `{part}` is missing, or has an entry with no `filename`.")
    names = [entry["filename"].replace("\\", "/") for entry in entries]
    return [Recording(name, name, speaker=str(e.get("spk", ""))) for name, e in zip(names, entries, strict=True)]


def _entries(content: Any, part: str) -> list[Any]:
    table = content.get(part) if isinstance(content, dict) else None
    entries = table.get("data") if isinstance(table, dict) else None
    return entries if isinstance(entries, list) else []
