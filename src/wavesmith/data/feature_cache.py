"""Vectors that a frozen encoder gave for clips, on disk, so that each is computed once."""

import os
import uuid
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from wavesmith.data.cache import SOURCE_NOTE
from wavesmith.data.cache_users import cache_root, keep_for
from wavesmith.digests import digest
from wavesmith.files import atomic_write, remove_abandoned_partials, write_bytes

_VERSION = 1


class FeatureCache:
    """One folder for a source and a `recipe`, which is text that holds all that the vectors depend on."""

    def __init__(self, source: Path, recipe: str) -> None:
        self.source = source.resolve()
        self.folder = cache_root() / f"features-{_VERSION}" / digest(os.fsencode(f"{self.source}\n{recipe}"))
        keep_for(self, self.folder)

    def read(self, keys: Sequence[str]) -> dict[str, np.ndarray]:
        """Those that it has. A damaged shard counts as missing."""
        wanted = set(keys)
        found: dict[str, np.ndarray] = {}
        for path in sorted(self.folder.glob("*.npz")):
            with suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile), np.load(path) as shard:
                names = shard["keys"].tolist()
                if not wanted.isdisjoint(names):
                    found |= {name: row for name, row in zip(names, shard["vectors"], strict=True) if name in wanted}
        if found:
            self._note_use()
        return found

    def add(self, keys: Sequence[str], vectors: np.ndarray) -> None:
        self._note_use()
        remove_abandoned_partials(self.folder.glob(".*"))
        with atomic_write(self.folder / f"{uuid.uuid4().hex}.npz") as file:
            np.savez(file, keys=np.array(keys), vectors=vectors)

    def _note_use(self) -> None:
        write_bytes(self.folder / SOURCE_NOTE, os.fsencode(self.source))
