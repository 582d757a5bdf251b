"""A detector from few and weak labels, on synthetic mixtures of real calls and real noise.

DATA holds birds/ and noise/. The test's calls come from other field clips, and its noise from other times.
"""

import argparse
import csv
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
from common import report
from scipy.signal import istft, stft

import wavesmith
from wavesmith.audio.decode import SAMPLE_RATE, read_audio
from wavesmith.audio.synthetic import write_wav

SECONDS = 8
SNR_DB = (-5, 10)
TRAINING_RECORDINGS = 24
TEST_RECORDINGS = 60
CALLS_A_RECORDING = 2
"""Of each species."""
CASES = {
    "full": ("full", {}),
    "third": ("third", {"partly_labelled": True}),
    "third-unflagged": ("third", {}),
    "clips": ("clips", {}),
    "five": ("five", {}),
    "five-marked": ("five-marked", {"partly_labelled": True}),
}


def calls_of(birds: Path, species: str) -> list[list[np.ndarray]]:
    """For each field clip, the calls that no other event overlaps. Its steady noise is gated out, or it would show."""
    events = defaultdict(list)
    with (birds / "events.tsv").open() as file:
        for row in csv.DictReader(file, delimiter="\t"):
            if row["onset"]:
                events[row["filename"]].append((float(row["onset"]), float(row["offset"]), row["event_label"]))
    found = []
    for name, own in events.items():
        alone = [(a, b) for a, b, label in own if label == species and sum(c < b and a < d for c, d, _ in own) == 1]
        if alone:
            hertz, _, spectrum = stft(read_audio(birds / "audio" / Path(name).name).astype(float), SAMPLE_RATE)
            power = np.abs(spectrum) ** 2
            gains = (
                np.maximum(1 - 6 * np.median(power, 1, keepdims=True) / (power + 1e-30), 0) * (hertz > 1200)[:, None]
            )
            clean = istft(spectrum * gains)[1]
            found.append([clean[round(a * SAMPLE_RATE) : round(b * SAMPLE_RATE)] for a, b in alone if b - a < 0.6])
    return [own for own in found if own]


def mixture(calls: dict, noise: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, list[tuple]]:
    samples = noise[random.integers(len(noise) - SECONDS * SAMPLE_RATE) :][: SECONDS * SAMPLE_RATE]
    samples = samples / samples.std() * 10 ** (random.uniform(-45, -32) / 20)
    level = samples.std()
    labels = random.permutation(list(calls) * CALLS_A_RECORDING)
    slot = len(samples) // len(labels)
    marks = []
    for place, label in enumerate(labels):
        own = calls[label][random.integers(len(calls[label]))]
        call = own[random.integers(len(own))]
        first = place * slot + random.integers(slot - len(call))
        samples[first : first + len(call)] += call / call.std() * level * 10 ** (random.uniform(*SNR_DB) / 20)
        marks.append((first / SAMPLE_RATE, (first + len(call)) / SAMPLE_RATE, label))
    return samples, marks


def write_labelled(path: Path, samples: np.ndarray, marks: list[tuple]) -> None:
    write_wav(path, samples)
    path.with_suffix(".txt").write_text("".join(f"{a:.4f}\t{b:.4f}\t{label}\n" for a, b, label in marks))


def write_data(data: Path, out: Path, species: list[str]) -> None:
    """The clips and the five examples are among the marked third."""
    random = np.random.default_rng(0)
    calls = {name: calls_of(data / "birds", name) for name in species}
    noises = [read_audio(path).astype(float) for path in sorted((data / "noise").glob("*.opus"))]
    counts = defaultdict(int)
    for number in range(TRAINING_RECORDINGS):
        learnt = {name: [clip for n, clip in enumerate(own) if n % 3] for name, own in calls.items()}
        samples, marks = mixture(learnt, np.array_split(noises[number % len(noises)], 2)[0], random)
        turns = {}
        for mark in marks:
            turns[mark] = counts[mark[2]]
            counts[mark[2]] += 1
        third = [mark for mark in marks if turns[mark] % 3 == 0]
        five = [mark for mark in third if turns[mark] < 15]
        for name, own in (("full", marks), ("third", third), ("five-marked", five)):
            write_labelled(out / name / f"{number}.wav", samples, own)
        for name, own in (("clips", third), ("five", five)):
            for mark in own:
                clip = samples[round(mark[0] * SAMPLE_RATE) : round(mark[1] * SAMPLE_RATE)]
                write_wav(out / name / mark[2] / f"{turns[mark]}.wav", clip)
    for number in range(TEST_RECORDINGS):
        unheard = {name: own[::3] for name, own in calls.items()}
        noise = np.array_split(noises[number % len(noises)], 2)[1]
        write_labelled(out / "testing" / f"{number}.wav", *mixture(unheard, noise, random))


def measure(arguments: argparse.Namespace, out: Path) -> None:
    if not (out / "testing").exists():
        write_data(arguments.data, out, arguments.species)
    for case in arguments.cases:
        folder, options = CASES[case]
        results = []
        for seed in arguments.seeds:
            run = out / f"run-{case}-{seed}"
            trained = wavesmith.train("detector", out / folder, out=run, steps=arguments.steps, seed=seed, **options)
            results.append(wavesmith.load(run).evaluate(out / "testing", collar=arguments.collar))
        kept = ("event_f1", "overlap_precision", "overlap_recall", "hits_on_nothing")
        means = {name: float(np.mean([result[name] for result in results])) for name in kept}
        by_seed = [result["event_f1"] for result in results]
        report(case=case, **means, by_seed=by_seed, points_out_unmarked="unmarked" in trained["warning_kinds"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--species", nargs="+", default=["Cetcet_song", "Sylcan_call"])
    parser.add_argument("--cases", nargs="+", choices=list(CASES), default=list(CASES))
    parser.add_argument("--steps", type=int, default=600)
    parser.add_argument("--collar", type=float, default=0.05)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--out", type=Path, help="keep the data and the runs in this folder")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        measure(arguments, arguments.out or Path(scratch))


if __name__ == "__main__":
    main()
