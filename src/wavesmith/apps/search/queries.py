"""From examples to the direction in which to search."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import groupby
from pathlib import Path

import numpy as np

from wavesmith.apps.index.examples import Example
from wavesmith.apps.index.records import Entry
from wavesmith.apps.index.snapshot import Snapshot
from wavesmith.apps.search.encoders import window_encoder
from wavesmith.apps.search.sounds import windows_of
from wavesmith.apps.search.whitening import Whitening
from wavesmith.audio.clips import Blocks, Clip, file_clip
from wavesmith.audio.decode import AudioFile
from wavesmith.audio.tape import Tape
from wavesmith.data.recording import Problem, Recording
from wavesmith.errors import AudioError
from wavesmith.inference.loaded_model import LoadedModel
from wavesmith.inference.pipeline import Outputs, Pipeline
from wavesmith.inference.work import Findings

_RIDGE = 0.5
_COUNTER_SHARE = 0.5
"""Of the score that the examples alone give it, a counter-example is asked to keep this. Most are near misses, so
asking for none would push away what is wanted too."""
_LEAST_OVERLAP = 0.8
"""A window stands for an example if it holds this share of what the best window holds."""


def direction_of(vectors: np.ndarray, is_wanted: np.ndarray) -> np.ndarray:
    """A ridge regression on whitened examples. The whitening makes all the archive a counter-example too."""
    units = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9)
    alone = units @ _ridge(units[is_wanted], np.ones(is_wanted.sum()))
    direction = _ridge(units, np.where(is_wanted, 1, np.minimum(alone, _COUNTER_SHARE * alone)))
    return (direction / max(np.linalg.norm(direction), 1e-9)).astype(np.float32)


def _ridge(rows: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Both forms give the same, and the smaller is solved."""
    if len(rows) < rows.shape[1]:
        return rows.T @ np.linalg.solve(rows @ rows.T + _RIDGE * np.eye(len(rows)), targets)
    return np.linalg.solve(rows.T @ rows + _RIDGE * np.eye(rows.shape[1]), rows.T @ targets)


def overlaps(entry: Entry, recording: Recording) -> np.ndarray:
    """The seconds that each of the entry's windows shares with a stretch of its file."""
    starts = entry.start + np.arange(entry.rows)
    ends = np.append(starts[1:], entry.end)
    return (np.minimum(ends, recording.end or np.inf) - np.maximum(starts, recording.start)).clip(0)


def example_vectors(
    index: Snapshot, model: LoadedModel, whitening: Whitening, examples: Sequence[Example], findings: Findings
) -> Iterator[tuple[Example, np.ndarray]]:
    """Those of the archive come from the index. One that cannot be used is reported and left out."""
    outside = sorted((example for example in examples if not example.entries), key=lambda own: own.recording.track)
    heard = [(example, _stored_rows(index, example)) for example in examples if example.entries]
    pipeline = Pipeline(window_encoder(model), windows_of, _rows, model._rate)
    for example, (clip, rows) in zip(outside, pipeline.attempt(_clips(outside, model)) if outside else (), strict=True):
        if isinstance(rows, AudioError):
            findings.problems.append(Problem(example.recording.id, rows.kind, rows.cause))
        else:
            findings.notices += clip.warnings
            heard.append((example, rows))
    for example, rows in heard:
        if rows.any():
            yield example, _pooled(whitening(rows[rows.any(1)]), example.recording.is_segment)
        else:
            findings.problems.append(Problem(example.recording.id, "silent", "is silent"))


def _pooled(windows: np.ndarray, is_timed: bool) -> np.ndarray:
    """A clip with no times may be mostly background, so the windows that stand out from it count most."""
    if is_timed:
        return windows.mean(0)
    return np.average(windows, 0, np.linalg.norm(windows - np.median(windows, 0), axis=1) ** 4 + 1e-9)


def _stored_rows(index: Snapshot, example: Example) -> np.ndarray:
    shares = [overlaps(entry, example.recording) for entry in example.entries]
    least = _LEAST_OVERLAP * min(max(own.max() for own in shares), 1)
    return np.concatenate(
        [index.vectors(entry)[own >= least] for entry, own in zip(example.entries, shares, strict=True)]
    )


def _rows(clip: Clip, outputs: Outputs) -> np.ndarray:
    return np.stack([row for _, row in outputs])


def _clips(examples: Sequence[Example], model: LoadedModel) -> Iterator[Clip]:
    rate = model._rate
    for _, members in groupby((example.recording for example in examples), lambda recording: recording.track):
        recordings = list(members)
        file = AudioFile(Path(recordings[0].path), recordings[0].channel, rate, model._saved.card.least_rate)
        tape = cache(partial(Tape.of, file))
        for recording in recordings:
            if recording.is_segment:
                yield Clip(recording.id, Blocks(partial(_in_context, recording, tape, rate)), rate=rate, file=file)
            else:
                yield file_clip(recording.id, file)


def _in_context(recording: Recording, whole: Callable[[], Tape], rate: int) -> Tape:
    """A call is heard in the second around it, as it is in the archive."""
    tape = whole()
    first, end = recording.span(rate, rate)
    if first >= tape.length:
        raise AudioError(recording.id, "short", f"starts after the end of its file, at {tape.length / rate:.1f} s")
    end = min(end or tape.length, tape.length)
    if end - first < rate:
        first = max(min((first + end - rate) // 2, tape.length - rate), 0)
        end = min(first + rate, tape.length)
    return tape.part(slice(first, end))
