"""Synthetic conversations, spliced from single speakers' clips, with overlap, rooms and noise."""

import wave
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np
from scipy.signal import oaconvolve

from wavesmith.audio import synthetic
from wavesmith.audio.decode import SAMPLE_RATE, read_audio
from wavesmith.data.formats.rttm import rttm_text
from wavesmith.timed import Annotation

FRAME = 160
PAUSE_FRAMES = 30
"""A shorter pause counts as speech, as is usual in reference turns."""
PART_SECONDS = 600
VALIDATION = [
    *[(30, count) for count in (1, 2, 2, 3, 3, 3, 4, 4)] * 4,
    *[(90, count) for count in (1, 1, 2, 2, 3, 4, 5, 6)],
    *[(240, count) for count in (2, 4, 8)],
]
"""The seconds and speakers of each."""


@lru_cache(maxsize=300)
def phrases(clip: Path) -> list[np.ndarray]:
    """A clean clip's stretches of speech, by their energy."""
    samples = read_audio(clip).astype(np.float32)
    level = 10 * np.log10(samples[: len(samples) // FRAME * FRAME].reshape(-1, FRAME).var(1) + 1e-10)
    low, high = np.percentile(level, (5, 95))
    loud = np.flatnonzero(level > max(high - 32, low + 0.25 * (high - low)))
    groups = np.split(loud, np.flatnonzero(np.diff(loud) > PAUSE_FRAMES) + 1)
    samples *= 0.05 / samples.std()
    return [samples[group[0] * FRAME : (group[-1] + 1) * FRAME] for group in groups if len(group) >= 20]


def speakers_in(folder: Path) -> list[list[Path]]:
    """Each speaker's clips, those with the most audio first."""
    clips = [sorted(speaker.rglob("*.opus")) for speaker in sorted(folder.iterdir()) if speaker.is_dir()]
    return sorted(clips, key=lambda own: -sum(clip.stat().st_size for clip in own))


def talk(clips: list[Path], random: np.random.Generator) -> Iterator[np.ndarray]:
    """Phrases without end. None comes again until all have been used."""
    while True:
        for index in random.permutation(len(clips)):
            yield from phrases(clips[index])


class Meeting:
    """People who keep their voices, seats and loudness from one part of it to the next."""

    def __init__(self, people: list[list[Path]], noises: list[np.ndarray], random: np.random.Generator) -> None:
        self.random = random
        self.talks = [talk(clips, random) for clips in people]
        self.shares = random.dirichlet(np.full(len(people), 2.0))
        self.gains = 10 ** (random.uniform(-10, 0, len(people)) / 20)
        in_a_room = random.random() < 0.7
        seed = random.integers(1 << 30)
        self.rooms = [self._seat(seed) if in_a_room else np.ones(1) for _ in people]
        self.noise = noises[random.integers(len(noises))] if random.random() < 0.6 else synthetic.noise(1 << 19, random)
        self.noise_level = 0.05 * self.gains.mean() * 10 ** (-random.uniform(8, 30) / 20) / self.noise.std()
        self.turn_seconds = random.uniform(1.5, 6)
        self.interrupting = random.uniform(0.05, 0.5)

    def part(self, seconds: float) -> tuple[np.ndarray, list[Annotation]]:
        random = self.random
        length = round(seconds * SAMPLE_RATE)
        mix = self.noise_level * np.resize(np.roll(self.noise, random.integers(len(self.noise))), length)
        turns = []
        free = np.zeros(len(self.talks))
        """When each may next speak."""
        floor = random.uniform(0, 1)
        last = -1
        while max(floor, free.min()) < seconds - 0.5:
            odds = self.shares * (np.arange(len(free)) != last) if len(free) > 1 else self.shares
            last = random.choice(len(free), p=odds / odds.sum())
            gap = -random.uniform(0.2, 2.0) if random.random() < self.interrupting else random.exponential(0.5)
            time = max(floor + gap, free[last])
            left = 0.4 + random.exponential(self.turn_seconds)
            while left > 0.3 and time < seconds - 0.3:
                phrase = next(self.talks[last])[: round(left * SAMPLE_RATE)]
                first = round(time * SAMPLE_RATE)
                sound = self.gains[last] * oaconvolve(phrase, self.rooms[last])[: length - first]
                mix[first : first + len(sound)] += sound
                end = min(seconds, time + len(phrase) / SAMPLE_RATE)
                turns.append(Annotation(time, end, f"speaker{last}"))
                left -= end - time
                floor = max(floor, end)
                free[last] = time = end + random.uniform(0.35, 0.9)
        return mix.astype(np.float32), turns

    def _seat(self, seed: int) -> np.ndarray:
        """The room's decay, with echoes of the seat's own."""
        response = synthetic.room(8000, np.random.default_rng(seed))
        response[1:] *= self.random.choice([-1, 1], len(response) - 1) * self.random.uniform(0.7, 1.5)
        return response / np.linalg.norm(response)


def noises_in(folder: Path) -> list[np.ndarray]:
    return [read_audio(path).astype(np.float32) for path in sorted(folder.glob("*.opus"))]


def write_meeting(path: Path, meeting: Meeting, seconds: float) -> None:
    """A WAV file, and its RTTM file beside it."""
    turns = []
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
        for start in range(0, round(seconds), PART_SECONDS):
            samples, own = meeting.part(min(PART_SECONDS, seconds - start))
            file.writeframes((samples.clip(-1, 1) * 32767).astype("<i2").tobytes())
            turns += [Annotation(start + turn.start, start + turn.end, turn.speaker) for turn in own]
    path.with_suffix(".rttm").write_text(rttm_text(replace(turn, recording=path.stem) for turn in turns))


def write_validation(folder: Path, data: Path, seed: int = 0) -> None:
    """The conversations on which settings are chosen. The longer ones draw on those who have the most speech."""
    random = np.random.default_rng(seed)
    speakers = speakers_in(data / "librispeech/train")
    noises = noises_in(data / "noise")
    folder.mkdir(parents=True, exist_ok=True)
    for number, (seconds, count) in enumerate(VALIDATION):
        chosen = random.choice(200 if seconds <= 30 else 42, count, replace=False)
        meeting = Meeting([speakers[index] for index in chosen], noises, random)
        write_meeting(folder / f"{number:02d}_{seconds}s_{count}.wav", meeting, seconds)
