"""Saving and finding checkpoints."""

import io
import pickle
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from wavesmith.console import warn
from wavesmith.errors import WavesmithError
from wavesmith.files import write_bytes

_FROZEN = "frozen.pt"
_FROZEN_APART_BYTES = 1_000_000
"""Frozen weights smaller than this stay in each checkpoint."""


class CheckpointWriter:
    """Weights that are frozen are written once, beside the checkpoints that leave them out."""

    def __init__(self, folder: Path, keep: int, frozen_names: Sequence[str]) -> None:
        self.folder = folder
        self.keep = keep
        self.frozen_names = frozen_names
        self._has_written_frozen = False

    def save(self, step: int, content: dict[str, Any], backup: bool) -> None:
        weights = content["objective"]
        if sum(weights[name].nbytes for name in self.frozen_names) >= _FROZEN_APART_BYTES:
            frozen = {name: weights.pop(name) for name in self.frozen_names}
            if not self._has_written_frozen:
                write_bytes(self.folder / _FROZEN, _serialised({"state": {}, "objective": frozen}))
                self._has_written_frozen = True
            content = content | {"frozen_apart": True}
        name = f"step-{step:09d}.pt"
        serialised = _serialised(content)
        write_bytes(self.folder / name, serialised)
        if backup:
            write_bytes(self.folder / "backups" / name, serialised)
        for old in sorted(self.folder.glob("step-*.pt"))[: -self.keep]:
            old.unlink()


def _serialised(content: dict[str, Any]) -> bytes:
    buffer = io.BytesIO()
    torch.save(content, buffer)
    return buffer.getvalue()


def _with_frozen(content: dict[str, Any], folder: Path) -> dict[str, Any]:
    if content.get("frozen_apart"):
        frozen = _load(folder / _FROZEN) if (folder / _FROZEN).is_file() else None
        if frozen is None:
            raise WavesmithError(f"{folder / _FROZEN}: is missing or damaged. Restore it, or use --restart.")
        content["objective"].update(frozen["objective"])
    return content


def load_newest_checkpoint(folder: Path) -> dict[str, Any] | None:
    """The newest checkpoint that is whole. Damaged ones are renamed, so that they never outrank a new one."""
    damaged: list[Path] = []
    for path in sorted(folder.rglob("step-*.pt"), key=lambda path: path.name, reverse=True):
        content = _load(path)
        if content is not None:
            for bad in damaged:
                warn(f"{bad} is damaged. Resuming from {path.name}.")
                bad.replace(bad.with_suffix(".damaged"))
            return _with_frozen(content, folder)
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
