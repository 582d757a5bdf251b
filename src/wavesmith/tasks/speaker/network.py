"""The deployable network."""

from torch import Tensor, nn

from wavesmith.models.store import SavedModel
from wavesmith.nn.networks import ClipNetwork, ClipNetworkSettings
from wavesmith.tasks.speaker.backend import Backend, BackendSettings
from wavesmith.tasks.speaker.compensation import Compensation, CompensationSettings


class SpeakerNetworkSettings(ClipNetworkSettings):
    compensation: CompensationSettings = CompensationSettings()
    backend: BackendSettings = BackendSettings()


class SpeakerNetwork(ClipNetwork):
    """(batch, samples) at 16 kHz to unit vectors whose cosine is the score."""

    def __init__(self, settings: SpeakerNetworkSettings) -> None:
        super().__init__(settings)
        compensation = settings.compensation
        self.compensation = Compensation(int(compensation.inputs), self.size) if compensation.enabled else None
        self.backend = Backend(self.size, settings.backend)

    def transferable_parts(self) -> dict[str, nn.Module]:
        own: dict[str, nn.Module] = {} if self.compensation is None else {"compensation.": self.compensation}
        return super().transferable_parts() | own

    def project(self, pooled: Tensor) -> Tensor:
        vectors = super().project(pooled)
        return vectors if self.compensation is None else vectors + self.compensation(pooled)

    def forward(self, waveforms: Tensor, lengths: Tensor | None = None) -> Tensor:
        return self.backend(self.embed(waveforms, lengths))


def build(saved: SavedModel) -> SpeakerNetwork:
    return SpeakerNetwork(saved.card.tables(SpeakerNetworkSettings, saved.folder))
