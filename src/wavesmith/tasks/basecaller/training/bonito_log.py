"""training.csv, as Bonito writes it: a row for each validation, with accuracies in percent."""

import csv
import json
from datetime import datetime
from itertools import takewhile
from pathlib import Path
from statistics import fmean

from wavesmith.engine.recipe import Metrics
from wavesmith.engine.run_folder import RunFolder
from wavesmith.files import read_text, write_csv

_HEADER = ("time", "duration", "epoch", "train_loss", "validation_loss", "validation_mean", "validation_median")


def update_training_csv(run: Path, metrics: Metrics) -> None:
    """Rows that metrics.jsonl no longer has were lost with a killed run, and are replaced."""
    path = run / "training.csv"
    records = list(map(json.loads, read_text(RunFolder(run).metrics).splitlines()))
    earlier = [record for record in records if record["kind"] == "validation"]
    rows = list(csv.reader(read_text(path).splitlines()))[1 : len(earlier) + 1] if path.exists() else []
    since = list(takewhile(lambda record: record["kind"] == "train", reversed(records)))
    now, before = (part[-1] if part else {"seconds": 0.0, "epoch": 0.0} for part in (records, earlier))
    losses = [record["loss"] for record in since if record["loss"] is not None]
    training = [
        datetime.now(),
        round(now["seconds"] - before["seconds"]),
        now["epoch"],
        fmean(losses) if losses else "",
    ]
    validation = [metrics["loss"], 100 * metrics["mean_accuracy"], 100 * metrics["median_accuracy"]]
    write_csv(path, _HEADER, [*rows, training + validation])
