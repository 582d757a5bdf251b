"""The deployable network."""

from pydantic import Field
from torch import Tensor, nn

from wavesmith.models.store import SavedModel
from wavesmith.settings import Section
from wavesmith.tasks.basecaller.networks.crf_head import CrfSettings
from wavesmith.tasks.basecaller.networks.ctc_head import CtcSettings
from wavesmith.tasks.basecaller.networks.level_net import LevelNetSettings
from wavesmith.tasks.basecaller.networks.quartznet import QuartzNetSettings
from wavesmith.tasks.basecaller.networks.serial import SerialSettings
from wavesmith.tasks.basecaller.networks.windowed_transformer import WindowedTransformerSettings
from wavesmith.tasks.basecaller.reads.scaling import SignalSettings

AnyCurrentEncoder = LevelNetSettings | QuartzNetSettings | SerialSettings | WindowedTransformerSettings


class BasecallerNetworkSettings(Section):
    signal: SignalSettings = SignalSettings()
    encoder: AnyCurrentEncoder = Field(LevelNetSettings(), discriminator="kind")
    head: CtcSettings | CrfSettings = Field(CrfSettings(), discriminator="kind")


class BasecallerNetwork(nn.Module):
    """Scaled current, (batch, samples), to the head's scores, (batch, frames, scores). It takes no padding."""

    def __init__(self, settings: BasecallerNetworkSettings) -> None:
        super().__init__()
        self.spike_limit = settings.signal.spike_limit
        self.encoder = settings.encoder.build(1)
        self.head = settings.head.build(settings.encoder.frame_size)

    def forward(self, signals: Tensor, lengths: None = None) -> Tensor:
        return self.head(self.encode(signals))

    def encode(self, signals: Tensor) -> Tensor:
        if self.spike_limit:
            signals = signals.clamp(-self.spike_limit, self.spike_limit)
        frames: Tensor = self.encoder(signals[:, :, None])[0]
        return frames


def build(saved: SavedModel) -> BasecallerNetwork:
    return BasecallerNetwork(saved.card.tables(BasecallerNetworkSettings, saved.folder))
