"""Where a training step's time goes, on a CPU or a GPU. Run it on an idle machine, with the audio already cached."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
from common import best_seconds, records, report
from torch.utils.flop_counter import FlopCounterMode

from wavesmith.engine.recipe import BatchKey
from wavesmith.engine.stepper import Stepper
from wavesmith.engine.world import World
from wavesmith.files import read_json
from wavesmith.nn.devices import pick_device
from wavesmith.tasks.common.training_spec import Job
from wavesmith.tasks.registry import find_task

PHASES = ("data", "forward", "backward", "update")
COUNTED_STEPS = 5


def start_of_run(options: argparse.Namespace, run: Path) -> float:
    """Train for a part of the budget that sizes the network. Returns the seconds until the first step was made."""
    flags = ["--out", run, "--preset", options.preset, f"--minutes={options.minutes}"]
    started = time.perf_counter()
    with subprocess.Popen([sys.executable, "-m", "wavesmith", "train", options.task, options.data, *flags]) as process:
        while process.poll() is None and not ((run / "metrics.jsonl").exists() and records(run)):
            time.sleep(0.05)
        first_step = time.perf_counter() - started
        time.sleep(options.seconds)
        if process.poll():
            raise SystemExit(process.returncode)
        process.terminate()
    return first_step


def peak_flops(device: torch.device, precision: torch.dtype) -> float:
    size = 8192 if device.type == "cuda" else 2048
    matrix = torch.randn(size, size, device=device, dtype=precision)
    return 2 * size**3 / best_seconds(lambda: matrix @ matrix, repeats=10)


def measure(options: argparse.Namespace, run: Path) -> None:
    first_step = start_of_run(options, run)
    first, *rest = (record for record in records(run) if record["kind"] == "train")
    seconds = {phase: sum(record[f"{phase}_seconds"] for record in rest) for phase in PHASES}
    total = sum(seconds.values())
    steps = rest[-1]["step"] - first["step"]

    task = find_task(options.task).training()
    world = World(pick_device("auto"))
    settings = task.settings(**read_json(run / "run.json")["settings"])
    recipe = task.set_up(Job(settings, options.data, None, None, run, world, task=options.task)).recipe
    stepper = Stepper(recipe.objective.train(), settings, world)
    with FlopCounterMode(display=False) as counter:
        for draw in (BatchKey(0, index) for index in range(COUNTED_STEPS)):
            stepper.step(iter(settings.optimiser.accumulate * [(draw, recipe.batch(draw))]), 0.0, 0.5)
    flops = counter.get_total_flops() / COUNTED_STEPS * steps / total
    peak = peak_flops(world.device, stepper.precision)
    report(
        device=world.device.type,
        precision=str(stepper.precision),
        first_step_seconds=first_step,
        step_seconds=total / steps,
        signal_seconds_a_second=(rest[-1]["signal_seconds"] - first["signal_seconds"]) / total,
        **{f"{phase}_share": own / total for phase, own in seconds.items()},
        peak_gigaflops=peak / 1e9,
        share_of_peak=flops / peak,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task")
    parser.add_argument("data", type=Path)
    parser.add_argument("--preset", default="fast")
    parser.add_argument("--minutes", type=float, default=5, help="the budget that sizes the network")
    parser.add_argument("--seconds", type=float, default=15, help="how much of it to run")
    with tempfile.TemporaryDirectory() as scratch:
        measure(parser.parse_args(), Path(scratch))
