"""The methods by which a speaker model diarizes."""

from pathlib import Path
from typing import TypedDict, Unpack, cast

import numpy as np

from wavesmith.apps.diarization.diarizer import Diarizer, Namer
from wavesmith.apps.diarization.evaluation import DiarizationEvaluation, evaluate
from wavesmith.apps.diarization.results import Diarization
from wavesmith.apps.diarization.sources import Channels, listed, opened
from wavesmith.apps.gallery.people import Gallery
from wavesmith.audio.clips import Audio
from wavesmith.audio.decode import SAMPLE_RATE
from wavesmith.console import warn
from wavesmith.errors import WavesmithError, some_of
from wavesmith.inference.inputs import Results
from wavesmith.inference.segmentation import SegmentationModel
from wavesmith.tasks.speaker.model import SpeakerModel


class DiarizationOptions(TypedDict, total=False):
    speakers: int | None
    """How many there are. Without it, or the two bounds, the number is found."""
    min_speakers: int | None
    """The fewest that there may be."""
    max_speakers: int | None
    """The most that there may be."""
    segmentation: SegmentationModel | None
    """From `wavesmith.load`. With one, turns may overlap."""
    channels: Channels
    """auto, mix or split. auto takes them apart if they carry different people."""


class NamingOptions(DiarizationOptions, total=False):
    gallery: Gallery | None
    """From `wavesmith.load`. Its people's turns get their names."""
    false_accept: float | None
    """The share of strangers who get a name, as for `identify`."""
    threshold: float | None
    """The least score that gets a name, set by hand."""


class DiarizingModel(SpeakerModel):
    def diarize(self, audio: Audio, *, sample_rate: int = SAMPLE_RATE, **options: Unpack[NamingOptions]) -> Diarization:
        """Who speaks when. A recording with no speech has no turns.

        >>> for start, end, speaker in model.diarize("meeting.m4a", max_speakers=6).turns: ...
        """
        diarizer = self._diarizer(options)
        with opened(audio, sample_rate, diarizer.channels) as source:
            result = diarizer.diarize(source)
        warn(*result.warnings)
        return result

    def diarize_all(self, *inputs: str | Path, **options: Unpack[NamingOptions]) -> Results[Diarization]:
        """By id, for files, folders and manifests. Unusable recordings are reported and left out."""
        return self._diarizer(options).diarize_all(listed(inputs))

    def evaluate_diarization(
        self, data: str | Path, *, collar: float = 0.0, **options: Unpack[DiarizationOptions]
    ) -> DiarizationEvaluation:
        """DER on a folder of recordings with RTTM files, within the regions of any UEM files there."""
        return evaluate(self._diarizer(cast(NamingOptions, options)), Path(data), collar)

    def _diarizer(self, options: NamingOptions) -> Diarizer:
        if unknown := options.keys() - NamingOptions.__optional_keys__:
            raise WavesmithError(f"Diarization has no option {some_of(sorted(unknown))}.")
        if self._rate != SAMPLE_RATE:
            raise WavesmithError(f"Diarization needs a model at 16 kHz, and this one is at {self._rate:,} Hz.")
        least = options.get("min_speakers")
        most = options.get("max_speakers")
        if options.get("speakers") is not None:
            if least is not None or most is not None:
                raise WavesmithError("Give --speakers, or --min-speakers and --max-speakers, not both.")
            least = most = options["speakers"]
        segmentation = options.get("segmentation")
        if segmentation is not None and not isinstance(segmentation, SegmentationModel):
            raise WavesmithError("The segmentation must be a segmentation model, as wavesmith.load(FOLDER) opens it.")
        return Diarizer(self._runtime, segmentation, least, most, options.get("channels", "auto"), self._namer(options))

    def _namer(self, options: NamingOptions) -> Namer | None:
        gallery = options.get("gallery")
        false_accept = options.get("false_accept")
        threshold = options.get("threshold")
        if gallery is None:
            if false_accept is not None or threshold is not None:
                raise WavesmithError("--false-accept and --threshold say when to give a name, and need --gallery.")
            return None
        if isinstance(gallery, str | Path):
            raise WavesmithError("The gallery must be opened first, with wavesmith.load(FOLDER).")
        model = gallery.use_model(self)
        gallery.operating_point(false_accept, threshold)  # a rate that is refused is refused before the work

        def name(samples: np.ndarray) -> tuple[str | None, float]:
            (match,) = gallery.match(model.embed(samples)[None], false_accept=false_accept, threshold=threshold)
            return match.name, match.score

        return name
