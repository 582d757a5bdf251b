"""Choosing the sizes that were left "auto"."""

from wavesmith.engine.world import World
from wavesmith.settings import fill_auto
from wavesmith.tasks.speaker.settings import SpeakerSettings


def choose_sizes(settings: SpeakerSettings, data_seconds: float, world: World) -> SpeakerSettings:
    return fill_auto(settings, {"encoder.channels": 128, "encoder.pooled": 384, "batch.size": 64})
