"""Kill runs of every task at random moments, also inside a save, and check that each ends as if undisturbed."""

import argparse
import multiprocessing
import random
import sys
import tempfile
import time
from pathlib import Path

import torch

from wavesmith.audio.synthetic import write_voices, write_words
from wavesmith.cli.main import main
from wavesmith.console import console
from wavesmith.tasks.basecaller.simulation.from_table import generate_levels, write_chunks
from wavesmith.tasks.detector.demo import write_calls

NARROW = ["encoder.channels=32", "batch.size=12"]
TASKS = {
    "speaker": (lambda data: write_voices(data, range(10), clips=2, seconds=1.5), [*NARROW, "backend.crops=60"]),
    "classifier": (lambda data: write_words(data, range(12)), NARROW),
    "detector": (lambda data: write_calls(data, range(6), seconds=4), ["encoder.channels=16", "batch.size=2"]),
    "pretrain": (lambda data: write_words(data, range(12)), [*NARROW, "data.validation_chunks=24"]),
    "basecaller": (
        lambda data: write_chunks(data, generate_levels(), range(20)),
        ["encoder.channels=32", "batch.size=2"],
    ),
}
ALWAYS = ["checkpoints.every_seconds=0.05", "validation.min_steps=5", "validation.count=6", "training.log_every=1"]
STEPS_A_KILL = 20


def run_command(arguments: list[str]) -> None:
    console().quiet = True
    sys.exit(main(arguments))


def start(command: list) -> multiprocessing.Process:
    """Forked from a process that has only done the imports, which are most of a short run's time."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["__main__", "torch._dynamo", "sklearn.linear_model", "wavesmith.workflows.train"])
    process = context.Process(target=run_command, args=[list(map(str, command))])
    process.start()
    return process


def outcome(run: Path) -> tuple[bytes, dict]:
    """The best model, and the last weights."""
    last = torch.load(max(run.glob("checkpoints/step-*.pt")), weights_only=True)["objective"]
    return (run / "model/model.safetensors").read_bytes(), {
        name: value.numpy().tobytes() for name, value in last.items()
    }


def kill_once(command: list, run: Path, in_save: bool, chance: random.Random) -> bool:
    """Returns whether a file was left half written."""

    def newest() -> Path:
        return max(run.glob("checkpoints/step-*.pt"), default=run)

    def wait(until) -> None:
        while process.is_alive() and not until():
            time.sleep(0.0002)

    before = newest()
    process = start(command)
    wait(lambda: newest() != before)
    time.sleep(chance.uniform(0, 0.15))
    if in_save:
        wait(lambda: any(run.glob("*/.*.partial")))
    process.kill()
    process.join()
    if process.exitcode != -9:
        raise SystemExit(f"{run.name}: ended with {process.exitcode} before it could be killed")
    return any(run.rglob(".*.partial"))


def check(task: str, kills: int, scratch: Path, chance: random.Random) -> None:
    write, settings = TASKS[task]
    data = scratch / task
    write(data)
    command = ["train", task, data, f"--steps={STEPS_A_KILL * (kills + 2)}"]
    command += ["--device=cpu", *(f"--set={setting}" for setting in settings + ALWAYS), "--out"]
    straight = scratch / f"{task}-straight"
    killed = scratch / f"{task}-killed"
    in_saves = sum(kill_once([*command, killed], killed, number % 2 == 0, chance) for number in range(kills))
    for run in (straight, killed):
        process = start([*command, run])
        process.join()
        if process.exitcode:
            raise SystemExit(f"{run.name}: ended with {process.exitcode}")
    if outcome(straight) != outcome(killed):
        raise SystemExit(f"{task}: the weights differ")
    print(f"{task}: identical after {kills} kills, {in_saves} of them inside a save", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for index, name in enumerate(options.tasks):
            count = len(range(index, options.kills, len(options.tasks)))
            check(name, count, Path(folder), random.Random(f"{options.seed}{name}"))
