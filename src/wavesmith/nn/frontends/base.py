"""What every front end declares."""

from abc import abstractmethod
from typing import ClassVar, Literal

from torch import Tensor, nn

from wavesmith.settings import Section

InputKind = Literal["spectrum", "waveform", "current"]


class FrontEnd(nn.Module):
    """It has no trained weights, always computes in float32, and is never quantised."""

    size: int
    """The features in a frame."""
    gives_spectrum = True
    is_logarithmic = True
    """Whether a change of frequency response adds to its output."""

    @abstractmethod
    def forward(self, waveforms: Tensor, lengths: Tensor | None = None) -> tuple[Tensor, Tensor | None]:
        """(batch, samples) to (batch, frames, size), and each clip's count of frames if there is padding."""


class FrontEndSettings(Section):
    output_kind: ClassVar[InputKind] = "spectrum"

    @property
    def is_logarithmic(self) -> bool:
        return True

    @abstractmethod
    def build(self) -> FrontEnd: ...
