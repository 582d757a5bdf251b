"""Synthetic programmes in which people recur. No clip is used twice, and each appearance is from one chapter."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.signal import oaconvolve
from spliced import Meeting, phrases

from wavesmith.audio.decode import SAMPLE_RATE
from wavesmith.timed import Annotation

CLIPS_AN_APPEARANCE = 3
STUDIO_NOISE = 0.25
"""Of a meeting's, which makes it 20 to 42 dB below the speech."""


class Appearance(NamedTuple):
    person: str
    clips: list[Path]


def appearances_in(folder: Path) -> list[Appearance]:
    """From SPEAKER/CHAPTER/clip folders."""
    found = []
    for chapter, listed in groupby(sorted(folder.glob("*/*/*.opus")), key=lambda clip: clip.parent):
        clips = list(listed)
        count = max(1, round(len(clips) / CLIPS_AN_APPEARANCE))
        found += [Appearance(chapter.parent.name, clips[first::count]) for first in range(count)]
    return found


def casts_of(appearances: Sequence[Appearance], count: int, random: np.random.Generator) -> list[list[Appearance]]:
    """Each appearance goes to the emptier of two programmes that do not have its person yet."""
    casts: list[list[Appearance]] = [[] for _ in range(count)]
    for row in random.permutation(len(appearances)):
        new = appearances[row]
        free = [casts[place] for place in random.permutation(count)]
        free = [cast for cast in free if all(other.person != new.person for other in cast)]
        min([cast for cast in free if not cast] or free[:2], key=len).append(new)
    return casts


def programme(
    cast: Sequence[Appearance], noises: list[np.ndarray], in_rooms: bool, random: np.random.Generator
) -> tuple[np.ndarray, list[Annotation]]:
    """People take turns, a clip each. `in_rooms` adds a meeting's echoes and noise."""
    meeting = Meeting([appearance.clips for appearance in cast], noises, random)
    spoken = []
    time = random.uniform(0, 1)
    for seat, clip in _running_order(cast, random):
        for phrase in phrases(clip):
            sound = oaconvolve(phrase, meeting.rooms[seat]) if in_rooms else phrase
            turn = Annotation(time, time + len(phrase) / SAMPLE_RATE, cast[seat].person)
            spoken.append((turn, meeting.gains[seat] * sound))
            time = turn.end + random.uniform(0.3, 0.6)
        time += random.uniform(-0.5, 0.5)
    level = meeting.noise_level * (1 if in_rooms else STUDIO_NOISE)
    mix = level * np.resize(meeting.noise, round((time + 1.5) * SAMPLE_RATE))
    for turn, sound in spoken:
        first = round(turn.start * SAMPLE_RATE)
        mix[first : first + len(sound)] += sound
    return mix.astype(np.float32), [turn for turn, _ in spoken]


def _running_order(cast: Sequence[Appearance], random: np.random.Generator) -> Iterator[tuple[int, Path]]:
    order = [(seat, clip) for seat, appearance in enumerate(cast) for clip in appearance.clips]
    return (order[place] for place in random.permutation(len(order)))
