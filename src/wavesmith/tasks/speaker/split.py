"""Who is who in a corpus, and which speakers and audio validate."""

from collections import defaultdict
from dataclasses import replace
from itertools import zip_longest

import numpy as np

from wavesmith.audio.decode import is_silent
from wavesmith.console import note
from wavesmith.data.corpus import Corpus
from wavesmith.data.overlap import recording_keys, shares_recording
from wavesmith.data.recording import ReadOptions
from wavesmith.data.splits import divide
from wavesmith.digests import digest
from wavesmith.errors import WavesmithError

_MOST_CLIPS = 3000
_MOST_CLIPS_A_SPEAKER = 20
_LONGEST_SECONDS = 10


def for_speakers(options: ReadOptions) -> ReadOptions:
    """Here the label and the group are one thing, so either column names the speaker."""
    columns = [column for column in (options.label_column, options.group_column) if column]
    asked = {column for column in columns if column not in options.optional_columns}
    if len(asked) > 1:
        raise WavesmithError("For speakers, --label-column and --group-column both name the speaker. Give one.")
    return replace(options, label_column=None, group_column=next(iter(asked or columns), None))


def with_speakers(corpus: Corpus, required: bool = True) -> Corpus:
    """Read a label as the speaker wherever no speaker is given."""
    corpus = replace(corpus, recordings=[r._replace(speaker=r.speaker or r.label) for r in corpus.recordings])
    return corpus.labelled("speaker") if required else corpus


def by_speaker(corpus: Corpus) -> dict[str, list[int]]:
    indices = defaultdict(list)
    for index, recording in enumerate(corpus.recordings):
        indices[recording.speaker].append(index)
    return dict(indices)


def speakers_to_hold_out(speakers: int) -> int:
    return min(max(round(0.05 * speakers), min(8, speakers // 4), 2), 150)


def hold_out_speakers(corpus: Corpus, count: int) -> tuple[Corpus, Corpus]:
    """Split by speaker into training and validation. No seed has a say, so that runs can be compared."""
    groups = by_speaker(corpus)
    if count < 2 or len(groups) - count < 2:
        raise WavesmithError(
            f"{corpus.source}: has {len(groups)} speakers, and {count} are to be held out. Training and validation "
            "need two each. DATA must be the folder that holds the SPEAKER folders; or give --valid."
        )
    shuffled = sorted(groups, key=lambda speaker: digest(ascii(speaker).encode()))
    # Only speakers with several sessions give honest target trials, and training needs them as much.
    several = [s for s in shuffled if len({corpus.recordings[index].session for index in groups[s]}) > 1]
    held = several[: min(count, max(2, len(several) // 2))]
    rest = sorted(shuffled, key=lambda speaker: (speaker in several, len(groups[speaker]) == 1))
    chosen = {*held, *[speaker for speaker in rest if speaker not in held][: count - len(held)]}
    is_held = [recording.speaker in chosen for recording in corpus.recordings]
    return divide(corpus, np.array(is_held))


def without_shared_recordings(training: Corpus, validation: Corpus) -> Corpus:
    """Training, less the other channels and segments of the validation recordings, if most speakers then remain."""
    is_shared = shares_recording(recording_keys(training), recording_keys(validation))
    apart = training.select(np.flatnonzero(~is_shared))
    if not is_shared.any() or len(by_speaker(apart)) < max(2, len(by_speaker(training)) / 2):
        return training
    note(f"Leaving out {is_shared.sum():,} training clips, which share a recording with a validation speaker.")
    return apart


def validation_clips(corpus: Corpus, most: int = _MOST_CLIPS) -> Corpus:
    """A fixed, bounded sample: clips of every session in turn, each cut to its middle.

    A speaker's only recording gives two clips, its halves.
    """
    groups = by_speaker(corpus)
    recordings = []
    files = []
    for indices in groups.values():
        sessions = defaultdict(list)
        for index in indices:
            sessions[corpus.recordings[index].session].append(index)
        in_turn = [index for turn in zip_longest(*sessions.values()) for index in turn if index is not None]
        for index in in_turn[: max(2, min(_MOST_CLIPS_A_SPEAKER, most // len(groups)))]:
            file = corpus.files[index]
            parts = 2 if len(indices) == 1 and file.length >= corpus.rate else 1
            span = file.length // parts
            length = min(span, _LONGEST_SECONDS * corpus.rate)
            for part in range(parts):
                clip = file._replace(offset=file.offset + part * span + (span - length) // 2, length=length)
                # A start of its own, so that the two halves do not count as copies of each other.
                recordings.append(corpus.recordings[index]._replace(start=corpus.recordings[index].start + part))
                files.append(file if is_silent(corpus.cache.samples(clip)) else clip)
    return replace(corpus, recordings=recordings, files=files)
