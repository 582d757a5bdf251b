"""Listening to a sample of a corpus at its files' own rates."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from wavesmith.audio.bandwidth import Bandwidth
from wavesmith.audio.decode import MAX_RATE, MIN_RATE
from wavesmith.data.corpus import Corpus
from wavesmith.data.prepared import is_prepared, prepared_rate
from wavesmith.data.recording import ReadOptions, Recording, open_track
from wavesmith.data.sources import list_recordings
from wavesmith.errors import AudioError

_MOST_TRACKS = 24
_SECONDS_A_TRACK = 20
_MUCH = 0.2
_NEAR_SECONDS = 120
"""For a mere warning, no file is decoded further than this."""


def survey(recordings: Sequence[Recording]) -> Bandwidth:
    """The tracks are drawn from each label in turn, so that a rare class is heard too."""
    by_track = defaultdict(list)
    by_label: dict[str, dict[str, None]] = defaultdict(dict)
    for row in np.random.default_rng(0).permutation(len(recordings)):
        by_track[recordings[row].track].append(recordings[row])
        by_label[recordings[row].label][recordings[row].track] = None
    turns = sorted((turn, track) for tracks in by_label.values() for turn, track in enumerate(tracks))
    heard = []
    for track in list(dict.fromkeys(track for _, track in turns))[:_MOST_TRACKS]:
        with suppress(AudioError):  # it is reported when the corpus is read
            heard += _listen(track, by_track[track])
    return Bandwidth.of(heard)


def suitable_rate(data: Path, options: ReadOptions) -> int:
    return prepared_rate(data) if is_prepared(data) else survey(list_recordings(data, options).recordings).rate


def lost_energy_warnings(corpus: Corpus) -> list[str]:
    rows = zip(corpus.recordings, corpus.files, strict=True)
    wider = [
        recording
        for recording, file in rows
        if file.source_rate > corpus.rate and recording.span(file.source_rate, 1)[0] < _NEAR_SECONDS
    ]
    if is_prepared(corpus.source) or not wider:
        return []
    bandwidth = survey(wider)
    lost = bandwidth.share_above(corpus.rate / 2) * len(wider) / len(corpus)
    if lost < _MUCH:
        return []
    return [
        f"{corpus.source}: about {lost:.0%} of the sound lies above {corpus.rate / 2000:g} kHz, which a model at "
        f"{corpus.rate:,} Hz cannot hear. --sample-rate auto would choose {bandwidth.rate:,} Hz."
    ]


def _listen(track: str, segments: list[Recording]) -> list[tuple[np.ndarray, int]]:
    """The first seconds of its segments, end to end. Nothing if the file cannot be read."""
    rate = open_track(track).header().rate
    if not MIN_RATE <= rate <= MAX_RATE:
        return []
    spans = np.array([(first, end or np.iinfo(int).max) for first, end in (s.span(rate, rate) for s in segments)])
    parts = [np.empty(0)]
    passed = 0
    for block in open_track(track, rate):
        places = spans - passed
        places = places[(places[:, 1] > 0) & (places[:, 0] < len(block))].clip(0, len(block))
        parts += [block[first:end] for first, end in places]
        passed += len(block)
        if sum(map(len, parts)) >= _SECONDS_A_TRACK * rate or passed >= spans.max():
            break
    return [(np.concatenate(parts)[: _SECONDS_A_TRACK * rate], rate)]
