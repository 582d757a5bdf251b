"""What every front end declares."""

from abc import abstractmethod
from typing import Annotated, ClassVar, Literal

from pydantic import Field
from torch import Tensor, nn

from wavesmith.audio.decode import LOWEST_SOUND_RATE, MAX_RATE, MIN_RATE, SAMPLE_RATE
from wavesmith.settings import AUTO, Auto, Section, Table

InputKind = Literal["spectrum", "waveform", "current"]
_SAMPLES_AT_1_KHZ = 128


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
    def rate(self) -> int:
        return SAMPLE_RATE

    @property
    def is_logarithmic(self) -> bool:
        return True

    @property
    def removes_level(self) -> bool:
        return False

    @abstractmethod
    def build(self) -> FrontEnd: ...


class AnyRateSettings(FrontEndSettings):
    """Of a front end that is not bound to 16 kHz."""

    sample_rate: Annotated[int, Field(ge=MIN_RATE, le=MAX_RATE)] | Auto = SAMPLE_RATE
    """The model's sample rate, in Hz. auto chooses it from where the data's energy lies. The other keys of [features]
    follow it, unless you set them."""
    window: int
    hop: int

    @property
    def rate(self) -> int:
        return SAMPLE_RATE if self.sample_rate == AUTO else self.sample_rate

    def at_rate(self, rate: int) -> Table:
        """The keys that follow the rate. High sounds change faster, so frames get shorter as well as wider."""
        if rate < LOWEST_SOUND_RATE:  # A machine's tones are steady and close together, and need long windows.
            window = max(8 * round(_SAMPLES_AT_1_KHZ * (rate / 1000) ** 0.5 / 8), 64)
            return {"window": window, "hop": window // 4}
        growth = (rate / self.rate) ** 0.5
        return {"window": 2 * round(self.window * growth / 2), "hop": round(self.hop * growth)}
