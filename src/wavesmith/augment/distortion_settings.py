"""The settings of the distortions, in the order in which they are applied."""

from typing import Annotated

from pydantic import Field, NonNegativeFloat, PositiveFloat

from wavesmith.settings import Section

Speed = Annotated[float, Field(ge=0.5, le=2)]


class Distortion(Section):
    chance: float = Field(0.0, ge=0, le=1)
    """The share of chunks that get it."""


class Filtering(Distortion):
    folder: str | None = None
    """Your own impulse responses (audio, .npy, .mat, or numbers as text), in place of generated ones."""
    files: tuple[str, ...] = ()
    """The names to take from that folder. None takes all."""


class Noise(Distortion):
    sources: tuple[str, ...] = ()
    """Folders or manifests of your own noise, in place of generated noise."""
    snr_db: tuple[float, ...] = Field((0.0, 5.0, 10.0), min_length=1)
    """The energy ratios to choose from."""


class Overlap(Distortion):
    source: str | None = None
    """A folder or list of other speech. Unset takes it from the training data."""
    root: str | None = None
    """Where that list's relative paths start."""
    snr_db: tuple[float, ...] = Field((5.0, 7.5, 10.0), min_length=1)
    """The energy ratios to choose from."""
    reverb: bool = True
    """Whether the other voice sounds through a room."""


class SpeedChange(Distortion):
    range: tuple[Speed, Speed] = (0.85, 1.15)
    """The slowest and the fastest, in steps of 0.05."""


class Resampling(Distortion):
    factors: tuple[Annotated[float, Field(ge=1)], ...] = Field((4.0,), min_length=1)
    """By how much the sample rate may be divided."""


class Clipping(Distortion):
    factors: tuple[PositiveFloat, ...] = Field((0.1, 0.3, 0.5), min_length=1)
    """The shares of each extreme to choose from."""


class Chopping(Distortion):
    seconds: tuple[tuple[PositiveFloat, NonNegativeFloat], ...] = Field(((0.05, 0.025), (0.1, 0.05)), min_length=1)
    """The means and deviations of a span's length to choose from."""
    most: int = Field(5, ge=1, le=100)
    """The most spans in a chunk."""


class Distortions(Section):
    reverb: Filtering = Filtering()
    overlap: Overlap = Overlap()
    noise: Noise = Noise()
    speed: SpeedChange = SpeedChange()
    resample: Resampling = Resampling()
    clip: Clipping = Clipping()
    codec: Distortion = Distortion()
    chop: Chopping = Chopping()
    band_drop: Filtering = Filtering()
    narrowband: Filtering = Filtering()
