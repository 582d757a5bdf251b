"""The [augment] table."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, model_validator

from wavesmith.nn.frontends.base import FrontEndSettings
from wavesmith.settings import Section, Share

Tempo = Annotated[float, Field(ge=0.5, le=2)]


_SPECTRAL_KEYS = ("band_masks", "time_masks", "colour_db", "tempo", "time_warp", "band_shift")


class AugmentSettings(Section):
    copies: bool = False
    """Join each batch with five altered copies: drops, speed and drops, noise, reverberation, and both.
    Otherwise clips are altered in place, as often as `noise` and `reverb` say."""
    noise: Share = 0.0
    """The share of clips that get noise."""
    reverb: Share = 0.0
    """The share of clips that get reverberation."""
    snr_db: tuple[float, float] = (0.0, 15.0)
    """The range of signal-to-noise ratios (SNR), by energy."""
    babble: Share = 0.0
    """The share of noises that are a mix of other training clips."""
    generated: Literal["plain", "varied"] = "plain"
    """What is generated: plain is smooth noise and small rooms, and varied adds hum, clatter, narrow bands, halls and
    distant voices."""
    noise_folder: str | None = None
    """Your own noise recordings, in place of generated noise."""
    impulse_folder: str | None = None
    """Your own room impulse responses (RIRs), in place of generated rooms."""
    telephone: Share = 0.0
    """The share of clips cut to a telephone's band: from between 150 and 450 Hz, to between 3 and 4 kHz."""
    bandpass: Share = 0.0
    """The share of clips cut to a random band: from between 30 and 600 Hz, to between 2.5 and 8 kHz."""
    codec: Share = 0.0
    """The share of clips that get the noise and the spectral holes of a lossy codec."""
    band_masks: NonNegativeInt = 0
    """SpecAugment: the number of masks that each hide some frequency bands."""
    band_mask_width: NonNegativeInt = 8
    """The most bands that one such mask hides."""
    time_masks: NonNegativeInt = 0
    """SpecAugment: the number of masks that each hide a stretch of time."""
    time_mask_width: NonNegativeInt = 10
    """The most frames that one time mask hides."""
    colour_db: NonNegativeFloat = 0.0
    """Random equalisation: the size, in decibels, of a smooth change to each clip's frequency response."""
    gain_db: tuple[float, float] = (0.0, 0.0)
    """The range of random changes in level, in decibels."""
    tempo: tuple[Tempo, Tempo] = (1.0, 1.0)
    """The range of random factors on the tempo. Pitch stays as it is."""
    time_warp: NonNegativeInt = 0
    """SpecAugment: the most frames by which a point of the clip moves."""
    band_shift: NonNegativeFloat = 0.0
    """The most bands by which the spectrum moves up or down."""

    def unused(self, features: FrontEndSettings) -> dict[str, str]:
        """The keys that can have no effect, and why."""
        unused: dict[str, str] = {}
        if self.copies:
            unused |= dict.fromkeys(("noise", "reverb"), "with augment.copies, every batch gets both")
        if not features.is_logarithmic:
            unused["colour_db"] = "it needs features in decibels"
        if features.output_kind != "spectrum":
            unused |= dict.fromkeys(_SPECTRAL_KEYS, "this encoder reads samples, so there is no spectrum to alter")
        return {f"augment.{key}": reason for key, reason in unused.items()}

    @model_validator(mode="after")
    def _folders_are_used(self) -> Self:
        for folder, share in (("noise_folder", "noise"), ("impulse_folder", "reverb")):
            if getattr(self, folder) and not (self.copies or getattr(self, share)):
                raise ValueError(f"{folder} would go unused; set augment.{share} above 0")
        return self

    @model_validator(mode="after")
    def _one_band_a_clip(self) -> Self:
        if self.telephone + self.bandpass > 1:
            raise ValueError("a clip gets one band, so telephone and bandpass may add up to 1 at most")
        return self
