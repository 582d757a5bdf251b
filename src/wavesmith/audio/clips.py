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
    def warnings(self) -> list[str]:
        """Once it is read."""
        damage = self.blocks.warning if isinstance(self.blocks, AudioFile) else ""
        return [f"{self.name}: {damage}."] if damage else []


def open_audio(audio: Audio, sample_rate: int = SAMPLE_RATE, rate: int = SAMPLE_RATE) -> Clip:
    """`sample_rate` is that of bare samples; a file states its own. `rate` is the one that is wanted."""
    if isinstance(audio, str | os.PathLike):
        return Clip(os.fspath(audio), AudioFile(Path(audio), rate=rate), rate=rate)
    if isinstance(audio, io.TextIOBase):
        raise AudioError("the file object", "broken", "is open as text. Open it with mode 'rb'")
    content = audio.read() if hasattr(audio, "read") else audio
    if isinstance(content, bytes | bytearray | memoryview):
        file = AudioFile(bytes(content), rate=rate)
        return Clip(file.name, file, rate=rate)
    return Clip(ARRAY, [from_array(audio, sample_rate, rate)], rate=rate)
