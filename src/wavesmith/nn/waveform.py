"""The front end of encoders that read samples directly."""

from typing import Literal

from torch import Tensor, nn

from wavesmith.settings import Section


class WaveformSettings(Section):
    kind: Literal["waveform"] = "waveform"
    """The samples themselves."""

    @property
    def hop(self) -> int:
        return 1

    def build(self) -> "Waveform":
        return Waveform()


class Waveform(nn.Module):
    size = 1

    def forward(self, waveforms: Tensor, lengths: Tensor | None = None) -> tuple[Tensor, Tensor | None]:
        return waveforms[:, :, None], lengths


def check_pairing(features: str, encoder: str) -> None:
    if (features == "waveform") != (encoder == "pase") and encoder != "custom":
        raise ValueError('features.kind = "waveform" and encoder.kind = "pase" go together')
