"""The GALLERY folder: gallery.json describes it, model/ is its model, and voices.safetensors holds everyone.

A change replaces that last file, so it happens whole or not at all, and leaves nothing of a person who was removed.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import safetensors.numpy
from filelock import FileLock
from pydantic import BaseModel
from safetensors import SafetensorError

from wavesmith.apps.gallery.probes import Probes
from wavesmith.apps.gallery.survey import Survey
from wavesmith.apps.gallery.voices import Voices
from wavesmith.digests import digest
from wavesmith.errors import WavesmithError
from wavesmith.files import read_json, remove_abandoned_partials, write_bytes, write_errors_named, write_json
from wavesmith.output_folders import marked_as_begun
from wavesmith.settings import validated
from wavesmith.tasks.speaker.model import SpeakerModel

_DESCRIPTION = "gallery.json"
_VOICES = "voices.safetensors"
_PROBES = "probes.safetensors"
_UNFINISHED = ".enrolling-"
_LOCK = ".lock"
_FORMAT = 2
_FORMAT_WITHOUT_COPY = 1


class Description(BaseModel):
    format: int = _FORMAT
    model: str
    """Where the model came from: an absolute path or, at format 1, perhaps the name of a released model."""
    model_from_gallery: str | None = None
    """At format 1, the relative path, which holds when the two folders move together."""
    model_fingerprint: str


class _Text(BaseModel):
    speakers: list[str]
    ids: list[str]
    sources: list[str] | None = None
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

    @property
    def copy(self) -> Path:
        return self.path / "model"

    def has_copy(self) -> bool:
        return self.description().format > _FORMAT_WITHOUT_COPY

    def probes(self) -> Probes:
        file = self.path / _PROBES
        try:
            return Probes(**safetensors.numpy.load(file.read_bytes()))
        except (SafetensorError, OSError, TypeError) as error:
            raise WavesmithError(f"{file}: is missing or damaged: {error}.") from error

    def model_places(self) -> list[str | Path]:
        """Where its model may be, the likeliest first."""
        description = self.description()
        if self.has_copy():
            return [self.copy] if self.copy.exists() else []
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
            voices = Voices.of(text.speakers, text.ids, arrays["digests"], arrays["vectors"])
            if text.sources is None:
                voices = voices.with_distinct_ids()
            else:
                voices = replace(
                    voices, sources=text.sources, footprints=arrays["footprints"], seconds=arrays["seconds"]
                )
            is_whole = len(set(map(len, voices.columns))) == 1 and voices.footprints.shape[1:] == (4,)
        except (SafetensorError, OSError, KeyError, TypeError, ValueError) as error:
            raise WavesmithError(f"{file}: is missing or damaged: {error}.") from error
        if not (is_whole and voices.vectors.ndim == 2 and np.isfinite(voices.vectors).all()):
            raise WavesmithError(f"{file}: is damaged: it does not hold one vector for each clip.")
        return voices, text.survey

    def write(self, voices: Voices, survey: Survey, model: SpeakerModel | None = None) -> None:
        """With a `model`, it takes a copy of that. The description comes last, and so never promises one in vain."""
        if model:
            write_bytes(self.path / _PROBES, safetensors.numpy.save(asdict(Probes.of(model))))
            replace(model._saved, folder=self.copy).write()
        content = {"speakers": voices.speakers, "ids": voices.ids, "sources": voices.sources, "survey": asdict(survey)}
        arrays = {
            "text": np.frombuffer(json.dumps(content).encode(), np.uint8),
            "digests": voices.digests,
            "footprints": voices.footprints,
            "seconds": voices.seconds,
            "vectors": np.ascontiguousarray(voices.vectors, np.float32),
        }
        write_bytes(self.path / _VOICES, safetensors.numpy.save(arrays))
        if model:
            saved = model._saved
            description = Description(model=str(saved.folder.resolve()), model_fingerprint=saved.fingerprint)
            write_json(self.path / _DESCRIPTION, description.model_dump(exclude_none=True))

    @contextmanager
    def unfinished(self, command: object) -> Iterator[Path]:
        """The place for one enrolment's vectors. They stay only if it does not end well, so that it can go on."""
        is_new = not self.path.exists()
        path = self.path / f"{_UNFINISHED}{digest(ascii(command).encode())}"
        try:
            yield path
            path.unlink(missing_ok=True)
        finally:
            if is_new:
                with suppress(OSError):
                    self.path.rmdir()

    def forget_unfinished(self) -> None:
        """What a killed enrolment left may hold the vectors of someone who has been removed."""
        with write_errors_named(self.path):
            for path in self.path.glob(f"{_UNFINISHED}*"):
                path.unlink(missing_ok=True)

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
