"""The deployable network."""

from torch import Tensor

from wavesmith.nn.networks import ClipNetwork, ClipNetworkSettings
from wavesmith.tasks.speaker.backend import Backend, BackendSettings


class SpeakerNetworkSettings(ClipNetworkSettings):
    backend: BackendSettings = BackendSettings()


class SpeakerNetwork(ClipNetwork):
    """(batch, samples) at 16 kHz to unit vectors whose cosine is the score."""

    def __init__(self, settings: SpeakerNetworkSettings) -> None:
        super().__init__(settings)
        self.backend = Backend(self.size, settings.backend)

    def forward(self, waveforms: Tensor, lengths: Tensor | None = None) -> Tensor:
        return self.backend(self.embed(waveforms, lengths))
