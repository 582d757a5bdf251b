"""From a recording to its turns."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from wavesmith.apps.diarization.channels import Track, mixed, separate_tracks, taped_channels
from wavesmith.apps.diarization.clustering import Windows, cluster, likeness_to_speakers
from wavesmith.apps.diarization.detected import DetectedSpeech, detect
from wavesmith.apps.diarization.frames import (
    FRAMES_A_SECOND,
    Frames,
    bridged,
    frames_in,
    read,
    runs,
)
from wavesmith.apps.diarization.naming import Namer, divided_by_name
from wavesmith.apps.diarization.results import Diarization, Speaker
from wavesmith.apps.diarization.segmented import SegmentedSpeech, segment
from wavesmith.apps.diarization.speech import WINDOW_FRAMES, Speech
from wavesmith.apps.diarization.windows import embed_windows, stranger_cosine
from wavesmith.audio.clips import Clip
from wavesmith.audio.crosstalk import MOST_CHANNELS_EXAMINED
from wavesmith.audio.decode import MAX_CHANNELS, SAMPLE_RATE
from wavesmith.audio.tape import Tape
from wavesmith.errors import AudioError, WavesmithError
from wavesmith.inference.audio_work import AudioWork
from wavesmith.inference.execution import model_identity
from wavesmith.inference.options import DiarizeOptions, NamingOptions, SpeakerCountOptions
from wavesmith.inference.pipeline import Method
from wavesmith.inference.segmentation import SegmentationModel
from wavesmith.inference.work import as_json
from wavesmith.notices import Notice
from wavesmith.options import check_options, only
from wavesmith.tasks.speaker.model import SpeakerModel
from wavesmith.timed import Annotation

_SHORTEST_TURN_FRAMES = 5
_NAMING_WINDOWS = 15
_STRANGER_WINDOWS = (4, 32)


@runtime_checkable
class People(Protocol):
    """What a gallery is to a diarizer."""

    def use_model(self, model: SpeakerModel) -> object: ...

    def _namer(self, false_accept: float | None = None, threshold: float | None = None) -> Namer: ...


class Voice(NamedTuple):
    spans: list[Frames]
    track: Track
    typical: list[Frames]
    """Speech of this voice alone, to know it by."""
    vectors: np.ndarray
    """Of its windows. A voice that is only ever heard beside another has none."""
    weights: np.ndarray
    """Their lengths, as shares of a whole window."""
    name: str | None = None
    score: float | None = None


class Diarizer(Method[Diarization]):
    def __init__(self, model: SpeakerModel, options: DiarizeOptions) -> None:
        check_options(DiarizeOptions, options)
        if model._rate != SAMPLE_RATE:
            raise WavesmithError(f"Diarization needs a model at 16 kHz, and this one is at {model._rate:,} Hz.")
        self.model = model
        self.runtime = model._runtime
        self.rate = SAMPLE_RATE
        self.channels = options.get("channels") or "auto"
        self.least, self.most = _bounds(options)
        self.segmentation: SegmentationModel | None = options.get("segmentation")
        if not isinstance(self.segmentation, SegmentationModel | None):
            raise WavesmithError("The segmentation must be a segmentation model, as wavesmith.load(FOLDER) opens it.")
        self.namer = _namer(model, options)

    def attempt(self, clips: Iterable[Clip]) -> Iterator[tuple[Clip, Diarization | AudioError]]:
        for clip in clips:
            try:
                result: Diarization | AudioError = self.diarize(clip)
            except AudioError as error:
                result = error
            yield clip, result

    def diarize(self, clip: Clip) -> Diarization:
        return self.with_voices(clip)[0]

    def with_voices(self, clip: Clip) -> tuple[Diarization, list[Voice], float]:
        """The result, the voice of each of its speakers, and the usual cosine of two different voices."""
        tracks = self._tracks(clip)
        speeches = [self._speech(track) for track in tracks]
        vectors = [embed_windows(t.tape, s.windows, self.runtime) for t, s in zip(tracks, speeches, strict=True)]
        stranger = self._stranger(tracks, speeches)
        voices = self._named(find_voices(tracks, speeches, vectors, stranger, self.least or 1, self.most, self.namer))
        if not voices:
            clip.notices.append(Notice("no_speech", f"{clip.name}: no speech was found."))
        elif len(voices) < (self.least or 1):
            few = f"{clip.name}: has speech for only {len(voices)} speaker(s), not {self.least}."
            clip.notices.append(Notice("few_speakers", few))
        end = clip.start + tracks[0].tape.length / SAMPLE_RATE
        voices.sort(key=lambda voice: voice.spans[0])
        return Diarization(*_labelled(voices, clip), clip.start, end, tuple(clip.warnings)), voices, stranger

    def _tracks(self, clip: Clip) -> list[Track]:
        tapes = taped_channels(clip, {"auto": MOST_CHANNELS_EXAMINED, "mix": 1, "split": MAX_CHANNELS}[self.channels])
        if len(tapes) == 1:
            return [Track(tapes[0], clip.channel)]
        tracks = separate_tracks(tapes, is_forced=self.channels == "split")
        if self.most and self.most < len(tracks):
            if self.channels == "split":
                cause = f"has {len(tracks)} channels, too many to split among {self.most} speaker(s)"
                raise AudioError(clip.name, "limit", cause)
            tracks = []
        return tracks or [Track(Tape.of(mixed(tapes)))]

    def _speech(self, track: Track) -> Speech:
        """The segmentation model can miss a few faint remarks, so the voice detector must agree that there are none."""
        if self.segmentation:
            speech = SegmentedSpeech(*segment(track.tape, self.segmentation), track.is_own)
            if speech.windows:
                return speech
        return DetectedSpeech(*detect(track.tape), track.is_own)

    def _stranger(self, tracks: Sequence[Track], speeches: Sequence[Speech]) -> float:
        """From some of the longer windows, spread over the recording."""
        windows = [(track, window) for track, speech in zip(tracks, speeches, strict=True) for window in speech.windows]
        if len(windows) < 2:
            return 0.0
        usual = np.median([frames_in(window) for _, window in windows])
        longer = [(track, window) for track, window in windows if frames_in(window) >= usual]
        places = np.linspace(0, len(longer) - 1, np.clip(len(windows) // 20, *_STRANGER_WINDOWS)).round().astype(int)
        return stranger_cosine([read(longer[place][0].tape, longer[place][1]) for place in places], self.runtime)

    def _named(self, voices: list[Voice]) -> list[Voice]:
        """Two voices with one name are one person, unless that leaves too few. Then the closer keeps the name."""
        if self.namer is None:
            return voices
        for index, voice in enumerate(voices):
            if voice.typical:
                name, score = self.namer.name(read(voice.track.tape, voice.typical))
                voices[index] = voice._replace(name=name, score=score)
        kept: list[Voice] = []
        spare = len(voices) - (self.least or 1)
        for voice in sorted(voices, key=lambda voice: -(voice.score or 0)):
            twin = next((i for i, other in enumerate(kept) if voice.name and other.name == voice.name), None)
            if twin is None:
                kept.append(voice)
            elif spare > 0 and kept[twin].track is voice.track:
                kept[twin] = kept[twin]._replace(spans=_joined(kept[twin].spans + voice.spans))
                spare -= 1
            else:
                kept.append(voice._replace(name=None))
        return kept


def diarization_work(model: SpeakerModel, options: DiarizeOptions) -> AudioWork[Diarization]:
    diarizer = Diarizer(model, options)
    settings = {
        **only(SpeakerCountOptions, options),
        "segmentation": diarizer.segmentation and model_identity(diarizer.segmentation._saved),
        "gallery": diarizer.namer and diarizer.namer.identity,
    }
    notices = diarizer.namer.notices if diarizer.namer else ()
    return AudioWork(model._saved.card, diarizer, as_json(Diarization), settings, notices, takes_silence=True)


def _bounds(options: DiarizeOptions) -> tuple[int | None, int | None]:
    count = options.get("speakers")
    least = options.get("min_speakers")
    most = options.get("max_speakers")
    if count and (least or most):
        raise WavesmithError("Give --speakers, or --min-speakers and --max-speakers, not both.")
    if least and most and least > most:
        raise WavesmithError(f"--min-speakers {least} is more than --max-speakers {most}.")
    return count or least, count or most


def _namer(model: SpeakerModel, options: DiarizeOptions) -> Namer | None:
    gallery = options.get("gallery")
    point = only(NamingOptions, options)
    if gallery is None:
        if point:
            raise WavesmithError("--false-accept and --threshold say when to give a name, and need --gallery.")
        return None
    if not isinstance(gallery, People):
        raise WavesmithError("The gallery must be opened first, with wavesmith.load(FOLDER).")
    gallery.use_model(model)
    return gallery._namer(**point)


def find_voices(
    tracks: Sequence[Track],
    speeches: Sequence[Speech],
    vectors: Sequence[np.ndarray],
    stranger: float,
    least: int,
    most: int | None,
    namer: Namer | None = None,
) -> list[Voice]:
    """`vectors` has those of each track's windows."""
    counts = [len(speech.windows) for speech in speeches]
    if not any(counts):
        return []
    firsts = np.cumsum([0, *counts]).tolist()
    windows = Windows(
        np.concatenate([own for own in vectors if len(own)]),
        np.array([min(1, frames_in(window) / WINDOW_FRAMES) for speech in speeches for window in speech.windows]),
        np.repeat(np.arange(len(counts)), counts),
        [(a + first, b + first, link) for s, first in zip(speeches, firsts, strict=False) for a, b, link in s.links],
        stranger,
    )
    labels = cluster(windows, least, most)
    if namer:
        labels = divided_by_name(namer, windows, [window for s in speeches for window in s.windows], labels, most)
    likeness = likeness_to_speakers(windows, labels)
    spare = (most or np.inf) - len(np.unique(labels))
    voices = []
    for number, (track, speech) in enumerate(zip(tracks, speeches, strict=True)):
        own = windows.tracks == number
        for label, flags in speech.speaking(labels[own], likeness[own]) if own.any() else ():
            spans = [(a, b) for a, b in runs(bridged(flags, speech.pause_frames)) if b - a >= _SHORTEST_TURN_FRAMES]
            if not spans or (label < 0 and spare <= 0):
                continue
            spare -= label < 0
            members = np.flatnonzero(labels[own] == label)
            closest = members[np.argsort(-likeness[own][members, label])[:_NAMING_WINDOWS]]
            typical = sorted(span for row in closest for span in speech.windows[row])
            voices.append(Voice(spans, track, typical, windows.vectors[own][members], windows.weights[own][members]))
    return voices


def _joined(spans: list[Frames]) -> list[Frames]:
    flags = np.zeros(max(end for _, end in spans), bool)
    for first, end in spans:
        flags[first:end] = True
    return runs(flags)


def _labelled(voices: list[Voice], clip: Clip) -> tuple[tuple[Annotation, ...], tuple[Speaker, ...]]:
    names = {voice.name for voice in voices}
    unused = (label for number in count(1) if (label := f"speaker{number}") not in names)
    total = sum(frames_in(voice.spans) for voice in voices)
    turns = []
    speakers = []
    for voice in voices:
        label = voice.name or next(unused)
        frames = frames_in(voice.spans)
        speakers.append(
            Speaker(label, frames / FRAMES_A_SECOND, frames / total, voice.name, voice.score, voice.track.channel)
        )
        for span in voice.spans:
            start, end = (round(clip.start + frame / FRAMES_A_SECOND, 3) for frame in span)
            turns.append(Annotation(start, end, label, None, clip.name, voice.track.channel, "diarize"))
    return tuple(sorted(turns, key=tuple)), tuple(speakers)
