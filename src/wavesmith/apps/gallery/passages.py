"""Where in a long recording each enrolled person speaks."""

from collections.abc import Iterator
from itertools import groupby

import numpy as np

from wavesmith.apps.gallery.voices import Voices
from wavesmith.audio.clips import Clip
from wavesmith.audio.decode import MIN_SECONDS, SAMPLE_RATE
from wavesmith.errors import WavesmithError
from wavesmith.inference.pipeline import Outputs, Pipeline
from wavesmith.inference.vad import speech_segments
from wavesmith.tasks.speaker.scoring import unit_length
from wavesmith.timed import Annotation
from wavesmith.windows import Window, sliding_windows

_WINDOW = 2 * SAMPLE_RATE
_HOP = SAMPLE_RATE
_BRIDGED_PAUSE = SAMPLE_RATE // 2
_CHUNK = 60 * SAMPLE_RATE
_JOINED_SECONDS = 1.0


def passage_pipeline(
    embedding: Pipeline[np.ndarray], voices: Voices, threshold: float, candidate: float
) -> Pipeline[list[Annotation]]:
    """Short windows score low, so one that reaches `candidate` joins a passage, whose mean must reach `threshold`."""
    if embedding.rate != SAMPLE_RATE:
        raise WavesmithError(f"--segments needs a model at 16 kHz, and this one is at {embedding.rate:,} Hz.")

    def cut(clip: Clip) -> Iterator[Window]:
        yield Window(0, np.empty(0), is_skipped=True)  # a recording with no speech has a result too
        for window in _speech_windows(clip):
            prepared = next(iter(embedding.cut(Clip(clip.name, [window.samples], is_accepted=True))))
            # It is what the model hears, but a window that it has trimmed keeps its place in time.
            yield window._replace(samples=np.resize(prepared.samples, len(window.samples)))

    def reduce(clip: Clip, outputs: Outputs) -> list[Annotation]:
        heard = [(w.start, w.start + len(w.samples), output) for w, output in outputs if not w.is_skipped]
        if not heard:
            return []
        starts, ends, vectors = map(np.array, zip(*heard, strict=True))
        return _passages(
            clip,
            clip.start + starts / SAMPLE_RATE,
            clip.start + ends / SAMPLE_RATE,
            vectors,
            voices,
            threshold,
            candidate,
        )

    return Pipeline(embedding.runtime, cut, reduce)


def _speech_windows(clip: Clip) -> Iterator[Window]:
    """Overlapping windows within each stretch of speech, so that none spans a pause, where speakers change."""
    for chunk in sliding_windows(clip.blocks, _CHUNK, _CHUNK, least_rest=_CHUNK // 2):
        stretches: list[list[int]] = []
        for segment in speech_segments([chunk.samples]):
            first, end = (round(seconds * SAMPLE_RATE) for seconds in segment)
            if stretches and first - stretches[-1][1] < _BRIDGED_PAUSE:
                stretches[-1][1] = end
            else:
                stretches.append([first, end])
        for first, end in stretches:
            if end - first >= MIN_SECONDS * SAMPLE_RATE:
                for window in sliding_windows([chunk.samples[first:end]], _WINDOW, _HOP, align_end=True):
                    yield Window(chunk.start + first + window.start, window.samples)


def _passages(
    clip: Clip,
    starts: np.ndarray,
    ends: np.ndarray,
    vectors: np.ndarray,
    voices: Voices,
    threshold: float,
    candidate: float,
) -> list[Annotation]:
    people, scores = voices.nearest(vectors)
    people[scores < candidate] = -1
    is_apart = np.append(False, starts[1:] - ends[:-1] > _JOINED_SECONDS)
    # Where two windows overlap, each keeps its half.
    middles = (starts[1:] + ends[:-1]) / 2
    starts = np.maximum(starts, np.append(0, middles))
    ends = np.minimum(ends, np.append(middles, np.inf))
    keys = list(zip(people.tolist(), np.cumsum(is_apart).tolist(), strict=True))
    passages = []
    for (person, _), members in groupby(range(len(keys)), keys.__getitem__):
        rows = list(members)
        score = float(unit_length((ends[rows] - starts[rows]) @ vectors[rows]) @ voices.centres[person])
        if person >= 0 and score >= threshold:
            start, end = np.round([starts[rows[0]], ends[rows[-1]]], 3).tolist()
            passages.append(
                Annotation(start, end, voices.names[person], min(score, 1.0), clip.name, clip.channel, "identify")
            )
    return passages
