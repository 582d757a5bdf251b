"""`features`: an .npz file with an array of frames for each recording, however long it is."""

import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, Protocol

import numpy as np

from wavesmith.audio.clips import Clip
from wavesmith.inference.audio_work import AudioWork
from wavesmith.inference.execution import FileWriter, Plan, Written
from wavesmith.inference.npz import add_array, array_header
from wavesmith.inference.store import Store
from wavesmith.inference.work import Codec
from wavesmith.models.store import SavedModel
from wavesmith.spool import Spool
from wavesmith.tasks.pretrain.frames import FrameReader

_FLOAT = np.dtype("<f4")


class _Encoder(Protocol):
    _saved: SavedModel
    _reader: FrameReader


@dataclass(frozen=True)
class Frames:
    """A recording's features, which may not fit in memory. As parts of a result, its shape comes first."""

    shape: tuple[int, ...]
    values: Iterable[bytes]

    def __iter__(self) -> Iterator[bytes]:
        yield np.array(self.shape, "<i8").tobytes()
        yield from self.values


def stored_frames(parts: Iterable[bytes]) -> Frames:
    rest = iter(parts)
    return Frames(tuple(np.frombuffer(next(rest), "<i8").tolist()), rest)


def plan(model: _Encoder, inputs: Sequence[str | Path], out: Path, options: Mapping[str, Any]) -> Plan:
    work = AudioWork(model._saved.card, model._reader.pipeline(_spooled), Codec(lambda own: own, stored_frames))

    def fill(file: BinaryIO, store: Store) -> Written:
        count = 0
        with zipfile.ZipFile(file, "w") as archive:
            for recording, frames in work.results(store):
                add_array(archive, recording.id, [array_header(_FLOAT, frames.shape)], frames.values)
                count += frames.shape[0]
        return Written(count, "frames")

    return work.plan(inputs, FileWriter(out, fill), options.get("channel"))


def _spooled(clip: Clip, blocks: Iterator[np.ndarray]) -> Frames:
    sizes = set()

    def values() -> Iterator[bytes]:
        for frames in blocks:
            sizes.add(frames.shape[1])
            yield frames.astype(_FLOAT).tobytes()

    spool = Spool(values())
    (size,) = sizes
    return Frames((spool.size // _FLOAT.itemsize // size, size), spool)
