"""How truthful `verify` is. MODEL is calibrated on read speech. SPEECH holds more of it as SPEAKER/SESSION/clip, and
MEETINGS holds recordings with RTTM files, whose speakers' names hold across files."""

import argparse
import json
from itertools import combinations
from pathlib import Path

import numpy as np

import wavesmith
from wavesmith.audio.decode import SAMPLE_RATE, read_audio
from wavesmith.console import silenced

LEAST_TURN_SECONDS = 2


def verdicts(model, pairs: list, **point: float) -> list:
    found = []
    with silenced(True):
        for first, second in pairs:
            try:
                found.append(model.verify(first, second, **point))
            except wavesmith.AudioError:  # no speech was found, so nothing was claimed
                continue
    return found


def summary(name: str, found: list) -> None:
    figures = {
        "pairs": len(found),
        "withheld": np.mean([verdict.probability is None for verdict in found]),
        "same": np.mean([verdict.same is True for verdict in found]),
        "different": np.mean([verdict.same is False for verdict in found]),
        "over_0.99": np.mean([(verdict.probability or 0) > 0.99 for verdict in found]),
    }
    print(json.dumps({"trials": name, **figures}), flush=True)


def some(pairs: list, count: int) -> list:
    return [pairs[place] for place in np.random.default_rng(0).permutation(len(pairs))[:count]]


def meetings(model, folder: Path, pattern: str, count: int) -> None:
    people = {}
    turns = []
    for path in sorted(folder.glob(pattern)):
        lines = [line.split() for line in path.with_suffix(".rttm").read_text().splitlines()]
        people[path] = {words[7] for words in lines}
        samples = read_audio(path)
        for words in lines:
            first, length = (round(float(value) * SAMPLE_RATE) for value in words[3:5])
            if length >= LEAST_TURN_SECONDS * SAMPLE_RATE:
                turns.append((path, samples[first : first + length]))
    apart = [pair for pair in combinations(people, 2) if not people[pair[0]] & people[pair[1]]]
    summary("meetings with nobody in common", verdicts(model, some(apart, count)))
    pairs = [(first[1], second[1]) for first, second in combinations(turns, 2) if (first[0], second[0]) in apart]
    summary("their turns", verdicts(model, some(pairs, count)))


def read_speech(model, folder: Path, count: int) -> None:
    pairs = list(combinations(sorted(path for path in folder.glob("*/*/*") if path.is_file()), 2))
    targets = [(a, b) for a, b in pairs if a.parents[1] == b.parents[1] and a.parent != b.parent]
    summary("read speech, one speaker", verdicts(model, some(targets, count)))
    summary(
        "read speech, two", verdicts(model, some([(a, b) for a, b in pairs if a.parents[1] != b.parents[1]], count))
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("speech", type=Path)
    parser.add_argument("meetings", type=Path)
    parser.add_argument("--pattern", default="ami_*.opus", help="of the meetings' audio files")
    parser.add_argument("--pairs", type=int, default=200, help="of each kind, at most")
    options = parser.parse_args()
    loaded = wavesmith.load(options.model, task="speaker")
    meetings(loaded, options.meetings, options.pattern, options.pairs)
    read_speech(loaded, options.speech, options.pairs)
