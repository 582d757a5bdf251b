"""How much foreign sound a model of four commands refuses, and how many of its own test clips. Run it on idle cores."""

import argparse
import csv
import tempfile
from itertools import islice
from pathlib import Path

import numpy as np
from common import report
from scipy import signal

import wavesmith
from wavesmith.audio.decode import SAMPLE_RATE, read_audio
from wavesmith.audio.synthetic import write_wav

WORDS = ("go", "no", "stop", "yes")
FOREIGN = {"noise": "noise", "speech": "librispeech/test", "finch": "finch", "cries": "cries"}


def write_manifest(folder: Path, path: Path) -> Path:
    clips = [clip for word in WORDS for clip in sorted((folder / word).resolve().iterdir())]
    with path.open("w", encoding="utf-8", newline="") as file:
        rows = [(clip, clip.parent.name, clip.name.partition("_")[0]) for clip in clips]
        csv.writer(file).writerows([("path", "label", "group"), *rows])
    return path


def write_windows(source: Path, most: int, folder: Path) -> Path:
    """Whole seconds, from as many recordings as it takes."""
    files = np.random.default_rng(0).permutation(sorted(source.rglob("*.opus")))
    each = max(5, -(-most // len(files)))
    sounds = (read_audio(file) for file in files)
    windows = (w for s in sounds for w in s[: len(s) // SAMPLE_RATE * SAMPLE_RATE].reshape(-1, SAMPLE_RATE)[:each])
    for number, window in enumerate(islice(windows, most)):
        write_wav(folder / f"{number}.wav", window.astype(np.float32))
    return folder


def write_elsewhere(manifest: Path, data: Path, most: int, folder: Path) -> dict[str, Path]:
    """True clips by telephone, and in measured rooms. Training simulates neither in this way."""
    with manifest.open(encoding="utf-8") as file:
        paths = np.random.default_rng(0).permutation([row["path"] for row in csv.DictReader(file)])[:most]
    rooms = [read_audio(path).astype(float) for path in sorted((data / "rir").glob("*.flac"))]
    band = signal.butter(4, (300, 3400), "band", fs=SAMPLE_RATE, output="sos")
    for number, path in enumerate(paths):
        clip = read_audio(Path(path)).astype(float)
        room = rooms[number % len(rooms)]
        far = signal.fftconvolve(clip, room[np.abs(room).argmax() :])[: len(clip)]
        write_wav(folder / f"telephone/{number}.wav", signal.sosfilt(band, clip))
        write_wav(folder / f"room/{number}.wav", far * 0.3 * clip.std() / far.std())
    return {f"true_{name}_refused": folder / name for name in ("telephone", "room")}


def measure(data: Path, options: argparse.Namespace, scratch: Path) -> None:
    parts = {
        name: write_manifest(data / "commands" / name, scratch / f"{name}.csv") for name in ("train", "valid", "test")
    }
    foreign = {name: write_windows(data / path, options.windows, scratch / name) for name, path in FOREIGN.items()}
    foreign |= write_elsewhere(parts["test"], data, options.windows // 2, scratch)
    budget = {"steps": options.steps} if options.steps else {"minutes": options.minutes}
    for seed in options.seeds:
        run = scratch / f"run-{seed}"
        wavesmith.train(
            "classifier", parts["train"], valid=parts["valid"], out=run, seed=seed, init=options.init, **budget
        )
        model = wavesmith.load(run)
        tested = model.evaluate(parts["test"])
        refused = {
            name: float(np.mean([prediction.label == "" for prediction in model.classify_all(folder).values()]))
            for name, folder in foreign.items()
        }
        report(seed=seed, accuracy=tested["accuracy"], true_refused=tested["refusals"]["refused_share"], **refused)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds commands/, noise/, librispeech/, finch/, cries/ and rir/")
    parser.add_argument("--minutes", type=float, default=1)
    parser.add_argument("--steps", type=int, help="in place of --minutes")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--init", help="an encoder; default: from scratch")
    parser.add_argument("--windows", type=int, default=400, help="of each foreign kind")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        measure(arguments.data, arguments, Path(temporary))
