"""Anomalies from normal sound alone. Every other normal clip trains, and the rest of the clips are the test."""

import argparse
import csv
import tempfile
from pathlib import Path

from common import report

import wavesmith


def write_split(manifest: Path, normal: str, site: str | None, first: int, scratch: Path) -> tuple[Path, Path]:
    with manifest.open(encoding="utf-8") as file:
        rows = sorted((row for row in csv.DictReader(file) if row.get("site") == site), key=lambda row: row["path"])
    training = [row for row in rows if row["label"] == normal][first::2]
    parts = {scratch / "train.csv": training, scratch / "test.csv": [row for row in rows if row not in training]}
    for path, part in parts.items():
        with path.open("w", encoding="utf-8", newline="") as file:
            cells = [(manifest.parent.resolve() / row["path"], row["label"]) for row in part]
            csv.writer(file).writerows([("path", "label"), *cells])
    return tuple(parts)


def measure(data: Path, sets: list[str], init: list[str], first: int) -> None:
    for name in sets:
        corpus, _, site = name.partition("-")
        with tempfile.TemporaryDirectory() as scratch:
            normal = "healthy" if corpus == "motors" else "normal"
            training, test = write_split(data / corpus / "manifest.csv", normal, site or None, first, Path(scratch))
            wavesmith.train("anomaly", training, out=Path(scratch, "run"), init=init, device="cpu")
            tested = wavesmith.evaluate(Path(scratch, "run"), test, device="cpu")
        names = ("roc_auc", "roc_auc_interval", "beats_chance", "baselines", "views", "sensitivity", "false_alarm_rate")
        report(data=name, init=init, **{key: tested[key] for key in names})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds motors/ and hearts/")
    parser.add_argument("--sets", nargs="+", default=["motors", "hearts-a", "hearts-b", "hearts-f"])
    parser.add_argument("--init", action="append", default=[], help="one more encoder")
    parser.add_argument("--first", type=int, choices=(0, 1), default=0, help="the first normal clip that trains")
    options = parser.parse_args()
    measure(options.data, options.sets, options.init, options.first)
