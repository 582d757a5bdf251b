"""The settings of the distortions, in the order in which they are applied."""

from typing import Annotated

from pydantic import Field, NonNegativeFloat, PositiveFloat

from wavesmith.settings import Section

Speed = Annotated[float, Field(ge=0.5, le=2)]


class Distortion(Section):
    chance: float = Field(0.0, ge=0, le=1)
    """The share of chunks that get this distortion."""


class Filtering(Distortion):
    folder: str | None = None
    """Your own impulse responses (audio, .npy, .mat, or numbers as text), in place of generated ones."""
    files: tuple[str, ...] = ()
    """The names of the files to take from `folder`. An empty list takes all."""


class Noise(Distortion):
    sources: tuple[str, ...] = ()
    """Folders or manifests of your own noise, in place of generated noise."""
    snr_db: tuple[float, ...] = Field((0.0, 5.0, 10.0), min_length=1)
    """The signal-to-noise ratios to choose from, in decibels of energy."""


class Overlap(Distortion):
    source: str | None = None
    """A folder or list of other speech. Unset takes it from the training data."""
    root: str | None = None
    """The folder in which the relative paths of `source` start."""
    snr_db: tuple[float, ...] = Field((5.0, 7.5, 10.0), min_length=1)
    """The ratios of the chunk's energy to the other voice's, in decibels, to choose from."""
    reverb: bool = True
    """Whether the other voice sounds through a room."""


class SpeedChange(Distortion):
    range: tuple[Speed, Speed] = (0.85, 1.15)
    """The slowest and the fastest playback speed, in steps of 0.05."""


class Resampling(Distortion):
    factors: tuple[Annotated[float, Field(ge=1)], ...] = Field((4.0,), min_length=1)
    """The factors by which the sample rate may be divided."""


class Clipping(Distortion):
    factors: tuple[PositiveFloat, ...] = Field((0.1, 0.3, 0.5), min_length=1)
    """The levels to clip at, as shares of the chunk's highest and lowest sample, to choose from."""


class Chopping(Distortion):
    seconds: tuple[tuple[PositiveFloat, NonNegativeFloat], ...] = Field(((0.05, 0.025), (0.1, 0.05)), min_length=1)
    """Pairs of a mean and a standard deviation for the length of a silenced span, to choose from."""
    most: int = Field(5, ge=1, le=100)
    """The most spans that are silenced in a chunk."""


class Distortions(Section):
    reverb: Filtering = Filtering()
    """A room's reverberation."""
    overlap: Overlap = Overlap()
    """Another voice in the background."""
    noise: Noise = Noise()
    """Added noise."""
    speed: SpeedChange = SpeedChange()
    """Faster or slower playback."""
    resample: Resampling = Resampling()
    """The loss of high frequencies by a lower sample rate."""
    clip: Clipping = Clipping()
    """Flattened peaks."""
    codec: Distortion = Distortion()
    """The damage of a speech codec of low bit rate."""
    chop: Chopping = Chopping()
    """Silenced spans of speech."""
    band_drop: Filtering = Filtering()
    """The loss of one band of frequencies."""
    narrowband: Filtering = Filtering()
    """Only a band like a telephone's is kept."""
