"""The detector task's settings."""

from typing import Annotated, Self

from pydantic import Field, PositiveFloat, model_validator

from wavesmith.augment.backgrounds import BackgroundSettings
from wavesmith.data.settings import GroupedDataSettings
from wavesmith.settings import AUTO, Auto, Section, Share
from wavesmith.tasks.common.audio_settings import AudioTaskSettings
from wavesmith.tasks.detector.network import DetectorNetworkSettings


class DataSettings(GroupedDataSettings):
    regions: str | None = None
    """A UEM file of the regions that were annotated. Unset takes those in DATA's folder, if there are any."""
    ignore: tuple[str, ...] = ()
    """Labels that are no events, such as one for silence."""
    partly_labelled: bool = False
    """Whether unmarked audio may hold events too. A reviewed table is always read so."""
    hold_out_from: int = Field(0, ge=0)
    """With fewer events than this, all are trained on and none is held out. A validation with under a quarter as many
    chooses neither the model nor its thresholds."""


class BatchSettings(Section):
    size: Annotated[int, Field(ge=2)] | Auto = AUTO
    """Crops in one process's batch."""
    crop_seconds: Annotated[float, Field(ge=0.02, le=120)] | Auto = AUTO
    """The length of a crop."""
    events: Share = 0.5
    """The share of crops that are placed on an event, so that rare ones are met. The others fall anywhere."""
    balance: Share = 0.5
    """For the crops that are placed on an event: 0 draws every event equally often, and 1 every class."""
    mixed: Share | Auto = 0.0
    """The share of crops into which copies of the training events are mixed. auto is more for fewer events, and most
    for tight clips."""


class ScoringSettings(Section):
    collar: PositiveFloat | Auto = AUTO
    """The seconds by which a found event's start may be off. auto is 0.2, or a quarter of the median event if that
    is less, or a fiftieth of it if that is more."""
    onsets_only: bool = False
    """Whether only starts are judged. If not, an event's end must be within the collar too, or within a fifth of the
    event's length."""
    segment_seconds: PositiveFloat = 1.0
    """The length of the segments over which segment F1 is counted."""


class SelectionSettings(Section):
    enabled: bool = False
    """Try several models briefly, and go on with the best. Each --init is one more candidate."""
    encoders: tuple[str, ...] = ()
    """The models to try as frozen encoders, beside the network that the other settings describe."""


class DetectorSettings(DetectorNetworkSettings, AudioTaskSettings):
    data: DataSettings = DataSettings()
    batch: BatchSettings = BatchSettings()
    scoring: ScoringSettings = ScoringSettings()
    selection: SelectionSettings = SelectionSettings()
    background: BackgroundSettings = BackgroundSettings()

    @model_validator(mode="after")
    def _times_stay(self) -> Self:
        augment = self.augment
        if augment.copies or augment.time_warp or augment.babble or augment.tempo != (1, 1):
            raise ValueError("augment.copies, tempo, time_warp and babble would move events or add some")
        return self
