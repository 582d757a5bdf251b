"""From a voice to a name, at a false-accept rate."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wavesmith.apps.gallery.cohort import Cohort
from wavesmith.apps.gallery.survey import FALSE_ACCEPT, OperatingPoint, Survey, for_rate
from wavesmith.apps.gallery.voices import Voices
from wavesmith.audio.clips import Clip
from wavesmith.digests import digest
from wavesmith.inference.audio_work import AudioWork
from wavesmith.inference.work import as_json
from wavesmith.notices import Notice
from wavesmith.tasks.speaker.hearing import Heard, hearing_pipeline
from wavesmith.tasks.speaker.model import SpeakerModel
from wavesmith.tasks.speaker.scoring import check_operating_point
from wavesmith.tasks.speaker.verification import Verdict, require_speech


@dataclass(frozen=True)
class Match:
    name: str | None
    """None for someone unknown."""
    score: float
    """The cosine with the mean of the nearest person's vectors."""


@dataclass(frozen=True)
class Namer:
    """A gallery's people as they were when it was made, and the score that gets a name."""

    model: SpeakerModel
    voices: Voices
    point: OperatingPoint
    cohort: Cohort | None
    """None if the threshold was set by hand, or the people are few."""

    @classmethod
    def of(
        cls,
        model: SpeakerModel,
        content: tuple[Voices, Survey, Cohort | None],
        false_accept: float | None,
        threshold: float | None,
        is_claimed: bool = False,
    ) -> "Namer":
        """A stranger who claims a name is compared with one person, and any other with all."""
        check_operating_point(false_accept, threshold)
        voices, survey, cohort = content
        if threshold is not None:
            return cls(model, voices, OperatingPoint(threshold), None)
        calibrated = model._calibration.strangers if model._calibration else None
        compared = 1 if is_claimed else len(voices.names)
        return cls(model, voices, for_rate(false_accept or FALSE_ACCEPT, compared, voices, survey, calibrated), cohort)

    @property
    def identity(self) -> str:
        """Changes whenever a name might."""
        text = ascii((self.voices.speakers, self.point, self.cohort is None))
        return digest(text.encode() + self.voices.vectors.tobytes() + self.voices.seconds.tobytes())

    @property
    def notices(self) -> Sequence[Notice]:
        return self.point.warnings

    def thresholds(self, vectors: np.ndarray, seconds: Sequence[float]) -> np.ndarray:
        """For each vector, which is of that much speech. With none, no score is enough."""
        least = np.full(len(vectors), self.point.threshold)
        if self.cohort:
            least = self.cohort.thresholds(self.point.threshold, vectors)
        if self.model._calibration and self.point.calibrated is not None:
            enrolled = float(np.median(self.voices.seconds))
            raised = [self.model._calibration.for_lengths(self.point.calibrated, (enrolled, own)) for own in seconds]
            least = np.maximum(least, raised)
        return np.where(np.array(seconds) > 0, least, math.inf)

    def matches(self, vectors: np.ndarray, seconds: Sequence[float]) -> list[Match]:
        people, scores = self.voices.nearest(vectors)
        rows = zip(people.tolist(), scores.tolist(), self.thresholds(vectors, seconds).tolist(), strict=True)
        return [Match(self.voices.names[person] if score >= least else None, score) for person, score, least in rows]

    def nearest(self, vectors: np.ndarray) -> list[str]:
        return [self.voices.names[person] for person in self.voices.nearest(vectors)[0]]

    def scores(self, vectors: np.ndarray, name: str) -> np.ndarray:
        return vectors @ self.voices.centres[self.voices.names.index(name)]

    def name(self, samples: np.ndarray) -> tuple[str | None, float]:
        """For one person's speech, without its pauses."""
        (match,) = self.matches(self.model.embed(samples)[None], [len(samples) / self.model._rate])
        return match.name, match.score

    def identifying(self, one_voice: bool) -> AudioWork[Match]:
        def finish(clip: Clip, heard: Heard) -> Match:
            if not heard.seconds:
                clip.notices.append(Notice("no_speech", f"{clip.name}: holds no speech, so it is given no name."))
            return self.matches(heard.vector[None], [heard.seconds])[0]

        pipeline = hearing_pipeline(self.model._pipeline, one_voice).then(finish)
        settings = {"names": self.identity, "one_voice": one_voice}
        return AudioWork(self.model._saved.card, pipeline, as_json(Match), settings, self.notices)

    def verdict(self, name: str, clip: Clip, one_voice: bool) -> Verdict:
        """A claim fails if another enrolled person fits the voice better."""
        speech = require_speech(clip)
        clip.notices.extend(self.notices)
        (heard,) = hearing_pipeline(self.model._pipeline, one_voice).run([clip])
        scores = (self.voices.centres @ heard.vector).clip(-1, 1)
        score = float(scores[self.voices.names.index(name)])
        (least,) = self.thresholds(heard.vector[None], [heard.seconds]).tolist()
        least = max(least, float(np.delete(scores, self.voices.names.index(name)).max(initial=-1)))
        return Verdict(score, None, score >= least, (speech,), tuple(clip.warnings), least)
