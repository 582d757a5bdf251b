"""The GALLERY folder: gallery.json names the model, and voices.safetensors holds everyone.

A change replaces that one file, so it happens whole or not at all, and leaves nothing of a person who was removed.
"""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import safetensors.numpy
from filelock import FileLock
from pydantic import BaseModel
from safetensors import SafetensorError

from wavesmith.apps.gallery.survey import Survey
from wavesmith.apps.gallery.voices import Voices
from wavesmith.errors import WavesmithError
from wavesmith.files import read_json, remove_abandoned_partials, write_bytes, write_errors_named, write_json
from wavesmith.output_folders import marked_as_begun
from wavesmith.settings import validated

_DESCRIPTION = "gallery.json"
_VOICES = "voices.safetensors"
_LOCK = ".lock"
_FORMAT = 1


class Description(BaseModel):
    format: int = _FORMAT
    model: str
    """An absolute path, or the name of a released model."""
    model_from_gallery: str | None = None
    """The relative path, which holds when the two folders move together."""
    model_fingerprint: str


class _Text(BaseModel):
    speakers: list[str]
    ids: list[str]
    survey: Survey


@dataclass(frozen=True)
class GalleryFolder:
    path: Path

    def exists(self) -> bool:
        return (self.path / _DESCRIPTION).is_file()

    def description(self) -> Description:
        file = self.path / _DESCRIPTION
        if not self.exists():
            raise WavesmithError(
                f"{self.path}: is not a gallery: it holds no {_DESCRIPTION}. `wavesmith enrol` makes one."
            )
        content = read_json(file)
        if isinstance(content, dict) and isinstance(content.get("format"), int) and content["format"] > _FORMAT:
            raise WavesmithError(f"{file}: was made by a newer Wavesmith. Upgrade to open it.")
        return validated(Description, content, file)

    def describe(self, model: str | Path, fingerprint: str) -> None:
        """`model` is a folder, or the name of a released model."""
        description = Description(model=str(model), model_fingerprint=fingerprint)
        if isinstance(model, Path):
            place = model.resolve()
            description.model = str(place)
            if place.anchor == self.path.resolve().anchor:
                description.model_from_gallery = Path(os.path.relpath(place, self.path.resolve())).as_posix()
        write_json(self.path / _DESCRIPTION, description.model_dump())

    def model_places(self) -> list[str | Path]:
        """Where its model may be, the likeliest first."""
        description = self.description()
        if description.model_from_gallery is None:
            return [description.model]
        places = [(self.path.resolve() / description.model_from_gallery).resolve(), Path(description.model)]
        return [place for place in places if place.exists()]

    def stamp(self) -> tuple[int, ...]:
        """Differs after each change."""
        try:
            status = (self.path / _VOICES).stat()
        except OSError as error:
            raise WavesmithError(f"{self.path / _VOICES}: is missing or damaged: {error.strerror}.") from error
        return status.st_ino, status.st_mtime_ns, status.st_size

    def read(self) -> tuple[Voices, Survey]:
        file = self.path / _VOICES
        try:
            arrays = safetensors.numpy.load(file.read_bytes())
            text = _Text.model_validate(json.loads(arrays["text"].tobytes()))
            voices = Voices(text.speakers, text.ids, arrays["digests"], arrays["vectors"])
            is_whole = len(text.speakers) == len(text.ids) == len(voices.digests) == len(voices.vectors)
        except (SafetensorError, OSError, KeyError, TypeError, ValueError) as error:
            raise WavesmithError(f"{file}: is missing or damaged: {error}.") from error
        if not (is_whole and voices.vectors.ndim == 2 and np.isfinite(voices.vectors).all()):
            raise WavesmithError(f"{file}: is damaged: it does not hold one vector for each clip.")
        return voices, text.survey

    def write(self, voices: Voices, survey: Survey) -> None:
        content = {"speakers": voices.speakers, "ids": voices.ids, "survey": asdict(survey)}
        text = np.frombuffer(json.dumps(content).encode(), np.uint8)
        arrays = {"text": text, "digests": voices.digests, "vectors": np.ascontiguousarray(voices.vectors, np.float32)}
        write_bytes(self.path / _VOICES, safetensors.numpy.save(arrays))

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Writers take turns. Readers need no lock. The lock dies with the process."""
        lock = FileLock(self.path / _LOCK)
        with write_errors_named(self.path):
            lock.acquire()
        try:
            # What a killed writer left may hold people who are about to be removed.
            remove_abandoned_partials(self.path.rglob(".*"))
            with marked_as_begun(self.path, _DESCRIPTION):
                yield
        finally:
            lock.release()
