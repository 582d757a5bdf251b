"""An open gallery: enrolling, removing and identifying people."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict

import numpy as np

from wavesmith.apps.gallery.checks import enrolment_warnings
from wavesmith.apps.gallery.folder import GalleryFolder
from wavesmith.apps.gallery.open_set import GalleryEvaluation, open_set_figures
from wavesmith.apps.gallery.passages import passage_pipeline
from wavesmith.apps.gallery.queries import Query, query_pipeline
from wavesmith.apps.gallery.survey import ENOUGH_PEOPLE, FALSE_ACCEPT, OperatingPoint, Survey, for_rate
from wavesmith.apps.gallery.voices import Voices
from wavesmith.audio.clips import Audio, Clip
from wavesmith.audio.decode import SAMPLE_RATE
from wavesmith.console import warn
from wavesmith.data.accents import composed
from wavesmith.data.corpus import Corpus, content_key, describe_problems
from wavesmith.data.recording import Problem
from wavesmith.data.scratch import scratch_corpus
from wavesmith.digests import digest
from wavesmith.errors import AudioError, WavesmithError, some_of
from wavesmith.inference.audio_work import AudioWork, Results
from wavesmith.inference.inputs import clips_of
from wavesmith.inference.loaded_model import ProblemEntry, options_for_test, problem_entries
from wavesmith.inference.work import as_json
from wavesmith.metrics.false_accepts import ScoreTail
from wavesmith.models.provenance import Provenance
from wavesmith.notices import Notice, as_notice
from wavesmith.tasks.speaker.scoring import check_operating_point, unit_length
from wavesmith.tasks.speaker.split import for_speakers, with_speakers
from wavesmith.timed import Annotation

if TYPE_CHECKING:
    from wavesmith.tasks.speaker.model import SpeakerModel

_MOST_WARNINGS_SHOWN = 20
_CANDIDATE = 0.6
"""Of the way from a stranger's usual score to the threshold."""


@dataclass(frozen=True)
class Match:
    name: str | None
    """None for someone unknown."""
    score: float
    """The cosine with the mean of the nearest person's vectors."""


@dataclass(frozen=True)
class Namer:
    """A gallery's people as they were when it was made, and the score that gets a name."""

    model: "SpeakerModel"
    voices: Voices
    threshold: float
    notices: list[Notice]

    @property
    def identity(self) -> str:
        """Changes whenever a name might."""
        return digest(ascii((self.voices.speakers, self.threshold)).encode() + self.voices.vectors.tobytes())

    def match(self, samples: np.ndarray) -> Match:
        return _matches(self.voices, self.model.embed(samples)[None], self.threshold)[0]


class Enrolment(TypedDict):
    added: int
    """The number of new clips. One that its person already has is not added again."""
    people: int
    """The number in the gallery now."""
    clips: int
    """The number in the gallery now."""
    warnings: list[str]
    problems: list[ProblemEntry]


class Gallery:
    """Enrolled people. It follows its folder, so it sees what other processes enrol and remove.

    `false_accept` is the share of strangers who get anyone's name, 0.01 unless it or a `threshold` is given.
    """

    task = "gallery"

    def __init__(self, folder: GalleryFolder, open_model: Callable[[], "SpeakerModel"]) -> None:
        """The model is opened only when it is needed."""
        self._folder = folder
        self._open_model = open_model
        self._model: SpeakerModel | None = None
        self._read: tuple[tuple[int, ...], Voices, Survey] | None = None

    @property
    def people(self) -> dict[str, int]:
        """The number of clips for each name."""
        voices, _ = self._content()
        return dict(zip(voices.names, voices.counts.tolist(), strict=True))

    @property
    def model(self) -> "SpeakerModel":
        return self._model or self.use_model(self._open_model())

    def use_model(self, model: "SpeakerModel") -> "SpeakerModel":
        """Take one that is open already, or has moved. It must be the one that made the vectors."""
        if self._folder.exists() and self._folder.description().model_fingerprint != model._saved.fingerprint:
            raise WavesmithError(
                f"{self._folder.path}: was enrolled with other weights than those of {model._saved.folder}, so their "
                f"vectors cannot be compared. Use {self._folder.description().model} as it was then, or enrol "
                "everyone into a new gallery."
            )
        self._model = model
        return model

    def enrol(
        self,
        data: str | Path,
        *,
        name: str | None = None,
        label_column: str | None = None,
        group_column: str | None = None,
    ) -> Enrolment:
        """Add NAME/clip folders or a manifest; or, with `name`, a file or a folder of one person's clips."""
        return self._enrol(data, name, label_column, group_column, None)

    def remove(self, *names: str) -> None:
        """Delete these people and their vectors."""
        unwanted = set(map(composed, names))
        with self._folder.locked():
            voices, _ = self._folder.read()
            if missing := unwanted - set(voices.names):
                raise WavesmithError(f"{self._folder.path}: has nobody named {some_of(sorted(missing))}.")
            voices = voices.without(unwanted)
            self._folder.write(voices, Survey.of(voices))
        self._read = None

    def operating_point(self, false_accept: float | None = None, threshold: float | None = None) -> float:
        """The least score that gets a name."""
        return self._operating_point(*self._content(), false_accept, threshold).threshold

    def match(
        self, vectors: np.ndarray, *, false_accept: float | None = None, threshold: float | None = None
    ) -> list[Match]:
        """For each row, a vector from this gallery's model."""
        voices, survey = self._content()
        least = self._operating_point(voices, survey, false_accept, threshold).threshold
        vectors = np.atleast_2d(np.asarray(vectors, np.float32))
        if vectors.shape[1:] != voices.vectors.shape[1:] or not np.isfinite(vectors).all():
            raise WavesmithError(f"Expected rows of {voices.vectors.shape[1]} finite numbers, as `embed` gives them.")
        return _matches(voices, unit_length(vectors), least)

    def identify(
        self,
        audio: Audio,
        *,
        sample_rate: int = SAMPLE_RATE,
        false_accept: float | None = None,
        threshold: float | None = None,
    ) -> Match:
        """Who speaks in a recording of one person."""
        return self._matches(false_accept, threshold).of_one(audio, sample_rate)

    def identify_all(
        self, *inputs: str | Path, false_accept: float | None = None, threshold: float | None = None
    ) -> Results[Match]:
        """By id, for files, folders and manifests. Unusable recordings are reported and left out."""
        return self._matches(false_accept, threshold).of_all(inputs)

    def segments(
        self,
        audio: Audio,
        *,
        sample_rate: int = SAMPLE_RATE,
        false_accept: float | None = None,
        threshold: float | None = None,
    ) -> list[Annotation]:
        """Where enrolled people speak in a recording of any length."""
        return self._passages(false_accept, threshold).of_one(audio, sample_rate)

    def segments_all(
        self, *inputs: str | Path, false_accept: float | None = None, threshold: float | None = None
    ) -> Results[list[Annotation]]:
        return self._passages(false_accept, threshold).of_all(inputs)

    def evaluate(
        self,
        data: str | Path,
        *,
        false_accept: float | None = None,
        threshold: float | None = None,
        label_column: str | None = None,
        group_column: str | None = None,
    ) -> GalleryEvaluation:
        """Open-set figures. Whoever in `data` has a name that is not enrolled is a stranger."""
        voices, survey = self._content()
        point = self._operating_point(voices, survey, false_accept, threshold)
        warn(*point.warnings)
        warnings = []
        with self._corpus(data, label_column, group_column, is_test=True) as listed:
            corpus = with_speakers(listed)
            is_new = ~np.isin(_digests(corpus), voices.digests)
            if not is_new.any():
                raise WavesmithError(f"{data}: holds only the clips that were enrolled. Test on others.")
            if not is_new.all():
                warnings.append(f"{(~is_new).sum():,} clips are themselves enrolled, and were left out.")
            corpus = corpus.select(np.flatnonzero(is_new))
            vectors, has_speech = zip(*query_pipeline(self.model._pipeline).run(clips_of(corpus)), strict=True)
        speakers = np.array([composed(recording.speaker) for recording in corpus.recordings])
        people, scores = voices.nearest(np.array(vectors))
        is_accepted = (scores >= point.threshold) & np.array(has_speech)
        is_nearest = np.array(voices.names)[people] == speakers
        figures = open_set_figures(speakers, np.isin(speakers, voices.names), is_nearest, is_accepted)
        if not figures["strangers"]:
            warnings.append("Everyone in the data is enrolled, so false accepts are not measured.")
        if not figures["enrolled_speakers"]:
            warnings.append(f"Nobody in the data has an enrolled name, such as {some_of(voices.names, 3)}.")
        warnings += Provenance.of(self.model._saved).leaks(corpus, "test")
        warn(*warnings)
        return {
            "task": self.task,
            **figures,
            "people": len(voices.names),
            "threshold": point.threshold,
            "asked_false_accept": (false_accept or FALSE_ACCEPT) if threshold is None else None,
            "warnings": [*point.warnings, *warnings],
            "problems": problem_entries(corpus),
        }

    def _enrol(
        self,
        data: str | Path,
        name: str | None,
        label_column: str | None,
        group_column: str | None,
        model_place: str | Path | None,
    ) -> Enrolment:
        """With `model_place`, the gallery names its model anew, and is made if it does not exist."""
        if name is not None and (not name.strip() or label_column or group_column):
            raise WavesmithError("--name gives every clip one name, so it cannot be empty or go with a column.")
        with self._corpus(data, label_column, group_column, is_test=False) as corpus:
            if name:
                corpus = replace(corpus, recordings=[r._replace(speaker=name) for r in corpus.recordings])
            elif not any(recording.speaker or recording.label for recording in corpus.recordings):
                raise WavesmithError(
                    f"{data}: does not say who speaks. Put each person's clips in a NAME folder, give a manifest "
                    "with a column named speaker, or give --name."
                )
            corpus, new = self._embedded(with_speakers(corpus))
        return self._add(new, problem_entries(corpus), model_place)

    def _enrol_samples(self, name: str, recordings: Sequence[tuple[str, np.ndarray]]) -> Enrolment:
        """Each is an id, and samples in the model's standard form. Nothing of them touches the disk."""
        pipeline = query_pipeline(self.model._pipeline)
        queries = pipeline.run(Clip(id_, [samples], rate=pipeline.rate) for id_, samples in recordings)
        for (id_, _), query in zip(recordings, queries, strict=True):
            if not query.has_speech:
                raise AudioError(id_, "silent", "holds no speech")
        keys = [content_key(digest(samples.tobytes()), 0.0, len(samples)) for _, samples in recordings]
        vectors = np.array([query.vector for query in queries])
        new = Voices([composed(name)] * len(keys), [id_ for id_, _ in recordings], _numbers(keys), vectors)
        return self._add(new, [], None)

    def _add(self, new: Voices, problems: list[ProblemEntry], model_place: str | Path | None) -> Enrolment:
        with self._folder.locked():
            self.use_model(self.model)  # another process may have made the gallery meanwhile
            before = self._folder.read()[0] if self._folder.exists() else Voices.empty()
            voices = before.joined(new)
            survey = Survey.of(voices)
            self._folder.write(voices, survey)
            if model_place is not None:
                self._folder.describe(model_place, self.model._saved.fingerprint)
        self._read = None
        warnings = enrolment_warnings(voices, survey, set(new.names), self._calibrated())
        warn(*warnings[:_MOST_WARNINGS_SHOWN])
        if len(warnings) > _MOST_WARNINGS_SHOWN:
            warn(f"And {len(warnings) - _MOST_WARNINGS_SHOWN:,} more. --json lists them all.")
        return Enrolment(
            added=len(voices) - len(before),
            people=len(voices.names),
            clips=len(voices),
            warnings=warnings,
            problems=problems,
        )

    def _embedded(self, corpus: Corpus) -> tuple[Corpus, Voices]:
        """Clips with no speech become problems of the corpus."""
        vectors, has_speech = zip(*query_pipeline(self.model._pipeline).run(clips_of(corpus)), strict=True)
        recordings = corpus.recordings
        mute = [
            Problem(recordings[row].id, "silent", "holds no speech") for row in np.flatnonzero(~np.array(has_speech))
        ]
        if len(mute) == len(corpus):
            raise WavesmithError(f"{corpus.source}: no recording can be used. {describe_problems(mute)}")
        if mute:
            warn(f"{corpus.source}: {describe_problems(mute)}")
        names = [composed(recording.speaker) for recording in recordings]
        voices = Voices(names, [recording.id for recording in recordings], _digests(corpus), np.array(vectors))
        return replace(corpus, problems=corpus.problems + mute), voices.select(np.flatnonzero(has_speech).tolist())

    @contextmanager
    def _corpus(
        self, data: str | Path, label_column: str | None, group_column: str | None, is_test: bool
    ) -> Iterator[Corpus]:
        options = for_speakers(options_for_test(self.model._saved.card, label_column, group_column))
        with scratch_corpus(data, options if is_test else replace(options, part="train")) as corpus:
            yield corpus

    def _content(self) -> tuple[Voices, Survey]:
        stamp = self._folder.stamp()
        read = self._read
        if read is None or read[0] != stamp:
            read = (stamp, *self._folder.read())
            self._read = read
        return read[1:]

    def _calibrated(self) -> ScoreTail | None:
        calibration = self.model._calibration
        return calibration.strangers if calibration else None

    def _operating_point(
        self, voices: Voices, survey: Survey, false_accept: float | None, threshold: float | None
    ) -> OperatingPoint:
        check_operating_point(false_accept, threshold)
        if not len(voices):
            raise WavesmithError(f"{self._folder.path}: has nobody in it. `wavesmith enrol` adds people.")
        if threshold is not None:
            return OperatingPoint(threshold)
        calibrated = self._calibrated() if len(voices.names) < ENOUGH_PEOPLE else None
        return for_rate(false_accept or FALSE_ACCEPT, voices, survey, calibrated)

    def _namer(self, false_accept: float | None = None, threshold: float | None = None) -> Namer:
        voices, survey = self._content()
        point = self._operating_point(voices, survey, false_accept, threshold)
        return Namer(self.model, voices, point.threshold, [as_notice(text, "threshold") for text in point.warnings])

    def _matches(self, false_accept: float | None = None, threshold: float | None = None) -> AudioWork[Match]:
        namer = self._namer(false_accept, threshold)

        def finish(clip: Clip, query: Query) -> Match:
            if not query.has_speech:
                clip.notices.append(Notice("no_speech", f"{clip.name}: holds no speech, so it is given no name."))
            return _matches(namer.voices, query.vector[None], namer.threshold if query.has_speech else np.inf)[0]

        pipeline = query_pipeline(self.model._pipeline).then(finish)
        return AudioWork(self.model._saved.card, pipeline, as_json(Match), {"names": namer.identity}, namer.notices)

    def _passages(
        self, false_accept: float | None = None, threshold: float | None = None
    ) -> AudioWork[list[Annotation]]:
        namer = self._namer(false_accept, threshold)
        stranger = min(self._content()[1].between(0), namer.threshold)
        candidate = stranger + _CANDIDATE * (namer.threshold - stranger)
        pipeline = passage_pipeline(self.model._pipeline, namer.voices, namer.threshold, candidate)
        settings = {"passages": namer.identity}
        return AudioWork(self.model._saved.card, pipeline, as_json(list[Annotation]), settings, namer.notices)


def _matches(voices: Voices, vectors: np.ndarray, threshold: float) -> list[Match]:
    people, scores = voices.nearest(vectors)
    pairs = zip(people.tolist(), scores.tolist(), strict=True)
    return [Match(voices.names[person] if score >= threshold else None, score) for person, score in pairs]


def _digests(corpus: Corpus) -> np.ndarray:
    return _numbers(corpus.content_keys())


def _numbers(keys: list[str]) -> np.ndarray:
    return np.array([int(digest(key.encode()), 16) for key in keys], np.uint64)
