"""What each kind of model offers. A function's name is its path, and its docstring its description."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Annotated, Any

from fastapi import File, Form, UploadFile

from wavesmith.audio.decode import SAMPLE_RATE
from wavesmith.errors import WavesmithError
from wavesmith.serving import answers
from wavesmith.serving.uploads import Upload, read_upload

FEATURES_SECONDS = 60
"""A second of frames is tens of thousands of numbers."""
_MOST_CLIPS = 20

Audio = Annotated[UploadFile, File(description="An audio or video file")]
FalseAccept = Annotated[float | None, Form(gt=0, lt=1, description="The share of strangers who may pass")]
Score = Annotated[float | None, Form(ge=-1, le=1, description="The least score that passes, set by hand")]
Count = Annotated[int | None, Form(ge=1, le=100)]


@dataclass(frozen=True)
class Operations:
    model: Any
    gallery: Any
    """None, like the segmentation, if there is none."""
    segmentation: Any
    most_seconds: float

    def offered(self) -> list[Callable[..., answers.Answer]]:
        if self.model.task == "speaker":
            own: list[Callable[..., answers.Answer]] = [self.identify, self.enrol] if self.gallery else []
            return [*own, self.verify, self.embed, *([self.diarize] if self.model._rate == SAMPLE_RATE else [])]
        by_task: dict[str, Callable[..., answers.Answer]] = {
            "classifier": self.classify,
            "detector": self.detect,
            "pretrain": self.features,
        }
        return [by_task.get(self.model.task, self.predict)]

    def embed(self, file: Audio) -> answers.Embedding:
        """The recording's unit vector. The dot product of two is their score."""
        upload = self._read(file)
        vector = self.model.embed(upload.samples, sample_rate=self.model._rate)
        return answers.Embedding(embedding=vector.tolist(), warnings=upload.warnings)

    def verify(
        self,
        file: Annotated[list[UploadFile], File(min_length=2, max_length=2, description="Two audio or video files")],
        false_accept: FalseAccept = None,
        threshold: Score = None,
    ) -> answers.Verdict:
        """Whether one person speaks in both recordings."""
        first, second = self._read_all(file)
        point = {"false_accept": false_accept, "threshold": threshold}
        verdict = self.model.verify(first.samples, second.samples, sample_rate=self.model._rate, **point)
        return answers.Verdict(**asdict(verdict) | {"warnings": [*first.warnings, *second.warnings, *verdict.warnings]})

    def identify(self, file: Audio, false_accept: FalseAccept = None, threshold: Score = None) -> answers.Match:
        """Who of the gallery speaks. The name is null for someone unknown."""
        upload = self._read(file)
        point = {"false_accept": false_accept, "threshold": threshold}
        match = self.gallery.identify(upload.samples, sample_rate=self.model._rate, **point)
        doubts = self.gallery._operating_point(*self.gallery._content(), **point).warnings
        return answers.Match(**asdict(match), warnings=[*upload.warnings, *doubts])

    def enrol(
        self,
        file: Annotated[list[UploadFile], File(min_length=1, max_length=_MOST_CLIPS, description="One person's clips")],
        name: Annotated[str, Form(min_length=1, max_length=200)],
    ) -> answers.Enrolment:
        """Add these clips' vectors to the gallery: all of them, or none. They are on disk when the answer comes."""
        if not (name.strip() and name.isprintable()):
            raise WavesmithError("The name must be printable text, and not blank.")
        uploads = self._read_all(file)
        added = self.gallery._enrol_samples(name.strip(), [(upload.name, upload.samples) for upload in uploads])
        return answers.Enrolment(**added | {"warnings": [w for u in uploads for w in u.warnings] + added["warnings"]})

    def diarize(
        self, file: Audio, speakers: Count = None, min_speakers: Count = None, max_speakers: Count = None
    ) -> answers.Diarization:
        """Who speaks when. The gallery's people, if there is one, get their names."""
        counts = {"speakers": speakers, "min_speakers": min_speakers, "max_speakers": max_speakers}
        # From the file itself, since its channels may hold different people.
        found = self.model.diarize(
            self._read(file).content, gallery=self.gallery, segmentation=self.segmentation, **counts
        )
        return answers.Diarization(
            turns=[answers.Turn(start=turn.start, end=turn.end, speaker=turn.speaker) for turn in found.turns],
            speakers=[answers.Speaker(**asdict(speaker)) for speaker in found.speakers],
            warnings=found.warnings,
        )

    def classify(self, file: Audio) -> answers.Prediction:
        """The recording's label, and each class's probability."""
        upload = self._read(file)
        prediction = self.model.classify(upload.samples, sample_rate=self.model._rate)
        return answers.Prediction(**asdict(prediction), warnings=upload.warnings)

    def detect(self, file: Audio, threshold: Annotated[float | None, Form(gt=0, lt=1)] = None) -> answers.Detection:
        """The events in the recording. A threshold replaces those that were fitted for each class."""
        upload = self._read(file)
        events = self.model.detect(upload.samples, sample_rate=self.model._rate, threshold=threshold)
        return answers.Detection(
            events=[answers.Event(**event._asdict()) for event in events], warnings=upload.warnings
        )

    def features(self, file: Audio) -> answers.Features:
        """A vector for each frame."""
        upload = read_upload(file, SAMPLE_RATE, min(self.most_seconds, FEATURES_SECONDS))
        frames = self.model.features(upload.samples).tolist()
        return answers.Features(features=frames, frame_seconds=self.model.frame_seconds, warnings=upload.warnings)

    def predict(self, file: Audio) -> answers.Outputs:
        """The outputs of a task of your own."""
        upload = self._read(file)
        outputs = self.model.predict(upload.samples, sample_rate=self.model._rate)
        return answers.Outputs(outputs=outputs.tolist(), warnings=upload.warnings)

    def _read(self, file: UploadFile) -> Upload:
        return read_upload(file, self.model._rate, self.most_seconds)

    def _read_all(self, files: list[UploadFile]) -> list[Upload]:
        """The limit is on all of them together."""
        uploads: list[Upload] = []
        for file in files:
            used = sum(len(upload.samples) for upload in uploads) / self.model._rate
            uploads.append(read_upload(file, self.model._rate, self.most_seconds - used))
        return uploads
