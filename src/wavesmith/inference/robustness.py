"""`evaluate --robustness`: a model's own figure on the same recordings, through other channels."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

import numpy as np

from wavesmith.audio.clips import Clip
from wavesmith.audio.decode import SAMPLE_RATE, SAMPLE_TYPE, is_silent
from wavesmith.console import note, tracked, warn
from wavesmith.data.corpus import Corpus, describe_problems, segment_slice
from wavesmith.data.recording import Problem, ReadOptions, Recording, open_track
from wavesmith.data.sources import list_recordings
from wavesmith.digests import digest
from wavesmith.errors import AudioError, WavesmithError

SNR_DB = 10
_PIECE_SECONDS = 60
"""A longer recording is altered piece by piece."""
_MOST_SOUNDS = 300
_LONGEST_NOISE_SECONDS = 60
_LONGEST_IMPULSE_SECONDS = 2

RobustnessFigures = dict[str, dict[str, Any]]
"""For clean, telephone, codec, noise and room: a `description`, and the task's figure under its usual names."""


class WithRobustness(TypedDict, total=False):
    robustness: RobustnessFigures
    """Only if asked for. For clean, telephone, codec, noise and room: a `description`, and the task's figure."""


class Channel(NamedTuple):
    description: str
    alter: Callable[[np.ndarray, np.random.Generator], np.ndarray]


@dataclass(frozen=True)
class Robustness:
    channels: dict[str, Channel]

    @classmethod
    def if_asked(
        cls, robustness: bool, noise: str | Path | None, rooms: str | Path | None, rate: int = SAMPLE_RATE
    ) -> "Robustness | None":
        """The user's sounds are read here, so that a mistake in them shows before any work is done."""
        if robustness and rate != SAMPLE_RATE:
            raise WavesmithError(f"--robustness tests the channels of speech at 16 kHz. This model is at {rate:,} Hz.")
        if robustness:
            return cls(_channels(noise, rooms))
        if noise is not None or rooms is not None:
            raise WavesmithError("--noise and --rooms choose the sounds for --robustness. Give that too.")
        return None

    def measure(
        self,
        corpus: Corpus,
        judge: Callable[[Iterable[Clip]], Mapping[str, Any]],
        clean: Mapping[str, Any],
        names: Sequence[str],
    ) -> RobustnessFigures:
        """`judge` gives metrics such as `clean` for the corpus's clips, in order. Those with these `names` are kept."""
        figures = {"clean": {name: clean[name] for name in names} | {"description": "as recorded"}}
        for title, channel in self.channels.items():
            note(f"Robustness: {title}")
            metrics = judge(altered_clips(corpus, channel))
            figures[title] = {name: metrics[name] for name in names} | {"description": channel.description}
        return figures


def altered_clips(corpus: Corpus, channel: Channel) -> Iterator[Clip]:
    """A recording's own audio decides its noise and its room, whatever its name or its place among the others."""
    for row, key in enumerate(tracked(corpus.content_keys(), "Recordings", len(corpus))):
        pieces = _altered_pieces(corpus.samples(row), channel, int(digest(key.encode()), 16))
        yield Clip(corpus.recordings[row].id, pieces, is_accepted=True)


def _altered_pieces(samples: np.ndarray, channel: Channel, seed: int) -> Iterator[np.ndarray]:
    for piece in np.array_split(samples, len(samples) // (_PIECE_SECONDS * SAMPLE_RATE) + 1):
        yield channel.alter(piece.astype(np.float32), np.random.default_rng(seed)).astype(SAMPLE_TYPE)


def _channels(noise: str | Path | None, rooms: str | Path | None) -> dict[str, Channel]:
    from wavesmith.audio import channels, surroundings  # scipy.signal is slow to import

    if noise is None:
        noises = surroundings.synthetic_noises()
        of_noise = "synthetic fans, traffic, rain and crowds"
    else:
        noises, of_noise = _read_sounds(noise, _sounding_part)
    if rooms is None:
        impulses = surroundings.synthetic_rooms()
        of_rooms = "synthetic rooms, 1 to 3 m from the microphone"
    else:
        impulses, of_rooms = _read_sounds(rooms, _from_direct_sound)

    def noisy(samples: np.ndarray, random: np.random.Generator) -> np.ndarray:
        source = noises[random.integers(len(noises))]
        stretch = source.take(random.integers(len(source)) + np.arange(len(samples)), mode="wrap")
        return channels.with_noise(samples, stretch.astype(np.float32), SNR_DB)

    def echoing(samples: np.ndarray, random: np.random.Generator) -> np.ndarray:
        return channels.in_room(samples, impulses[random.integers(len(impulses))].astype(np.float32))

    low, high = channels.TELEPHONE_HZ
    bit_rate = f"{channels.OPUS_BITS_A_SECOND // 1000} kbit/s"
    return {
        "telephone": Channel(f"{low} to {high:,} Hz", lambda samples, _: channels.through_telephone_band(samples)),
        "codec": Channel(f"Opus at {bit_rate}", lambda samples, _: channels.through_opus(samples)),
        "noise": Channel(f"{of_noise}, at {SNR_DB} dB SNR", noisy),
        "room": Channel(of_rooms, echoing),
    }


def _read_sounds(source: str | Path, cut: Callable[[np.ndarray], np.ndarray]) -> tuple[list[np.ndarray], str]:
    """An even sample of a large collection. Returns a description too."""
    listing = list_recordings(source, ReadOptions(plain_folders=True))
    problems = list(listing.problems)
    sounds = []
    for recording in listing.recordings[:: math.ceil(len(listing.recordings) / _MOST_SOUNDS) or 1]:
        try:
            sounds.append(cut(_samples_of(recording)))
        except AudioError as error:
            problems.append(Problem(recording.id, error.kind, error.cause))
    if not sounds:
        raise WavesmithError(f"{source}: no recording can be used. {describe_problems(problems)}")
    if problems:
        warn(f"{source}: {describe_problems(problems)}")
    return sounds, f"{len(sounds)} {'recording' if len(sounds) == 1 else 'recordings'} from {source}"


def _samples_of(recording: Recording) -> np.ndarray:
    """However short: an impulse response may last a few milliseconds."""
    audio = open_track(recording.track)
    samples = np.concatenate(list(audio))
    samples = samples[segment_slice(recording, len(samples), audio.source_rate)]
    if is_silent(samples):
        raise AudioError(recording.id, "silent", "is silent")
    return samples


def _sounding_part(noise: np.ndarray) -> np.ndarray:
    """A silent stretch would leave a clip clean."""
    seconds = np.array_split(noise, len(noise) // SAMPLE_RATE + 1)
    sounding = [second for second in seconds if not is_silent(second)] or seconds
    return np.concatenate(sounding[:_LONGEST_NOISE_SECONDS])


def _from_direct_sound(impulse: np.ndarray) -> np.ndarray:
    return impulse[np.abs(impulse).argmax() :][: _LONGEST_IMPULSE_SECONDS * SAMPLE_RATE].copy()
