"""The speaker model that `load` returns, which can diarize too."""

from pathlib import Path
from typing import Unpack

from wavesmith.apps.diarization.diarizer import diarization_work
from wavesmith.apps.diarization.evaluation import DiarizationEvaluation, evaluate
from wavesmith.apps.diarization.results import Diarization
from wavesmith.audio.clips import Audio
from wavesmith.audio.decode import SAMPLE_RATE
from wavesmith.inference.audio_work import Results
from wavesmith.inference.options import DiarizeOptions, TurnOptions
from wavesmith.options import check_options, only
from wavesmith.tasks.speaker.model import SpeakerModel as Embedder


class SpeakerModel(Embedder):
    def diarize(
        self, audio: Audio, *, sample_rate: int = SAMPLE_RATE, **options: Unpack[DiarizeOptions]
    ) -> Diarization:
        """Who speaks when. A recording with no speech has no turns. `segmentation` and `gallery` come from `load`.

        >>> for start, end, speaker in model.diarize("meeting.m4a", max_speakers=6).turns: ...
        """
        return diarization_work(self, options).of_one(audio, sample_rate)

    def diarize_all(self, *inputs: str | Path, **options: Unpack[DiarizeOptions]) -> Results[Diarization]:
        """By id, for files, folders and manifests. Unusable recordings are reported and left out."""
        return diarization_work(self, options).of_all(inputs)

    def evaluate_diarization(
        self, data: str | Path, *, collar: float = 0.0, **options: Unpack[TurnOptions]
    ) -> DiarizationEvaluation:
        """DER on a folder of recordings with RTTM files, within the regions of any UEM files there."""
        check_options(TurnOptions, options)
        return evaluate(diarization_work(self, only(TurnOptions, options)), Path(data), collar)
