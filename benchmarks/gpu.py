"""Every test and benchmark of the CUDA path, on generated data, with no network, in under ten minutes.

A stage that runs past its share of the time is stopped and counts as failed. The last lines list each stage's outcome.
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import torch
from common import report

from wavesmith.audio.synthetic import write_voices, write_words
from wavesmith.tasks.basecaller.simulation.from_table import generate_levels, write_chunks
from wavesmith.tasks.detector.demo import write_calls

HERE = Path(__file__).resolve().parent
ALL_SECONDS = 570
STEPPED = [("speaker", "voices"), ("classifier", "words"), ("detector", "calls"), ("pretrain", "words")]


class Stage(NamedTuple):
    name: str
    seconds: float
    """Its own share. It may also use what earlier stages have left."""
    arguments: list[object]


def generate(data: Path) -> None:
    write_voices(data / "voices", range(24), clips=2)
    write_words(data / "words", range(20))
    write_calls(data / "calls", range(12))
    write_chunks(data / "nanopore/train", generate_levels(), range(40))


def stages(data: Path, is_rehearsal: bool) -> list[Stage]:
    """The tests come last, since compiling makes their time the least certain."""
    small = ["--seconds=1"] if is_rehearsal else []
    chosen = [
        Stage("inference", 40, ["inference.py", *small]),
        Stage("CRF loss", 35, ["basecaller.py", "loss", data / "nanopore", f"--batch={1 if is_rehearsal else 64}"]),
    ]
    for task, folder in [*STEPPED, ("basecaller", "nanopore/train")]:
        chosen.append(Stage(f"{task} steps", 40, ["steps.py", task, data / folder, "--seconds=4"]))
    workers = [] if is_rehearsal else ["--numprocesses=4"]
    return [*chosen, Stage("tests", 270, ["-m", "pytest", HERE.parent / "tests", "-q", "-m", "gpu", *workers])]


def outcome_of(stage: Stage, seconds: float, environment: dict[str, str]) -> str:
    command = [sys.executable, *map(str, stage.arguments)]
    with subprocess.Popen(command, cwd=HERE, env=environment, start_new_session=True) as process:
        try:
            return "failed" if process.wait(seconds) else "passed"
        except subprocess.TimeoutExpired:
            return "out of time"
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


def run(chosen: list[Stage], all_seconds: float, environment: dict[str, str]) -> bool:
    """Returns whether every stage passed."""
    end = time.monotonic() + all_seconds
    rows = []
    for number, stage in enumerate(chosen):
        print(f"{stage.name}: {number + 1} of {len(chosen)}", file=sys.stderr)
        started = time.monotonic()
        reserved = sum(later.seconds for later in chosen[number + 1 :])
        outcome = outcome_of(stage, end - started - reserved, environment)
        rows.append({"stage": stage.name, "outcome": outcome, "seconds": round(time.monotonic() - started)})
    for row in rows:
        report(**row)
    return all(row["outcome"] == "passed" for row in rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rehearse", action="store_true", help="run without a GPU, at small sizes; the tests skip")
    parser.add_argument("--limit", type=float, default=ALL_SECONDS, help="in seconds, for all stages together")
    options = parser.parse_args()
    if not (options.rehearse or torch.cuda.is_available()):
        parser.error("torch sees no GPU here. Install a CUDA torch, or give --rehearse.")
    with tempfile.TemporaryDirectory() as folder:
        generate(Path(folder))
        offline = os.environ | {"HF_HUB_OFFLINE": "1", "WAVESMITH_CACHE": str(Path(folder, "cache"))}
        raise SystemExit(not run(stages(Path(folder), options.rehearse), options.limit, offline))
