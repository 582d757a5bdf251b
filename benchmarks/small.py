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
from wavesmith.audio.decode import SAMPLE_RATE, read_audio
from wavesmith.audio.synthetic import write_wav
from wavesmith.files import write_csv

_TIMED_SECONDS = 240


def draw_labels(train: Path, clips: int, seed: int, out: Path) -> None:
    random = np.random.default_rng(seed)
    folders = sorted(folder for folder in train.resolve().iterdir() if folder.is_dir())
    rows = [(path, folder.name) for folder in folders for path in random.permutation(sorted(folder.iterdir()))[:clips]]
    write_csv(out, ("path", "label"), rows)


def write_joined(test: Path, path: Path) -> Path:
    samples = np.concatenate([read_audio(file) for file in sorted(test.glob("*/*"))[:_TIMED_SECONDS]])
    write_wav(path, np.resize(samples.astype(np.float32), _TIMED_SECONDS * SAMPLE_RATE))
    return path


def measure(run: Path, test: Path, sound: Path) -> dict[str, float]:
    """Speed is that of labelling each second of a WAV file."""
    tested, _ = wavesmith("evaluate", run, test)
    model = load(run, task="classifier", device="cpu")
    return {
        "accuracy": tested["accuracy"],
        "refused": tested["refusals"]["refused_share"],
        "megabytes": sum(file.stat().st_size for file in (run / "model").iterdir()) / 1e6,
        "times_real_time": _TIMED_SECONDS / best_seconds(partial(model.classify_windows, sound, seconds=1)),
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
    with tempfile.TemporaryDirectory() as scratch:
        sound = write_joined(test, Path(scratch, "joined.wav"))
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
