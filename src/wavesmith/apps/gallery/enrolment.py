"""From recordings to the clips of a gallery."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any, TypedDict

import numpy as np

from wavesmith.apps.gallery.candidates import Candidate
from wavesmith.apps.gallery.sources import as_numbers, file_digests
from wavesmith.apps.gallery.voices import Voices
from wavesmith.audio.clips import Clip, one_channel, open_audio
from wavesmith.console import warn
from wavesmith.data.corpus import content_key, describe_problems
from wavesmith.data.formats.source_paths import recording_at, source_path_of
from wavesmith.data.names import name_key
from wavesmith.data.overlap import milliseconds_of
from wavesmith.data.recording import Recording
from wavesmith.errors import AudioError, WavesmithError
from wavesmith.inference.audio_work import AudioWork
from wavesmith.inference.execution import complete, model_identity
from wavesmith.inference.inputs import items_of, on_channel
from wavesmith.inference.loaded_model import ProblemEntry
from wavesmith.inference.options import EnrolOptions
from wavesmith.inference.store import open_store
from wavesmith.inference.work import Findings, as_json
from wavesmith.models.card import Card
from wavesmith.notices import Notice
from wavesmith.tasks.speaker.hearing import Heard, hearing_pipeline
from wavesmith.tasks.speaker.model import SpeakerModel


class Enrolment(TypedDict):
    added: int
    """The number of new clips. One that its person already has is not added again."""
    people: int
    """The number in the gallery now."""
    clips: int
    """The number in the gallery now."""
    warnings: list[Notice]
    problems: list[ProblemEntry]


@dataclass(frozen=True)
class Embedded:
    """A clip, as the runner's store holds it."""

    vector: list[float]
    seconds: float
    digest: str
    samples: int


def from_files(
    model: SpeakerModel,
    candidates: Sequence[Candidate],
    enrolled: Voices,
    store_path: Path,
    options: EnrolOptions,
    findings: Findings,
) -> Voices:
    """Those that are not `enrolled` yet. Finished work waits in the store, so that a killed command goes on."""
    digests = file_digests(recording.path for recording, _ in candidates)
    known = set(
        zip(map(name_key, enrolled.speakers), enrolled.sources, enrolled.footprints[:, 1].tolist(), strict=True)
    )
    new = {}
    for recording, packed in candidates:
        recording = on_channel(recording, packed, options.get("channel"))
        if (name_key(recording.speaker), source_path_of(recording), digests[recording.path]) not in known:
            new[recording.id] = Candidate(recording, packed)
    items = list(items_of(new.values(), findings))
    if not items:
        return _nothing_new(len(new) < len(candidates), findings)
    work = _embedding(model, options)
    with open_store(store_path, [model_identity(model._saved), work.settings]) as store:
        store.add(items)
        complete(work, store, findings, options.get("workers"), options.get("cluster"))
        return _voices(work.results(store), digests)


def clips_in_memory(data: Any, sample_rate: int, card: Card, channel: int | None) -> list[Clip]:
    """There are none if `data` names files."""
    recordings = [data] if _is_audio(data) else data
    if not (isinstance(recordings, list | tuple) and all(map(_is_audio, recordings))):
        return []
    clips = [open_audio(audio, sample_rate, card.sample_rate, card.least_rate) for audio in recordings]
    return [one_channel(clip, channel) for clip in clips]


def from_clips(model: SpeakerModel, name: str, clips: Sequence[Clip], options: EnrolOptions) -> Voices:
    """All of them, or none. Nothing of them touches the disk."""
    recordings = [Recording(clip.name, "", speaker=name) for clip in clips]
    return _voices(zip(recordings, _embedding(model, options).method.run(clips), strict=True), {})


def _is_audio(data: Any) -> bool:
    if isinstance(data, list | tuple):
        return bool(data) and isinstance(data[0], Real)
    if isinstance(data, np.ndarray):
        return data.dtype.kind not in "OU"
    # The last two are a file object and a tensor.
    return isinstance(data, Clip | bytes | bytearray | memoryview) or hasattr(data, "read") or hasattr(data, "detach")


def _nothing_new(is_enrolled: bool, findings: Findings) -> Voices:
    if not is_enrolled:
        raise WavesmithError(f"No recording can be used. {describe_problems(findings.problems)}")
    warn(*findings.notices)
    if findings.problems:
        warn(describe_problems(findings.problems, most=len(findings.problems)))
    return Voices.empty()


def _embedding(model: SpeakerModel, options: EnrolOptions) -> AudioWork[Embedded]:
    def finish(clip: Clip, heard: Heard) -> Embedded:
        if not heard.seconds:
            raise AudioError(clip.name, "silent", "holds no speech")
        return Embedded(heard.vector.tolist(), heard.seconds, heard.digest, heard.samples)

    one_voice = bool(options.get("one_voice"))
    pipeline = hearing_pipeline(model._pipeline, one_voice).then(finish)
    return AudioWork(model._saved.card, pipeline, as_json(Embedded), {"one_voice": one_voice})


def _voices(results: Iterable[tuple[Recording, Embedded]], digests: dict[str, int]) -> Voices:
    """`digests` has those of the files."""
    recordings, clips = zip(*results, strict=True)
    sources = [source_path_of(recording) if digests.get(recording.path) else "" for recording in recordings]
    footprints = [
        (int(clip.digest, 16), digests.get(recording.path, 0), *milliseconds_of(recording_at(source)))
        for recording, clip, source in zip(recordings, clips, sources, strict=True)
    ]
    return Voices(
        speakers=[recording.speaker for recording in recordings],
        ids=[recording.id for recording in recordings],
        sources=sources,
        digests=as_numbers(content_key(clip.digest, 0.0, clip.samples) for clip in clips),
        footprints=np.array(footprints, np.uint64),
        seconds=np.array([clip.seconds for clip in clips], np.float32),
        vectors=np.array([clip.vector for clip in clips], np.float32),
    )
