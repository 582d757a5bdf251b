"""How much of a synthetic conversation `identify --segments` names, in SPEAKER folders such as librispeech/test.

Twenty people are enrolled from three clips each. Each conversation has one or three of them and a stranger, who speak
twice, for up to 4 s.
"""

import argparse
import shutil
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from common import report

import wavesmith
from wavesmith.audio.decode import SAMPLE_RATE, read_audio

ENROLLED = 20
ENROLLED_CLIPS = 3
TURNS_EACH = 2
TURN_SAMPLES = 4 * SAMPLE_RATE
PAUSE = np.zeros(SAMPLE_RATE // 2, np.float32)


def clips_in(folder: Path) -> dict[str, list[Path]]:
    """Of twice as many people as are enrolled. None of their turns is an enrolled clip."""
    clips = {speaker.name: sorted(speaker.rglob("*.opus")) for speaker in sorted(folder.iterdir())}
    enough = [name for name, own in clips.items() if len(own) >= ENROLLED_CLIPS + TURNS_EACH]
    return {name: clips[name] for name in enough[: 2 * ENROLLED]}


def enrol(model: str, clips: dict[str, list[Path]], scratch: Path) -> Path:
    for name in list(clips)[:ENROLLED]:
        (scratch / "people" / name).mkdir(parents=True)
        for clip in clips[name][:ENROLLED_CLIPS]:
            shutil.copy(clip, scratch / "people" / name)
    wavesmith.enrol(model, scratch / "people", out=scratch / "gallery", one_voice=True)
    return scratch / "gallery"


def conversation(clips: dict[str, list[Path]], members: int, random: np.random.Generator) -> tuple[np.ndarray, list]:
    """The samples, and each turn's name, start and end."""
    names = list(clips)
    people = [*random.choice(names[:ENROLLED], members, replace=False), random.choice(names[ENROLLED:])]
    random.shuffle(people)
    parts = []
    turns = []
    for turn in range(TURNS_EACH):
        for name in people:
            start = sum(map(len, parts)) / SAMPLE_RATE
            parts += [read_audio(clips[name][-1 - turn])[:TURN_SAMPLES], PAUSE]
            turns.append((name, start, start + len(parts[-2]) / SAMPLE_RATE))
    return np.concatenate(parts), turns


def shares(gallery, clips: dict[str, list[Path]], conversations: int, seed: int, rate: float) -> dict[str, float]:
    """Of the turns' whole length, so the silence in them counts as unnamed."""
    random = np.random.default_rng(seed)
    seconds = Counter()
    for number in range(conversations):
        samples, turns = conversation(clips, 3 if number % 4 else 1, random)
        found = gallery.segments(samples, false_accept=rate)
        for name, start, end in turns:
            kind = "enrolled" if name in gallery.people else "stranger"
            seconds[kind] += end - start
            for turn in found:
                seconds[kind, turn.name == name] += max(0, min(end, turn.end) - max(start, turn.start))
    return {
        "named": seconds["enrolled", True] / seconds["enrolled"],
        "misnamed": seconds["enrolled", False] / seconds["enrolled"],
        "strangers_named": seconds["stranger", False] / seconds["stranger"],
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", metavar="DATA", type=Path)
    parser.add_argument("models", metavar="MODEL", nargs="+")
    parser.add_argument("--conversations", type=int, default=48)
    parser.add_argument("--false-accept", type=float, nargs="+", default=[0.01])
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    everyone = clips_in(arguments.data)
    for model in arguments.models:
        with tempfile.TemporaryDirectory() as folder:
            opened = wavesmith.load(enrol(model, everyone, Path(folder)), device="cpu")
            for rate in arguments.false_accept:
                figures = shares(opened, everyone, arguments.conversations, arguments.seed, rate)
                report(model=model, false_accept=rate, synthetic=True, **figures)
