"""The front end of encoders that read samples directly."""

from typing import ClassVar, Literal

from pydantic import Field
from torch import Tensor

from wavesmith.audio.decode import MAX_RATE, MIN_RATE, SAMPLE_RATE
from wavesmith.nn.frontends.base import FrontEnd, FrontEndSettings, InputKind


class WaveformSettings(FrontEndSettings):
    output_kind: ClassVar[InputKind] = "waveform"
    kind: Literal["waveform"] = "waveform"
    """The samples themselves."""
    sample_rate: int = Field(SAMPLE_RATE, ge=MIN_RATE, le=MAX_RATE)
    """In Hz. Only an imported ONNX encoder may have another than 16,000."""

    @property
    def rate(self) -> int:
        return self.sample_rate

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
