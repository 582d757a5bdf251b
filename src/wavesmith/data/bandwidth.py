"""Listening to a sample of a corpus at its files' own rates, to learn what a model must be able to hear."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import compress
from pathlib import Path
from statistics import median_low
from typing import Any, TypeVar

import numpy as np

from wavesmith.audio.arrays import from_array
from wavesmith.audio.bandwidth import FRAME_SECONDS, SLOW_RATE, Bandwidth, Sound, band_powers
from wavesmith.audio.decode import MAX_RATE, MIN_RATE, SAMPLE_RATE
from wavesmith.console import warn
from wavesmith.data.corpus import Corpus, describe_problems
from wavesmith.data.prepared import is_prepared, prepared_rate
from wavesmith.data.recording import ReadOptions, Recording, open_track
from wavesmith.data.sources import list_recordings
from wavesmith.errors import AudioError, WavesmithError
from wavesmith.notices import Notice
from wavesmith.timed import Annotation

T = TypeVar("T")
Marks = Mapping[str, Sequence[Annotation]]
"""A detector's events, by the id of their recording. Without them, the recordings are the labelled sounds."""

_MOST_TRACKS = 24
_SECONDS_A_TRACK = 20
_MOST_SECONDS_SEARCHED = 300
"""From a track's first labelled sound."""
_EVENTS_A_TRACK = 200
_MUCH = 0.2


def chosen_rate(recordings: Sequence[Recording], marks: Marks | None = None) -> int:
    """What a sample rate of "auto" comes to."""
    return _survey(_labelled_sounds(recordings, marks)).rate


def suitable_rate(data: Path, options: ReadOptions) -> int:
    """Likewise, for DATA of clips."""
    return prepared_rate(data) if is_prepared(data) else chosen_rate(list_recordings(data, options).recordings)


def packing_rate(data: Path, options: ReadOptions) -> int:
    """For a prepared corpus: 16 kHz, which every model takes, unless that cannot hold the sounds."""
    return _survey(_labelled_sounds(list_recordings(data, options).recordings, None)).shared_rate


def packing_rate_of_arrays(clips: Sequence[Any], sample_rate: float) -> int:
    if MIN_RATE <= sample_rate < SLOW_RATE:
        return round(sample_rate)
    sounds: list[Sound] = []
    if sample_rate > SAMPLE_RATE:
        rate = round(sample_rate)
        for clip in compress(clips, np.random.default_rng(0).permutation(len(clips)) < _MOST_TRACKS):
            with suppress(AudioError):  # it is reported when the clips are packed
                samples = from_array(clip, sample_rate, rate)
                sounds += _listen([samples[: _SECONDS_A_TRACK * rate]], rate, [Recording("", "")])
    return Bandwidth(sounds).shared_rate


def lost_energy_warnings(corpus: Corpus) -> list[str]:
    if all(file.source_rate <= corpus.rate for file in corpus.files):
        return []
    return _lost(corpus, _bandwidth_of(corpus, None))


def as_heard(corpus: Corpus, marks: Marks | None) -> Corpus:
    """Training data, with what its rate loses and the least rate that a model of it needs. It must be audible."""
    bandwidth = _bandwidth_of(corpus, marks)
    if not bandwidth.is_heard_at(corpus.rate):
        raise WavesmithError(
            f"{corpus.source}: the labelled sounds lie above {bandwidth.lowest_hz / 1000:g} kHz, and this model hears "
            f"nothing above {corpus.rate / 2000:g} kHz. Train from scratch: give --preset fast, no --init, and "
            f"--sample-rate auto, which chooses {bandwidth.rate:,} Hz. If the labels are of lower sounds, set "
            "data.check_band=false."
        )
    # The rate at which a label's sounds were recorded is high enough, whatever those of other labels need.
    rates = defaultdict(list)
    for recording, file in zip(corpus.recordings, corpus.files, strict=True):
        for label in {recording.label} if marks is None else {mark.name for mark in marks[recording.id]}:
            rates[label].append(file.source_rate)
    least = min([bandwidth.least_rate(corpus.rate), *map(median_low, rates.values())])
    wide = corpus.recorded_at(least)
    lost = _lost(corpus, bandwidth)
    warn(*lost)
    if narrow := wide.problems[len(corpus.problems) :]:
        warn(f"{corpus.source}: {describe_problems(narrow)}")
    return replace(wide, lost_sound=lost, least_rate=least)


def _lost(corpus: Corpus, bandwidth: Bandwidth) -> list[str]:
    lost = bandwidth.share_above(corpus.rate / 2)
    if lost < _MUCH:
        return []
    text = (
        f"{corpus.source}: about {lost:.0%} of the sound lies above {corpus.rate / 2000:g} kHz, which a model at "
        f"{corpus.rate:,} Hz cannot hear. --sample-rate auto chooses {bandwidth.rate:,} Hz."
    )
    return [Notice("bandwidth", text)]


def _bandwidth_of(corpus: Corpus, marks: Marks | None) -> Bandwidth:
    if not is_prepared(corpus.source):
        return _survey(_labelled_sounds(corpus.recordings, marks))
    sounds: list[Sound] = []
    for row in _in_turns(corpus.recordings, range(len(corpus))):
        whole = Recording("", "", corpus.recordings[row].label)
        sounds += _listen([corpus.samples(row)[: _SECONDS_A_TRACK * corpus.rate]], corpus.rate, [whole])
    return Bandwidth(sounds)


def _labelled_sounds(recordings: Sequence[Recording], marks: Marks | None) -> Sequence[Recording]:
    """Test data decides nothing."""
    training = [recording for recording in recordings if recording.part in ("", "train")] or recordings
    if marks is None:
        return training
    return [
        recording._replace(label=mark.name, start=mark.start, end=mark.end, in_samples=False)
        for recording in training
        for mark in marks[recording.id][:_EVENTS_A_TRACK]
    ]


def _survey(labelled: Sequence[Recording]) -> Bandwidth:
    tracks = [recording.track for recording in labelled]
    chosen: dict[str, list[Recording]] = {track: [] for track in _in_turns(labelled, tracks)}
    for track, recording in zip(tracks, labelled, strict=True):
        if track in chosen:
            chosen[track].append(recording)
    sounds: list[Sound] = []
    for track, own in chosen.items():
        rate = open_track(track).header().rate
        if MIN_RATE <= rate <= MAX_RATE:
            with suppress(AudioError):  # it is reported when the corpus is read
                sounds += _listen(open_track(track, rate), rate, own)
    return Bandwidth(sounds)


def _in_turns(labelled: Sequence[Recording], tracks: Sequence[T]) -> list[T]:
    """A few of the tracks, drawn from each label in turn, so that a rare class is heard too."""
    by_label: dict[str, dict[T, None]] = defaultdict(dict)
    for row in np.random.default_rng(0).permutation(len(labelled)).tolist():
        if len(own := by_label[labelled[row].label]) < _MOST_TRACKS:
            own[tracks[row]] = None
    turns = [(turn, track) for own in by_label.values() for turn, track in enumerate(own)]
    return list(dict.fromkeys(track for _, track in sorted(turns, key=lambda pair: pair[0])))[:_MOST_TRACKS]


def _listen(blocks: Iterable[np.ndarray], rate: int, labelled: Sequence[Recording]) -> Iterator[Sound]:
    """To the first seconds that are labelled, and to what lies around them."""
    if rate < SLOW_RATE:
        yield from (Sound.slow(label, rate) for label in sorted({own.label for own in labelled}))
        return
    size = round(FRAME_SECONDS * rate)
    spans = np.array([(first, end or np.inf) for first, end in (own.span(rate, rate) for own in labelled)])
    last = min(spans.max(), spans.min() + _MOST_SECONDS_SEARCHED * rate)
    powers = []
    covers = []
    passed = 0
    heard = 0
    for block in blocks:
        if not passed and len(block) < size:  # A clip of a bat's call is shorter than one frame.
            block = np.pad(block, (size - len(block) + 1) // 2)
        starts = passed + size * np.arange(len(block) // size)[:, None]
        cover = (spans[:, 0] < starts + size) & (starts < spans[:, 1])
        if cover.any():
            powers.append(band_powers(block, rate))
            covers.append(cover)
            heard += size * int(cover.any(1).sum())
        passed += len(block)
        if heard >= _SECONDS_A_TRACK * rate or passed >= last:
            break
    if not powers:
        return
    power = np.concatenate(powers)
    cover = np.concatenate(covers)
    labels = np.array([own.label for own in labelled])
    for label in np.unique(labels).tolist():
        marked = power[cover[:, labels == label].any(1)]
        if marked.any():
            yield Sound.of(label, rate, marked, power[~cover.any(1)])
