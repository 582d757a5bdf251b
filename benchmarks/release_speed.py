"""Training steps a second of each task's `fast` preset: this tree against a git revision. Run it on idle cores.

The revision starts a run, and each side resumes a copy of it, so both train one network under the same settings.
They take turns of a few seconds, one paused while the other runs, so that a change in the machine's speed hits both.
"""

import argparse
import os
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

from common import records, report

ROOT = Path(__file__).parents[1]
TASKS = ("speaker", "classifier", "detector", "pretrain", "basecaller")
STEPS_A_RECORD = 4


def training_records(run: Path) -> list[dict]:
    return [record for record in records(run) if record["kind"] == "train"] if (run / "metrics.jsonl").exists() else []


@contextmanager
def training(tree: Path, arguments: list[str], run: Path) -> Iterator[subprocess.Popen]:
    """A process that has begun to make steps. It is asked to save and stop at the end."""
    command = [sys.executable, "-m", "wavesmith", "train", *arguments, "--out", run]
    environment = os.environ | {"PYTHONPATH": str(tree / "src"), "WAVESMITH_CACHE": str(run.parent / "cache")}
    known = len(training_records(run))
    log = run.with_suffix(".log")
    with log.open("w") as errors, subprocess.Popen(command, env=environment, stderr=errors) as process:
        try:
            while len(training_records(run)) < known + 2:
                if process.poll() is not None:
                    raise SystemExit(log.read_text())
                time.sleep(0.1)
            yield process
        finally:
            process.send_signal(signal.SIGCONT)
            process.terminate()


def steps_a_second(logged: list[dict], turn_seconds: float) -> float:
    """The median between records. Those more than a turn apart had a pause between them."""
    spans = [(last["step"] - first["step"], last["seconds"] - first["seconds"]) for first, last in pairwise(logged)]
    rates = [steps / seconds for steps, seconds in spans if seconds < turn_seconds]
    if not rates:
        raise SystemExit(f"No {STEPS_A_RECORD} steps fitted into one turn. Raise --turn-seconds.")
    return statistics.median(rates)


def compare(task: str, data: Path, released: Path, scratch: Path, options: argparse.Namespace) -> None:
    budget = f"--minutes={options.minutes}"
    arguments = [task, str(data), "--preset=fast", budget, "--device=cpu", f"--set=training.log_every={STEPS_A_RECORD}"]
    old_run = scratch / "revision" / task
    new_run = scratch / "tree" / task
    with training(released, arguments, old_run):
        pass
    shutil.copytree(old_run, new_run)
    with training(released, arguments, old_run) as old:
        old.send_signal(signal.SIGSTOP)
        with training(ROOT, arguments, new_run) as new:
            new.send_signal(signal.SIGSTOP)
            warm_up = {run: len(training_records(run)) for run in (old_run, new_run)}
            for process in options.turns * (old, new):
                process.send_signal(signal.SIGCONT)
                time.sleep(options.turn_seconds)
                process.send_signal(signal.SIGSTOP)
            logged = [training_records(run)[count:] for run, count in warm_up.items()]
    before, after = (steps_a_second(side, options.turn_seconds) for side in logged)
    report(task=task, steps_a_second=after, revision_steps_a_second=before, ratio=after / before)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in TASKS:
        parser.add_argument(f"--{name}", type=Path, metavar="DATA", help="measure this task, on this training data")
    parser.add_argument("--revision", default="78d4415")
    parser.add_argument("--minutes", type=float, default=5, help="the budget that sizes the network")
    parser.add_argument("--turns", type=int, default=6, help="of each side")
    parser.add_argument("--turn-seconds", type=float, default=3)
    options = parser.parse_args()
    chosen = {name: data for name in TASKS if (data := getattr(options, name))}
    if not chosen:
        parser.error("name the data of at least one task")
    with tempfile.TemporaryDirectory() as folder:
        released = Path(folder, "revision")
        Path(folder, "tree").mkdir()
        archive = Path(folder, "revision.zip")
        subprocess.run(["git", "-C", ROOT, "archive", "--output", archive, options.revision, "src"], check=True)
        shutil.unpack_archive(archive, released)
        for name, data in chosen.items():
            compare(name, data, released, Path(folder), options)
