"""From a recording to its turns."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple, get_args

import numpy as np

from wavesmith.apps.diarization.channels import Track, mixed, separate_tracks
from wavesmith.apps.diarization.clustering import Windows, cluster
from wavesmith.apps.diarization.detected import DetectedSpeech
from wavesmith.apps.diarization.frames import FRAMES_A_SECOND, Frames, bridged, frames_in, runs
from wavesmith.apps.diarization.results import Diarization, Speaker
from wavesmith.apps.diarization.segmented import SegmentedSpeech, segment
from wavesmith.apps.diarization.sources import Channels, Source, each_opened
from wavesmith.apps.diarization.speech import WINDOW_FRAMES, Speech
from wavesmith.apps.diarization.tape import taped
from wavesmith.apps.diarization.windows import embed_windows, stranger_cosine
from wavesmith.console import tracked, warn
from wavesmith.data.corpus import describe_problems
from wavesmith.data.recording import Listing, Problem
from wavesmith.errors import WavesmithError
from wavesmith.inference.inputs import Results
from wavesmith.inference.runtime import Runtime
from wavesmith.inference.segmentation import SegmentationModel
from wavesmith.inference.vad import stream_probabilities
from wavesmith.timed import Annotation

MAX_SPEAKERS = 100
_SHORTEST_TURN_FRAMES = 5
_NAMING_WINDOWS = 15
_STRANGER_WINDOWS = (4, 32)

Namer = Callable[[np.ndarray], tuple[str | None, float]]
"""From a voice's samples to its name, if it has one, and its score."""


class Voice(NamedTuple):
    spans: list[Frames]
    track: Track
    typical: list[Frames]
    """Speech of this voice alone, to know it by."""
    name: str | None = None
    score: float | None = None


@dataclass(frozen=True)
class Diarizer:
    runtime: Runtime
    segmentation: SegmentationModel | None = None
    least: int | None = None
    most: int | None = None
    channels: Channels = "auto"
    namer: Namer | None = None

    def __post_init__(self) -> None:
        if self.channels not in get_args(Channels):
            raise WavesmithError(f"The channels must be auto, mix or split, not {self.channels!r}.")
        for bound in (self.least, self.most):
            if bound is not None and not (isinstance(bound, int | np.integer) and 1 <= bound <= MAX_SPEAKERS):
                raise WavesmithError(f"A number of speakers must be from 1 to {MAX_SPEAKERS}, not {bound!r}.")
        if self.least and self.most and self.least > self.most:
            raise WavesmithError(f"--min-speakers {self.least} is more than --max-speakers {self.most}.")

    def diarize(self, source: Source) -> Diarization:
        with ExitStack() as stack:
            tracks = self._tracks(source, stack)
            speeches = [self._speech(track) for track in tracks]
            vectors = [embed_windows(t.tape, s.windows, self.runtime) for t, s in zip(tracks, speeches, strict=True)]
            stranger = self._stranger(tracks, speeches)
            voices = self._named(find_voices(tracks, speeches, vectors, stranger, self.least or 1, self.most))
        warnings = list(source.warnings)
        if not voices:
            warnings.append(f"{source.name}: no speech was found.")
        elif len(voices) < (self.least or 1):
            warnings.append(f"{source.name}: has speech for only {len(voices)} speaker(s), not {self.least}.")
        return Diarization(*_labelled(voices, source.start), source.start, source.end, tuple(warnings))

    def diarize_all(self, listing: Listing, visit: Callable[[Source], None] | None = None) -> Results[Diarization]:
        """Unusable recordings are reported, and the rest go on. `visit` sees each one while it is open."""
        found = {}
        problems = list(listing.problems)
        for source in tracked(each_opened(listing.recordings, self.channels), "Recordings", len(listing.recordings)):
            if isinstance(source, Problem):
                problems.append(source)
                continue
            found[source.name] = self.diarize(source)
            if visit:
                visit(source)
        if not found:
            raise WavesmithError(f"No recording can be used. {describe_problems(problems)}")
        results = Results({r.id: found[r.id] for r in listing.recordings if r.id in found})
        results.problems = problems
        results.warnings = list(dict.fromkeys([*listing.warnings, *(w for r in found.values() for w in r.warnings)]))
        warn(*results.warnings)
        if problems:
            warn(describe_problems(problems, most=len(problems)))
        return results

    def _tracks(self, source: Source, stack: ExitStack) -> list[Track]:
        if len(source.tapes) == 1:
            return [Track(source.tapes[0])]
        tracks = separate_tracks(source.tapes, is_forced=self.channels == "split")
        if self.most and self.most < len(tracks):
            if self.channels == "split":
                raise WavesmithError(
                    f"{source.name}: has {len(tracks)} channels, too many to split among {self.most} speaker(s)."
                )
            tracks = []
        return tracks or [Track(stack.enter_context(taped(mixed(source.tapes))))]

    def _speech(self, track: Track) -> Speech:
        if self.segmentation:
            return SegmentedSpeech(*segment(track.tape, self.segmentation), track.is_own)
        return DetectedSpeech(stream_probabilities(track.tape), track.tape.frames, track.is_own)

    def _stranger(self, tracks: Sequence[Track], speeches: Sequence[Speech]) -> float:
        """From some of the longer windows, spread over the recording."""
        windows = [(track, window) for track, speech in zip(tracks, speeches, strict=True) for window in speech.windows]
        if len(windows) < 2:
            return 0.0
        usual = np.median([frames_in(window) for _, window in windows])
        longer = [(track, window) for track, window in windows if frames_in(window) >= usual]
        places = np.linspace(0, len(longer) - 1, np.clip(len(windows) // 20, *_STRANGER_WINDOWS)).round().astype(int)
        return stranger_cosine([longer[place][0].tape.read(longer[place][1]) for place in places], self.runtime)

    def _named(self, voices: list[Voice]) -> list[Voice]:
        """Two voices with one name are one person, unless that leaves too few. Then the closer keeps the name."""
        if self.namer is None:
            return voices
        for index, voice in enumerate(voices):
            if voice.typical:
                name, score = self.namer(voice.track.tape.read(voice.typical))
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


def find_voices(
    tracks: Sequence[Track],
    speeches: Sequence[Speech],
    vectors: Sequence[np.ndarray],
    stranger: float,
    least: int,
    most: int | None,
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
    labels, likeness = cluster(windows, least, most)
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
            voices.append(Voice(spans, track, sorted(span for row in closest for span in speech.windows[row])))
    return voices


def _joined(spans: list[Frames]) -> list[Frames]:
    flags = np.zeros(max(end for _, end in spans), bool)
    for first, end in spans:
        flags[first:end] = True
    return runs(flags)


def _labelled(voices: list[Voice], start: float) -> tuple[tuple[Annotation, ...], tuple[Speaker, ...]]:
    names = {voice.name for voice in voices}
    unused = (label for number in count(1) if (label := f"speaker{number}") not in names)
    total = sum(frames_in(voice.spans) for voice in voices)
    turns = []
    speakers = []
    for voice in sorted(voices, key=lambda voice: voice.spans[0]):
        label = voice.name or next(unused)
        frames = frames_in(voice.spans)
        speakers.append(
            Speaker(label, frames / FRAMES_A_SECOND, frames / total, voice.name, voice.score, voice.track.channel)
        )
        for first, end in voice.spans:
            turns.append(
                Annotation(round(start + first / FRAMES_A_SECOND, 3), round(start + end / FRAMES_A_SECOND, 3), label)
            )
    return tuple(sorted(turns, key=tuple)), tuple(speakers)
