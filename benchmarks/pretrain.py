"""Pretraining benchmarks. COMMANDS holds train/, valid/ and test/, with files named GROUP_*. Run them on idle cores."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import torch
from common import best_seconds, records, report, wavesmith

from wavesmith.data.sources import list_recordings
from wavesmith.engine.recipe import BatchKey
from wavesmith.engine.world import World
from wavesmith.files import read_json, write_csv
from wavesmith.nn.devices import pick_device
from wavesmith.tasks.common.training_spec import Job
from wavesmith.tasks.pretrain.settings import PretrainSettings
from wavesmith.tasks.pretrain.training import set_up

GROUPS = "--group-pattern=^(.*?)_"
CLIPS_A_WORD = 10
DRAWS = 3


def train(options: argparse.Namespace, scratch: Path) -> None:
    """Each worker's first and last validation loss, and the share of a step that goes into its input."""
    data = options.data or options.commands / "train"
    budget = f"--minutes={options.minutes}"
    trained, peak_gb = wavesmith("train", "pretrain", data, "--out", options.run, "--preset", options.preset, budget)
    first, *_, last = (record for record in records(options.run) if record["kind"] == "validation")
    losses = {name: [round(first[name], 4), round(last[name], 4)] for name in first if name.startswith("loss_")}

    settings = PretrainSettings(**read_json(options.run / "run.json")["settings"])
    world = World(pick_device("auto"))
    recipe = set_up(Job(settings, data, None, None, scratch, world)).recipe

    def inputs(count: int = 10) -> None:
        for index in range(count):
            recipe.objective.inputs(
                **{k: v.to(world.device) for k, v in recipe.batch(BatchKey(0, index)).tensors.items()}
            )

    phases = [f"{phase}_seconds" for phase in ("data", "forward", "backward", "update")]
    step = sum(record.get(phase, 0) for record in records(options.run) for phase in phases) / trained["steps"]
    with torch.no_grad():
        share = best_seconds(inputs, 1) / 10 / step
    report(steps=trained["steps"], first_step=first["step"], **losses, input_share=share, peak_gb=peak_gb)


def probe(options: argparse.Namespace, scratch: Path) -> None:
    test = options.commands / options.split
    training = options.commands / "train"
    figures, _ = wavesmith("evaluate", options.run, test, "--train", training, GROUPS)
    controls = {name: own["accuracy"] for name, own in figures["controls"].items()}
    ratio = (1 - figures["accuracy"]) / (1 - controls["untrained"])
    report(accuracy=figures["accuracy"], interval=figures["accuracy_interval"], **controls, error_ratio=ratio)


def few_labels(options: argparse.Namespace, scratch: Path) -> None:
    """Classifiers that see ten labelled clips of each word and no others, not even to validate."""
    recordings = list_recordings(options.commands / "train").recordings
    labels = np.array([recording.label for recording in recordings])
    starts = {"scratch": [], "tuned": ["--init", options.run], "frozen": ["--init", options.run, "--freeze"]}
    results = {name: [] for name in starts}
    for draw in range(DRAWS):
        random = np.random.default_rng(draw)
        manifest = scratch / f"{draw}.csv"
        chosen = [
            i for label in np.unique(labels) for i in random.permutation(np.flatnonzero(labels == label))[:CLIPS_A_WORD]
        ]
        write_csv(manifest, ["path", "label"], ([recordings[i].path, labels[i]] for i in chosen))
        for name, flags in starts.items():
            run = scratch / f"{name}-{draw}"
            wavesmith("train", "classifier", manifest, "--out", run, f"--steps={options.steps}", GROUPS, *flags)
            results[name].append(wavesmith("evaluate", run, options.commands / options.split)[0]["accuracy"])
    report(**{name: float(np.mean(own)) for name, own in results.items()}, draws=results)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("train", "probe", "few_labels"))
    parser.add_argument("commands", type=Path)
    parser.add_argument("run", type=Path, help="train makes it, and the others read it")
    parser.add_argument("--data", type=Path, help="to pretrain on; default: COMMANDS/train")
    parser.add_argument("--preset", default="fast")
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--steps", type=int, default=300, help="of each classifier")
    parser.add_argument("--split", default="test")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        globals()[arguments.what](arguments, Path(folder))
