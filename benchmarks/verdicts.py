"""What a classifier says of itself: on labels that were shuffled, and on synthetic calls at 45 and 55 kHz."""

import argparse
import csv
import tempfile
from pathlib import Path

import numpy as np
from common import report

import wavesmith
from wavesmith.audio.synthetic import write_wav

RATE = 192_000


def shuffled(arguments: argparse.Namespace, out: Path) -> None:
    with arguments.manifest.open() as file:
        rows = list(csv.DictReader(file))
    verdicts = []
    for seed in range(arguments.runs):
        labels = np.random.default_rng(seed).permutation([row["label"] for row in rows])
        with (out / "shuffled.csv").open("w", newline="") as file:
            paths = (arguments.manifest.parent.resolve() / row["path"] for row in rows)
            csv.writer(file).writerows(
                [("path", "label", "group"), *zip(paths, labels, (r["group"] for r in rows), strict=True)]
            )
        result = wavesmith.train(
            "classifier", out / "shuffled.csv", out=out / str(seed), steps=arguments.steps, seed=seed
        )
        verdicts.append((result["beats_chance"], result["beats_majority"]))
    over_chance, over_majority = np.sum(verdicts, 0).tolist()
    report(runs=arguments.runs, said_to_beat_chance=over_chance, said_to_beat_majority=over_majority)


def write_bats(folder: Path, count: int, seed: int) -> None:
    """Half a second of noise, with a few sweeps that fall by 15 kHz and end near the class's frequency."""
    random = np.random.default_rng(seed)
    for number in range(count):
        hertz = (45_000, 55_000)[number % 2]
        samples = random.normal(0, random.uniform(0.002, 0.02), RATE // 2)
        for start in random.integers(len(samples) - RATE // 100, size=random.integers(2, 6)):
            length = round(RATE * random.uniform(0.004, 0.008))
            pitch = hertz + random.normal(0, 1500) + 15_000 * np.exp(-np.linspace(0, 6, length))
            sweep = np.sin(2 * np.pi * np.cumsum(pitch) / RATE) * np.hanning(length)
            samples[start : start + length] += random.uniform(0.05, 0.4) * sweep
        write_wav(folder / f"{hertz}/night{seed}-{number // 10}/{number}.wav", samples, RATE)


def ultrasound(arguments: argparse.Namespace, out: Path) -> None:
    write_bats(out / "learning", 200, 0)
    write_bats(out / "testing", 400, 1)
    wavesmith.train("classifier", out / "learning", out=out / "run", minutes=arguments.minutes)
    result = wavesmith.evaluate(out / "run", out / "testing")
    report(
        sample_rate=wavesmith.inspect(out / "learning")["training_rate"],
        **{k: result[k] for k in ("accuracy", "accuracy_interval", "beats_chance")},
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    command = commands.add_parser("shuffled")
    command.set_defaults(part=shuffled)
    command.add_argument("manifest", type=Path, help="with path, label and group")
    command.add_argument("--runs", type=int, default=20)
    command.add_argument("--steps", type=int, default=60)
    command = commands.add_parser("ultrasound")
    command.set_defaults(part=ultrasound)
    command.add_argument("--minutes", type=float, default=0.5)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        arguments.part(arguments, Path(scratch))


if __name__ == "__main__":
    main()
