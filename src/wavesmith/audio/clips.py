"""One recording on its way to a model, whatever form it came in."""

import io
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, TypeAlias

import numpy as np

from wavesmith.audio.arrays import ARRAY, from_array
from wavesmith.audio.decode import SAMPLE_RATE, AudioFile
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

    @property
    def warnings(self) -> list[Notice]:
        """Once it is read."""
        return damage_notices(self.name, self.blocks.warning) if isinstance(self.blocks, AudioFile) else []


def damage_notices(name: str, warning: str) -> list[Notice]:
    """From a file's `warning`, which may be empty."""
    return [Notice("damage", f"{name}: {warning}.")] if warning else []


def open_audio(audio: Audio, sample_rate: int = SAMPLE_RATE, rate: int = SAMPLE_RATE, least_rate: int = 0) -> Clip:
    """`sample_rate` is that of bare samples; a file states its own. `rate` is the one that is wanted."""
    if isinstance(audio, str | os.PathLike):
        return Clip(os.fspath(audio), AudioFile(Path(audio), rate=rate, least_rate=least_rate), rate=rate)
    if isinstance(audio, io.TextIOBase):
        raise AudioError("the file object", "broken", "is open as text. Open it with mode 'rb'")
    content = audio.read() if hasattr(audio, "read") else audio
    if isinstance(content, bytes | bytearray | memoryview):
        file = AudioFile(bytes(content), rate=rate, least_rate=least_rate)
        return Clip(file.name, file, rate=rate)
    return Clip(ARRAY, [from_array(audio, sample_rate, rate, least_rate)], rate=rate)
