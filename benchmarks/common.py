"""What the benchmarks share: running commands, and importing the peer."""

import importlib
import json
import os
import subprocess
import sys
import time
import types
import warnings
from collections.abc import Callable
from pathlib import Path

import torch

HAC = {
    "encoder": {
        "kind": "serial",
        "layers": [
            {"kind": "convolution", "size": 16, "width": 5, "activation": "swish"},
            {"kind": "convolution", "size": 16, "width": 5, "activation": "swish"},
            {"kind": "convolution", "size": 384, "width": 19, "stride": 6, "activation": "tanh"},
            *({"kind": "lstm", "size": 384, "reverse": index % 2 == 0} for index in range(5)),
        ],
    },
    "head": {"kind": "crf", "state_length": 4, "blank_score": 2.0, "clamp": [-5.0, 5.0], "bias": False},
}
"""The shape of Dorado's hac v5.0.0."""


def wavesmith(*arguments: object) -> tuple[dict, float]:
    """Run a command with --json. Returns its result and its peak memory in GB."""
    command = [sys.executable, "-m", "wavesmith", *map(str, arguments), "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"failed: {' '.join(command)}")
    return json.loads(output), usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def best_seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """The fastest of a few calls, after one that warms up."""
    times = []
    for _ in range(repeats + 1):
        started = time.perf_counter()
        work()
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - started)
    return min(times[1:])


def records(run: Path) -> list[dict]:
    return [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]


def last_weights(run: Path) -> dict[str, torch.Tensor]:
    """The objective's, after the last step. A run's model is that of its best validation."""
    return torch.load(max((run / "checkpoints").glob("step-*.pt")), weights_only=True)["objective"]


def allow_speechbrain() -> None:
    """torchaudio's compiled libraries do not load beside a CPU torch, and the peer's networks do not use them."""
    stand_in = types.ModuleType("torchaudio")
    stand_in.__version__ = "2.11.0"
    sys.modules["torchaudio"] = stand_in


def resemblyzer() -> types.ModuleType:
    warnings.simplefilter("ignore", DeprecationWarning)
    return importlib.import_module("resemblyzer")


def machine() -> dict:
    return {
        "processor": torch.cpu.get_capabilities()["cpu_name"],
        "threads": torch.get_num_threads(),
        "torch": torch.__version__,
    }


def report(**figures: object) -> None:
    print(json.dumps(figures | machine()), flush=True)
