"""Saving and finding checkpoints."""

import io
import pickle
import zipfile
from pathlib import Path
from typing import Any

import torch

from wavesmith.console import warn
from wavesmith.errors import WavesmithError
from wavesmith.files import write_bytes


def save_checkpoint(folder: Path, step: int, content: dict[str, Any], keep: int, backup: bool) -> None:
    buffer, name = io.BytesIO(), f"step-{step:09d}.pt"
    torch.save(content, buffer)
    write_bytes(folder / name, buffer.getvalue())
    if backup:
        write_bytes(folder / "backups" / name, buffer.getvalue())
    for old in sorted(folder.glob("step-*.pt"))[:-keep]:
        old.unlink()


def load_newest_checkpoint(folder: Path) -> dict[str, Any] | None:
    """The newest checkpoint that is whole. Damaged ones are renamed, so that they never outrank a new one."""
    damaged: list[Path] = []
    for path in sorted(folder.rglob("step-*.pt"), key=lambda path: path.name, reverse=True):
        if (content := _load(path)) is not None:
            for bad in damaged:
                warn(f"{bad} is damaged. Resuming from {path.name}.")
                bad.replace(bad.with_suffix(".damaged"))
            return content
        damaged.append(path)
    if damaged:
        raise WavesmithError(f"{damaged[0]}: is damaged, and no earlier checkpoint is whole. Use --restart.")
    return None


def _load(path: Path) -> dict[str, Any] | None:
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.testzip() is not None:  # torch.load does not check the checksums
                return None
        content = torch.load(path, map_location="cpu", weights_only=True)
    except (zipfile.BadZipFile, pickle.UnpicklingError, RuntimeError):
        return None
    return content if isinstance(content, dict) and "state" in content else None
