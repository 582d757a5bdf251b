"""A student of `auto`, from a few labelled clips of each class and the rest unlabelled. Run it on idle cores.

DATA has train/ and test/, whose files are named GROUP_*. The peer is the student's own teacher.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from common import best_seconds, report, wavesmith

from wavesmith import load
from wavesmith.audio.decode import AudioFile
from wavesmith.files import write_csv

_TIMED_CLIPS = 120


def draw_labels(train: Path, clips: int, seed: int, out: Path) -> None:
    random = np.random.default_rng(seed)
    folders = sorted(folder for folder in train.resolve().iterdir() if folder.is_dir())
    rows = [(path, folder.name) for folder in folders for path in random.permutation(sorted(folder.iterdir()))[:clips]]
    write_csv(out, ("path", "label"), rows)


def measure(run: Path, test: Path, sound: np.ndarray) -> dict[str, float]:
    """Speed is that of labelling each second of audio that is already decoded."""
    tested, _ = wavesmith("evaluate", run, test)
    model = load(run, task="classifier", device="cpu")
    return {
        "accuracy": tested["accuracy"],
        "refused": tested["refusals"]["refused_share"],
        "megabytes": sum(file.stat().st_size for file in (run / "model").iterdir()) / 1e6,
        "times_real_time": len(sound) / 16_000 / best_seconds(partial(model.classify_windows, sound, seconds=1)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--clips", type=int, default=10)
    parser.add_argument("--minutes", type=float, default=6)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--out", type=Path, help="keep the runs here")
    options = parser.parse_args()
    test = options.data / "test"
    files = sorted(test.glob("*/*"))[:_TIMED_CLIPS]
    sound = np.concatenate([block for file in files for block in AudioFile(file)]).astype(np.float32)
    with tempfile.TemporaryDirectory() as scratch:
        runs = options.out or Path(scratch)
        for seed in options.seeds:
            run = runs / f"seed{seed}"
            labels = runs / f"seed{seed}.csv"
            draw_labels(options.data / "train", options.clips, seed, labels)
            flags = [f"--minutes={options.minutes}", f"--seed={seed}", "--group-pattern=^(.*?)_", "--max-megabytes=1"]
            wavesmith("train", "classifier", labels, "--unlabelled", options.data / "train", "--out", run, *flags)
            student = measure(run, test, sound)
            teacher = measure(run / "teacher", test, sound)
            ratio = student["times_real_time"] / teacher["times_real_time"]
            report(seed=seed, student=student, teacher=teacher, speed_ratio=ratio)


if __name__ == "__main__":
    main()
