"""An open gallery: enrolling, changing and identifying people."""

import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Unpack

import numpy as np

from wavesmith.apps.diarization.diarizer import diarization_work
from wavesmith.apps.gallery import edits, open_set
from wavesmith.apps.gallery.candidates import candidates_from, checked_name, list_candidates
from wavesmith.apps.gallery.checks import enrolment_warnings
from wavesmith.apps.gallery.cohort import Cohort
from wavesmith.apps.gallery.enrolment import Enrolment, clips_in_memory, from_clips, from_files
from wavesmith.apps.gallery.folder import GalleryFolder
from wavesmith.apps.gallery.model_copy import OpenModel, check_model, model_to_keep, own_model
from wavesmith.apps.gallery.naming import Match, Namer
from wavesmith.apps.gallery.segments import segment_work
from wavesmith.apps.gallery.survey import Survey
from wavesmith.apps.gallery.voices import Voices
from wavesmith.audio.clips import Audio, one_channel, open_audio
from wavesmith.audio.decode import SAMPLE_RATE
from wavesmith.console import warn
from wavesmith.data.in_memory import Data, as_source
from wavesmith.data.recording import ReadOptions
from wavesmith.errors import WavesmithError
from wavesmith.inference.audio_work import AudioWork, Results
from wavesmith.inference.loaded_model import options_for_test, problem_entries
from wavesmith.inference.options import EnrolOptions, IdentifyOptions, NamingOptions, SegmentOptions, VerifyOptions
from wavesmith.inference.work import Findings
from wavesmith.options import as_flag, check_options, only
from wavesmith.tasks.speaker.model import SpeakerModel
from wavesmith.tasks.speaker.scoring import unit_length
from wavesmith.tasks.speaker.split import for_speakers
from wavesmith.tasks.speaker.verification import Verdict
from wavesmith.timed import Annotation

_MOST_WARNINGS_SHOWN = 20


class Gallery:
    """Enrolled people. It follows its folder, so it sees what other processes enrol and remove.

    `false_accept` is the share of strangers who get anyone's name, 0.01 unless it or a `threshold` is given.
    """

    task = "gallery"

    def __init__(self, folder: GalleryFolder, open_model: OpenModel) -> None:
        """The model is opened only when it is needed."""
        self._folder = folder
        self._open_model = open_model
        self._model: SpeakerModel | None = None
        self._checked_against = ""
        self._read: tuple[tuple[int, ...], tuple[Voices, Survey, Cohort | None]] | None = None

    @property
    def people(self) -> dict[str, int]:
        """The number of clips for each name."""
        voices = self._content()[0]
        return dict(zip(voices.names, voices.counts.tolist(), strict=True))

    @property
    def clips(self) -> dict[str, dict[str, str | None]]:
        """For each name, its clips' ids, each with the file that it came from where that is known."""
        voices = self._content()[0]
        owners = zip(voices.names, voices.rows, strict=False)
        return {name: {voices.ids[row]: voices.sources[row] or None for row in rows} for name, rows in owners}

    @property
    def model(self) -> SpeakerModel:
        return self._model or self.use_model(own_model(self._folder, self._open_model))

    def use_model(self, model: SpeakerModel) -> SpeakerModel:
        """Work with one that is open already. It must be the gallery's model, or an export of it."""
        if self._folder.exists():
            fingerprint = self._folder.description().model_fingerprint
            if model is not self._model or fingerprint != self._checked_against:
                check_model(self._folder, model, self._open_model)
            self._checked_against = fingerprint
        self._model = model
        return model

    def enrol(
        self, data: "Data | Audio", *, sample_rate: int = SAMPLE_RATE, **options: Unpack[EnrolOptions]
    ) -> Enrolment:
        """Add NAME/clip folders, a manifest, corrected turns as CSV or RTTM, or the people of another gallery.

        With `name`, add one person: a file or a folder; or samples, a file's bytes, or a list of those.
        """
        check_options(EnrolOptions, options)
        name = options.get("name")
        if name is not None:
            if options.get("label_column") or options.get("group_column"):
                raise WavesmithError("--name gives every clip one name, so it cannot go with a column.")
            name = checked_name(name)
        clips = clips_in_memory(data, sample_rate, self.model._saved.card, options.get("channel"))
        if not clips:
            return self._enrol_files(Path(as_source(data)), name, options)
        if name is None:
            raise WavesmithError("Samples and bytes do not say who speaks. Give --name.")
        new = from_clips(self.model, name, clips, options)
        return self._add(new, Findings([], [warning for clip in clips for warning in clip.warnings]))

    def remove(self, *names: str) -> None:
        """Delete these people and their vectors."""
        self._edit(edits.without_people, names)
        self._folder.forget_unfinished()

    def remove_clip(self, name: str, clip: str | Path) -> None:
        """Delete one of a person's clips, given by its id or by its file. Their last clip takes their name with it."""
        self._edit(edits.without_clip, name, clip)
        self._folder.forget_unfinished()

    def rename(self, name: str, new_name: str) -> None:
        """Give someone a name that nobody else has."""
        self._edit(edits.renamed, name, checked_name(new_name))

    def merge(self, name: str, into: str) -> None:
        """Make two people one. The second name stays."""
        self._edit(edits.merged, name, into)

    def operating_point(self, false_accept: float | None = None, threshold: float | None = None) -> float:
        """The least score that gets a name. For a false-accept rate, a long recording may need more."""
        return self._namer(false_accept, threshold).point.threshold

    def match(self, vectors: np.ndarray, **options: Unpack[NamingOptions]) -> list[Match]:
        """For each row, a vector from this gallery's model."""
        check_options(NamingOptions, options)
        namer = self._namer(**options)
        vectors = np.atleast_2d(np.asarray(vectors, np.float32))
        size = namer.voices.vectors.shape[1]
        if vectors.shape[1:] != (size,) or not np.isfinite(vectors).all():
            raise WavesmithError(f"Expected rows of {size} finite numbers, as `embed` gives them.")
        warn(*namer.notices)
        # The length of their speech is unknown, and the longest needs the highest score.
        return namer.matches(unit_length(vectors), [math.inf] * len(vectors))

    def verify(
        self, name: str, audio: Audio, *, sample_rate: int = SAMPLE_RATE, **options: Unpack[VerifyOptions]
    ) -> Verdict:
        """Whether this enrolled person speaks. `false_accept` is the share of strangers who pass for them."""
        check_options(VerifyOptions, options)
        namer = self._namer(**only(NamingOptions, options), is_claimed=True)
        card = namer.model._saved.card
        clip = one_channel(open_audio(audio, sample_rate, card.sample_rate, card.least_rate), options.get("channel"))
        return namer.verdict(edits.enrolled_name(namer.voices, name), clip, bool(options.get("one_voice")))

    def identify(self, audio: Audio, *, sample_rate: int = SAMPLE_RATE, **options: Unpack[IdentifyOptions]) -> Match:
        """Who speaks in a recording of one person. One with several voices is refused."""
        return self._identifying(options).of_one(audio, sample_rate, options.get("channel"))

    def identify_all(self, *inputs: str | Path, **options: Unpack[IdentifyOptions]) -> Results[Match]:
        """By id, for files, folders and manifests. Unusable recordings are reported and left out."""
        return self._identifying(options).of_all(inputs, options.get("channel"))

    def segments(
        self, audio: Audio, *, sample_rate: int = SAMPLE_RATE, **options: Unpack[SegmentOptions]
    ) -> list[Annotation]:
        """The turns of enrolled people in a recording of any length. Each has its speaker's name and score."""
        return self._segmenting(options).of_one(audio, sample_rate, options.get("channel"))

    def segments_all(self, *inputs: str | Path, **options: Unpack[SegmentOptions]) -> Results[list[Annotation]]:
        return self._segmenting(options).of_all(inputs, options.get("channel"))

    def evaluate(
        self,
        data: Data,
        *,
        false_accept: float | None = None,
        threshold: float | None = None,
        label_column: str | None = None,
        group_column: str | None = None,
    ) -> open_set.GalleryEvaluation:
        """Open-set figures. Whoever in `data` has a name that is not enrolled is a stranger."""
        namer = self._namer(false_accept, threshold)
        return open_set.evaluate(namer, as_source(data), self._read_options(label_column, group_column))

    def _enrol_files(self, data: Path, name: str | None, options: EnrolOptions) -> Enrolment:
        enrolled = self._content()[0] if self._folder.exists() else Voices.empty()
        findings = Findings()
        moving = Voices.empty()
        if GalleryFolder(data).exists():
            if refused := only(EnrolOptions, options).keys() - {"workers", "cluster"}:
                raise WavesmithError(f"{as_flag(min(refused))} does not apply to moving a gallery.")
            moving = GalleryFolder(data).read()[0]
            candidates = candidates_from(moving, findings)
            edits.require_everyone(moving, [*enrolled.names, *(r.speaker for r, _ in candidates)], findings.problems)
            options = options | {"one_voice": True}
        else:
            read = self._read_options(options.get("label_column"), options.get("group_column"))
            candidates = list_candidates(data, replace(read, part="train"), name, enrolled.names, findings)
        with self._folder.unfinished([str(data.resolve()), name]) as store_path:
            new = from_files(self.model, candidates, enrolled, store_path, options, findings)
            edits.require_everyone(moving, [*enrolled.names, *new.names], findings.problems)
            return self._add(new, findings)

    def _add(self, new: Voices, findings: Findings) -> Enrolment:
        before, voices, survey = self._change(lambda enrolled: edits.joined(enrolled, new), self.model)
        calibration = self.model._calibration
        warnings = enrolment_warnings(voices, survey, new.names, calibration.strangers if calibration else None)
        warn(*warnings[:_MOST_WARNINGS_SHOWN])
        if len(warnings) > _MOST_WARNINGS_SHOWN:
            warn(f"And {len(warnings) - _MOST_WARNINGS_SHOWN:,} more. --json lists them all.")
        return Enrolment(
            added=len(voices) - len(before),
            people=len(voices.names),
            clips=len(voices),
            warnings=findings.notices + warnings,
            problems=problem_entries(findings.problems),
        )

    def _edit(self, edit: Callable[..., Voices], *arguments: object) -> None:
        self._change(lambda voices: edit(voices, *arguments), None)

    def _change(self, change: Callable[[Voices], Voices], model: SpeakerModel | None) -> tuple[Voices, Voices, Survey]:
        """Returns the voices before and after, and the new survey. `model` made any new vectors."""
        with self._folder.locked():
            if model:
                self.use_model(model)  # Another process may have made the gallery meanwhile.
            before = self._folder.read()[0] if self._folder.exists() else Voices.empty()
            voices = change(before)
            survey = Survey.of(voices)
            self._folder.write(voices, survey, model_to_keep(self._folder, model, self._open_model))
        self._read = None
        return before, voices, survey

    def _content(self) -> tuple[Voices, Survey, Cohort | None]:
        stamp = self._folder.stamp()
        read = self._read
        if read is None or read[0] != stamp:
            voices, survey = self._folder.read()
            if self._model:
                self.use_model(self._model)  # The folder may hold another gallery by now.
            read = (stamp, (voices, survey, Cohort.of(voices)))
            self._read = read
        return read[1]

    def _namer(
        self, false_accept: float | None = None, threshold: float | None = None, is_claimed: bool = False
    ) -> Namer:
        content = self._content()
        if not len(content[0]):
            raise WavesmithError(f"{self._folder.path}: has nobody in it. `wavesmith enrol` adds people.")
        return Namer.of(self.model, content, false_accept, threshold, is_claimed)

    def _identifying(self, options: IdentifyOptions) -> AudioWork[Match]:
        check_options(IdentifyOptions, options)
        return self._namer(**only(NamingOptions, options)).identifying(bool(options.get("one_voice")))

    def _segmenting(self, options: SegmentOptions) -> AudioWork[list[Annotation]]:
        check_options(SegmentOptions, options)
        return segment_work(diarization_work(self.model, only(NamingOptions, options) | {"gallery": self}))

    def _read_options(self, label_column: str | None, group_column: str | None) -> ReadOptions:
        return for_speakers(options_for_test(self.model._saved.card, label_column, group_column))
