"""Speaker benchmarks. DATA holds train/, test/ and trials.txt. Run them on idle cores."""

import argparse
import tempfile
from pathlib import Path

from common import records, report, wavesmith
from speaker_baseline import Baseline


def accuracy(data: Path, run: Path, minutes: float, baseline: bool) -> None:
    """The EER of `fast`, and of the baseline trained for the same time."""
    trained, peak_gb = wavesmith("train", "speaker", data / "train", "--out", run, "--minutes", minutes, "--device=cpu")
    tested, _ = wavesmith("evaluate", run, data / "test", "--trials", data / "trials.txt")
    figures = {name: tested[name] for name in ("eer", "eer_interval", "min_dcf")}
    report(model="fast", **figures, steps=trained["steps"], seconds=records(run)[-1]["seconds"], peak_gb=peak_gb)
    if baseline:
        peer = Baseline(data / "train")
        steps = peer.train(minutes)
        eer = peer.eer(data / "test", data / "trials.txt")
        report(model="baseline", eer=eer, steps=steps, bfloat16=peer.bfloat16, ratio=tested["eer"] / eer)


def throughput(data: Path, run: Path, steps: int) -> None:
    """Seconds of audio trained a second by `ecapa-small`, augmentation included, and by the baseline."""
    options = ["--preset=ecapa-small", f"--steps={steps + 1}", "--set=data.held_out_speakers=2", "--device=cpu"]
    wavesmith("train", "speaker", data / "train", "--out", run, *options)
    first, *_, last = (record for record in records(run) if record["kind"] == "train")
    ours = (last["signal_seconds"] - first["signal_seconds"]) / (last["seconds"] - first["seconds"])
    peer = Baseline(data / "train")
    theirs = peer.throughput(steps)
    report(ecapa_small=ours, baseline=theirs, bfloat16=peer.bfloat16, ratio=ours / theirs)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("accuracy", "throughput"))
    parser.add_argument("data", type=Path)
    parser.add_argument("--minutes", type=float, default=5)
    parser.add_argument("--steps", type=int, default=10)
    parser.add_argument("--no-baseline", action="store_true")
    parser.add_argument("--out", type=Path, help="keep the run in this new folder")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        run = options.out or Path(scratch)
        if options.what == "accuracy":
            accuracy(options.data, run, options.minutes, not options.no_baseline)
        else:
            throughput(options.data, run, options.steps)
