"""One recording on its way to a model, whatever form it came in."""

import io
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, TypeAlias

import numpy as np

from wavesmith.audio.arrays import ARRAY, as_array, as_samples, from_array
from wavesmith.audio.decode import SAMPLE_RATE, AudioFile
from wavesmith.audio.sensor_rates import stated_rate
from wavesmith.audio.sensors import without_offset
from wavesmith.errors import AudioError
from wavesmith.notices import Notice

if TYPE_CHECKING:
    from torch import Tensor

Audio: TypeAlias = "str | os.PathLike[str] | bytes | BinaryIO | np.ndarray | Tensor | Sequence[float]"
"""A file, by its path, its content or an open file object; or samples."""


@dataclass(frozen=True, eq=False)
class Clip:
    name: str
    blocks: Iterable[np.ndarray]
    is_accepted: bool = False
    """Whether it has passed a corpus's checks, so that it must get a result however faint it is."""
    rate: int = SAMPLE_RATE
    start: float = 0.0
    """The second of its file at which it starts."""
    channel: int | None = None
    """The one that it is, if it is no mix."""
    file: AudioFile | None = None
    split: Callable[[], list["Clip"]] = list
    """Gives a clip for each channel of a mix, and otherwise at most one."""
    notices: list[Notice] = field(default_factory=list)
    """Whatever works on the clip adds its warnings here, and they reach the caller with the result."""

    @property
    def warnings(self) -> list[Notice]:
        """Once it is read."""
        damage = damage_notices(self.name, self.file.warning) if self.file else []
        return list(dict.fromkeys(damage + self.notices))


def damage_notices(name: str, warning: str) -> list[Notice]:
    """From a file's `warning`, which may be empty."""
    return [Notice("damage", f"{name}: {warning}.")] if warning else []


def open_audio(
    audio: "Audio | Clip",
    sample_rate: int = SAMPLE_RATE,
    rate: int = SAMPLE_RATE,
    least_rate: int = 0,
    scale: float = 0.0,
) -> Clip:
    """`sample_rate` is that of bare samples; a file states its own. `rate` is the one that is wanted.

    A model of sensor data has a `scale`, and takes bare samples in the unit of its files.
    """
    if isinstance(audio, Clip):
        return audio
    # The default rate is nobody's statement about a sensor's file.
    given_rate = stated_rate() if sample_rate == SAMPLE_RATE else sample_rate
    as_file = partial(AudioFile, rate=rate, least_rate=least_rate, given_rate=given_rate, scale=scale)
    if isinstance(audio, str | os.PathLike):
        return file_clip(os.fspath(audio), as_file(Path(audio)))
    if isinstance(audio, io.TextIOBase):
        raise AudioError("the file object", "broken", "is open as text. Open it with mode 'rb'")
    content = audio.read() if hasattr(audio, "read") else audio
    if isinstance(content, bytes | bytearray | memoryview):
        file = as_file(bytes(content))
        return file_clip(file.name, file)
    samples = without_offset(as_samples(as_array(audio) * 1.0)) * scale if scale else as_samples(audio)
    return _array_clip(samples, partial(from_array, sample_rate=sample_rate, rate=rate, least_rate=least_rate), rate)


def file_clip(name: str, file: AudioFile) -> Clip:
    def split() -> list[Clip]:
        channels = range(file.header().channels if file.channel is None else 0)
        return [file_clip(name, replace(file, channel=channel)) for channel in channels]

    return Clip(name, file, rate=file.rate, channel=file.channel, file=file, split=split)


def one_channel(clip: Clip, channel: int | None) -> Clip:
    """That channel of the clip. None leaves it as it is."""
    if channel is None:
        return clip
    channels = clip.split() or [clip]
    if channel >= len(channels):
        list(islice(clip.blocks, 1))  # A file that cannot be read has a better cause to give.
        raise AudioError(clip.name, "missing", f"has no channel {channel}: its {len(channels)} are counted from 0")
    return replace(channels[channel], notices=clip.notices)


@dataclass(frozen=True)
class Blocks:
    """Blocks that are made only when they are read, which may be more than once."""

    read: Callable[[], Iterable[np.ndarray]]

    def __iter__(self) -> Iterator[np.ndarray]:
        return iter(self.read())


def _array_clip(samples: np.ndarray, convert: Callable[[np.ndarray], np.ndarray], rate: int) -> Clip:
    def split() -> list[Clip]:
        rows = samples.T if samples.ndim == 2 else ()
        return [replace(_array_clip(row, convert, rate), channel=channel) for channel, row in enumerate(rows)]

    return Clip(ARRAY, Blocks(cache(lambda: [convert(samples)])), rate=rate, split=split)
