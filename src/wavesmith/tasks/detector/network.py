"""The deployable network."""

from typing import Annotated

from pydantic import Field
from torch import Tensor, nn

from wavesmith.models.store import SavedModel
from wavesmith.nn.layers import TdnnBlock, TimeConv
from wavesmith.nn.networks import AudioNetwork, FrameNetworkSettings
from wavesmith.settings import AUTO, Auto, Section
from wavesmith.tasks.detector.refusal import Refusal

_CONTEXT_DILATIONS = (1, 2, 4)
_RARE_LOGIT = -3.0


class HeadSettings(Section):
    context: int = Field(0, ge=0, le=1024)
    """The width of a few layers over time, between the encoder and the decisions. 0 is none."""
    subframes: Annotated[int, Field(ge=1, le=256)] | Auto = AUTO
    """Decisions for each of the encoder's frames. auto is enough to time the shortest events."""


class RefusalSettings(Section):
    enabled: bool | Auto = False
    """Lower the probabilities of sound that is far from the training events, and drop hits that are far less sure
    than the true ones in validation. auto does if some class has over 30 events."""


class DetectorNetworkSettings(FrameNetworkSettings):
    head: HeadSettings = HeadSettings()
    refusal: RefusalSettings = RefusalSettings()

    @property
    def step_seconds(self) -> float:
        """From one decision to the next."""
        return self.samples_a_frame / int(self.head.subframes) / self.features.rate


class DetectorNetwork(AudioNetwork):
    """(batch, samples) to logits, (batch, steps, classes). Step n speaks for the time from n to n + 1 steps."""

    def __init__(self, settings: DetectorNetworkSettings, classes: int) -> None:
        super().__init__(settings)
        size = settings.encoder.frame_size
        width = settings.head.context
        self.classes = classes
        self.narrow = TdnnBlock(TimeConv(size, width)) if width else None
        self.context = nn.ModuleList(
            TdnnBlock(TimeConv(width, width, 3, dilation=dilation)) for dilation in _CONTEXT_DILATIONS if width
        )
        self.head = nn.Linear(width or size, classes * int(settings.head.subframes))
        nn.init.constant_(self.head.bias, _RARE_LOGIT)
        self.refusal = Refusal(width or size, classes) if settings.refusal.enabled else None

    def forward(self, waveforms: Tensor, lengths: Tensor | None = None) -> Tensor:
        return self.from_features(*self.features(waveforms, lengths))

    def from_features(self, features: Tensor, lengths: Tensor | None) -> Tensor:
        frames = self.frames_from(features, lengths)
        logits = self.head(frames)
        if self.refusal is not None and not self.training:
            logits = logits - self.refusal(frames).repeat(1, 1, self.head.out_features // self.classes)
        return logits.reshape(frames.shape[0], -1, self.classes)

    def frames_from(self, features: Tensor, lengths: Tensor | None) -> Tensor:
        """What the last layer reads."""
        frames, lengths = self.encoder(features, lengths)
        if self.narrow is not None:
            frames = self.narrow(frames, lengths)
        for block in self.context:
            frames = frames + block(frames, lengths)
        return frames


def build(saved: SavedModel) -> DetectorNetwork:
    return DetectorNetwork(saved.card.tables(DetectorNetworkSettings, saved.folder), len(saved.card.labels))
