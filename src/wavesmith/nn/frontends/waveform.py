"""The front end of encoders that read samples directly."""

from typing import ClassVar, Literal

from torch import Tensor

from wavesmith.nn.frontends.base import FrontEnd, FrontEndSettings, InputKind


class WaveformSettings(FrontEndSettings):
    output_kind: ClassVar[InputKind] = "waveform"
    kind: Literal["waveform"] = "waveform"
    """The samples themselves."""

    @property
    def hop(self) -> int:
        return 1

    def build(self) -> "Waveform":
        return Waveform()


class Waveform(FrontEnd):
    size = 1
    gives_spectrum = False

    def forward(self, waveforms: Tensor, lengths: Tensor | None = None) -> tuple[Tensor, Tensor | None]:
        return waveforms[:, :, None], lengths
