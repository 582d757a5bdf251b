"""A regressor's error beside that of always answering the mean, for motors that it was not trained on.

python benchmarks/regressor.py synthetic [--seeds 3] [--steps 300] [--only speed,level,sensor]
python benchmarks/regressor.py motors MANIFEST [--seeds 3] [--steps 100] [--init MODEL]
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from common import report

import wavesmith
from wavesmith.audio.synthetic import write_wav
from wavesmith.files import write_csv
from wavesmith.tasks.regressor.demo import motor_sound, write_motors

SENSOR_RATE = 200
FIGURES = ("mae", "baseline_mae", "coverage", "reach")


def write_levels(folder: Path, motors: range) -> Path:
    """The number is the loudness in decibels, whatever the speed."""
    random = np.random.default_rng(motors.start)
    rows = [[f"{motor}-{clip}.wav", random.uniform(-50, -20), motor] for motor in motors for clip in range(8)]
    for name, decibels, motor in rows:
        write_wav(folder / name, motor_sound(motor, random.uniform(1000, 3000), 1.5, random) * 10 ** (decibels / 20))
    write_csv(folder / "list.csv", ["path", "label", "group"], rows)
    return folder / "list.csv"


def write_sensors(folder: Path, motors: range) -> Path:
    """The speed, from a displacement in metres at 200 Hz."""
    random = np.random.default_rng(motors.start)
    rows = [[f"{m}-{clip}.npy", random.uniform(1000, 3000), m, SENSOR_RATE] for m in motors for clip in range(8)]
    folder.mkdir()
    for name, rpm, motor, rate in rows:
        np.save(folder / name, 1e-3 + motor_sound(motor, rpm, 4, random, rate) * 10 ** random.uniform(-7, -6))
    write_csv(folder / "list.csv", ["path", "label", "group", "sample_rate"], rows)
    return folder / "list.csv"


def summary(results: list[dict]) -> dict:
    means = {name: float(np.mean([result[name] for result in results])) for name in FIGURES}
    return means | {"error_over_baseline": [round(result["mae"] / result["baseline_mae"], 3) for result in results]}


def synthetic(options: argparse.Namespace, scratch: Path) -> None:
    writers = {"speed": write_motors, "level": write_levels, "sensor": write_sensors}
    for name in options.only.split(","):
        results = []
        for seed in range(options.seeds):
            first = 1000 * (seed + 1)
            training = writers[name](scratch / f"{name}-train-{seed}", range(first, first + 40))
            test = writers[name](scratch / f"{name}-test-{seed}", range(first + 40, first + 60))
            run = scratch / f"{name}-{seed}"
            wavesmith.train("regressor", training, out=run, steps=options.steps or 300, seed=seed, init=options.init)
            results.append(wavesmith.evaluate(run, test))
        report(number=name, **summary(results))


def motors(options: argparse.Namespace, scratch: Path) -> None:
    """Each of the four folds is one motor."""
    usual = {"label_column": "speed", "folds": 4, "by": "group", "steps": options.steps or 100, "init": options.init}
    results = [
        wavesmith.train("regressor", options.manifest, out=scratch / str(seed), seed=seed, **usual)
        for seed in range(options.seeds)
    ]
    by_motor = {
        motor: summary([result["subgroups"]["group"][motor] | {"reach": 0} for result in results])
        for motor in results[0]["subgroups"]["group"]
    }
    report(**summary(results), by_motor={motor: [own["mae"], own["baseline_mae"]] for motor, own in by_motor.items()})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", choices=("synthetic", "motors"))
    parser.add_argument("manifest", nargs="?")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--steps", type=int)
    parser.add_argument("--only", default="speed,level,sensor")
    parser.add_argument("--init")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        {"synthetic": synthetic, "motors": motors}[arguments.data](arguments, Path(folder))
