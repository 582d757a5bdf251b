"""Which recordings go into a batch."""

import numpy as np

from wavesmith.console import note
from wavesmith.engine.recipe import BatchKey
from wavesmith.errors import WavesmithError
from wavesmith.tasks.speaker.settings import Ge2eLossSettings, SpeakerSettings


class Sampler:
    """Recordings by their length or, for the GE2E loss, as rows of several crops of one speaker."""

    def __init__(self, settings: SpeakerSettings, speakers: np.ndarray, lengths: np.ndarray, processes: int) -> None:
        self.crops = settings.loss.crops if isinstance(settings.loss, Ge2eLossSettings) else 1
        self.rows = int(settings.batch.size) // self.crops
        self.recordings = np.split(np.argsort(speakers, kind="stable"), np.cumsum(np.bincount(speakers))[:-1])
        """Those of each speaker."""
        self._cumulative_weights = np.cumsum(
            lengths / np.bincount(speakers, lengths)[speakers] ** settings.batch.balance
        )
        if self.crops > 1 and self.rows > (most := len(self.recordings) // processes):
            note(f"No speaker may be in a batch twice, so each holds {most} speakers, not {self.rows}.")
            self.rows = most
        if self.rows * processes < 2 or self.rows < len(settings.batch.speeds):
            raise WavesmithError(
                f"A batch would hold {self.rows} speakers. It needs two, and one for each of batch.speeds. "
                "Raise batch.size, lower loss.crops, or use fewer processes."
            )

    def indices(self, key: BatchKey, random: np.random.Generator) -> np.ndarray:
        """(rows, crops)."""
        if self.crops == 1:
            places = random.random((self.rows, 1)) * self._cumulative_weights[-1]
            return np.searchsorted(self._cumulative_weights, places)
        # All processes deal from one hand, since their speakers are each other's negatives.
        shared = BatchKey(key.seed, key.index, rank=key.processes).random()
        hand = shared.choice(len(self.recordings), (key.processes, self.rows), replace=False)[key.rank]
        return np.array([np.resize(random.permutation(self.recordings[speaker]), self.crops) for speaker in hand])
