"""What each kind of model offers. A function's name is its path, and its docstring its description."""

import inspect
import math
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal

import numpy as np
from fastapi import File, Form, UploadFile

from wavesmith.apps.gallery.edits import enrolled_name
from wavesmith.audio.clips import Clip
from wavesmith.audio.decode import MAX_RATE, MIN_RATE, SAMPLE_RATE
from wavesmith.errors import WavesmithError
from wavesmith.inference.options import RateOptions, VoiceOptions
from wavesmith.notices import as_notice
from wavesmith.operations.declared import AUDIO_OPERATIONS, Operation
from wavesmith.options import Option, options_of
from wavesmith.reports.playback import slowing_at
from wavesmith.reports.viewer import long_sound, short_sound
from wavesmith.serving import answers
from wavesmith.serving.uploads import read_upload
from wavesmith.tasks.speaker.verification import Verdict

FEATURES_SECONDS = 60
"""A second of frames is tens of thousands of numbers."""
_MOST_CLIPS = 20
_COLUMNS_A_SECOND = 150
_LEAST_COLUMNS = 800
_LONGEST_UNCOMPRESSED = 60

Audio = Annotated[UploadFile, File(description="An audio or video file")]
FalseAccept = Annotated[float | None, Form(gt=0, lt=1, description="The share of strangers who may pass")]
Score = Annotated[float | None, Form(ge=-1, le=1, description="The least score that passes, set by hand")]
Channel = Annotated[int | None, Form(ge=0, description=options_of(VoiceOptions)["channel"].flag.meaning)]
OneVoice = Annotated[bool, Form(description=options_of(VoiceOptions)["one_voice"].flag.meaning)]
Route = Callable[..., Any]


@dataclass(frozen=True)
class Operations:
    model: Any
    gallery: Any
    """None, like the segmentation, if there is none."""
    segmentation: Any
    most_seconds: float
    _changing: threading.Lock = field(default_factory=threading.Lock)

    def offered(self) -> list[Route]:
        served = [operation for operation in AUDIO_OPERATIONS if operation.name in answers.BY_OPERATION]
        routes = {operation.name: self._route(operation) for operation in served}
        if self.model.task != "speaker":
            own = [routes[operation.name] for operation in served if operation.task == self.model.task]
            return own or [routes["predict"]]
        own = [routes["identify"], self.enrol, self.people, self.remove] if self.gallery else []
        return [*own, self.verify, routes["embed"], *([routes["diarize"]] if self.model._rate == SAMPLE_RATE else [])]

    def verify(
        self,
        file: Annotated[list[UploadFile], File(min_length=2, max_length=2, description="Two audio or video files")],
        false_accept: FalseAccept = None,
        threshold: Score = None,
        channel: Channel = None,
        one_voice: OneVoice = False,
    ) -> answers.Verdict:
        """Whether one person speaks in both recordings."""
        # An uncalibrated model holds no false-accept rate by itself, and a gallery's people may.
        is_for_gallery = self.gallery and threshold is None and not self.model._calibration
        point = {} if is_for_gallery else {"false_accept": false_accept, "threshold": threshold}
        verdict = self.model.verify(*self._read(file), **point, channel=channel, one_voice=one_voice)
        if self.gallery and (verdict.same is None or (is_for_gallery and false_accept)):
            verdict = self._by_gallery(verdict, false_accept)
        return answers.Verdict(**verdict.as_json() | _warnings(verdict.warnings))

    def enrol(
        self,
        file: Annotated[list[UploadFile], File(min_length=1, max_length=_MOST_CLIPS, description="One person's clips")],
        name: Annotated[str, Form(min_length=1, max_length=200)],
        channel: Channel = None,
        one_voice: OneVoice = False,
    ) -> answers.Enrolment:
        """Add these clips' vectors to the gallery: all of them, or none. They are on disk when the answer comes."""
        clips = self._read(file)
        with self._changing:
            before = self.gallery.clips
            added = self.gallery.enrol(clips, name=name, channel=channel, one_voice=one_voice)
            name = enrolled_name(self.gallery._content()[0], name)
            ids = [clip for clip in self.gallery.clips[name] if clip not in before.get(name, ())]
        return answers.Enrolment(**added | _warnings(added["warnings"]), name=name, ids=ids)

    def people(self) -> answers.People:
        """Who is enrolled, with the ids of their clips."""
        return answers.People(
            people=[answers.Person(name=name, clips=list(own)) for name, own in self.gallery.clips.items()]
        )

    def remove(
        self,
        name: Annotated[str, Form(min_length=1)],
        clip: Annotated[list[str] | None, Form(description="The ids of the clips to remove; default: all")] = None,
    ) -> answers.People:
        """Delete a person from the gallery, or some of their clips. The answer lists who is left."""
        with self._changing:
            if not clip:
                self.gallery.remove(name)
            for own in clip or ():
                self.gallery.remove_clip(name, own)
        return self.people()

    def view(self, file: Audio, rate: Annotated[float | None, Form(ge=MIN_RATE, le=MAX_RATE)] = None) -> Any:
        """The recording as the model hears it, for the page's viewer."""
        (clip,) = self._read([file], rate=rate)
        (samples,) = clip.blocks
        seconds = len(samples) / clip.rate * slowing_at(clip.rate)
        columns = max(round(seconds * _COLUMNS_A_SECOND), _LEAST_COLUMNS)
        if seconds <= _LONGEST_UNCOMPRESSED:
            return short_sound(samples, clip.rate, 0, columns, rows=160)
        return long_sound(lambda: np.array_split(samples, round(seconds)), clip.rate, 0, columns)

    def _by_gallery(self, verdict: Verdict, false_accept: float | None) -> Verdict:
        """By the threshold at which a stranger passes for one enrolled person, where the gallery has one."""
        try:
            point = self.gallery._namer(false_accept, is_claimed=True).point
        except WavesmithError:
            if false_accept:
                raise
            return verdict
        warnings = (*(own for own in verdict.warnings if own.kind != "calibration"), *point.warnings)
        return replace(verdict, same=verdict.score >= point.threshold, threshold=point.threshold, warnings=warnings)

    def _route(self, operation: Operation) -> Route:
        """Its fields are the operation's own options, and it calls the model's method of the same name."""
        owner = self.gallery if operation.task == "gallery" else self.model
        fixed = {"gallery": self.gallery, "segmentation": self.segmentation} if operation.name == "diarize" else {}
        most_seconds = FEATURES_SECONDS if operation.name == "features" else math.inf
        answer = answers.answer_to(operation.name, self.model.task)

        def route(file: UploadFile, rate: float | None, **options: Any) -> answers.Answer:
            (clip,) = self._read([file], most_seconds, rate)
            result = getattr(owner, operation.name)(clip, **fixed, **options)
            return answer(**answer.fields_of(result, self.model) | _warnings(clip.warnings))

        keyword = inspect.Parameter.KEYWORD_ONLY
        fields = [inspect.Parameter("file", keyword, annotation=Audio)]
        for option in (options_of(operation.served) | options_of(RateOptions)).values():
            fields.append(inspect.Parameter(option.name, keyword, default=None, annotation=_form_field(option)))
        route.__name__ = operation.name
        route.__doc__ = answer.__doc__
        vars(route)["__signature__"] = inspect.Signature(fields, return_annotation=answer)
        return route

    def _read(self, files: list[UploadFile], most_seconds: float = math.inf, rate: float | None = None) -> list[Clip]:
        """The limit is on all of them together."""
        left = min(self.most_seconds, most_seconds)
        clips = []
        for file in files:
            clips.append(read_upload(file, self.model._saved.card, left, rate))
            left -= sum(map(len, clips[-1].blocks)) / clips[-1].rate
        return clips


def _form_field(option: Option) -> Any:
    flag = option.flag
    bounds = zip(("gt", "lt") if flag.is_strict else ("ge", "le"), (flag.least, flag.most), strict=True)
    limits: dict[str, Any] = {name: bound for name, bound in bounds if math.isfinite(bound)}
    kind: Any = Literal[option.choices] if option.choices else option.kind
    return Annotated[kind | None, Form(description=flag.meaning, **limits)]


def _warnings(warnings: Iterable[str]) -> dict[str, Any]:
    notices = [as_notice(warning, "other") for warning in warnings]
    return {"warnings": list(map(str, notices)), "warning_kinds": [notice.kind for notice in notices]}
