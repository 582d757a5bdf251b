"""A model's float and int8 exports: size, speed and the test metric. Run it on idle cores."""

import argparse
import tempfile
import time
from pathlib import Path

from common import report, wavesmith

from wavesmith import export_model
from wavesmith.export.parity import RecordingRuntime
from wavesmith.models.store import read_model
from wavesmith.tasks.registry import find_task
from wavesmith.workflows.load import open_runtime


def measure(folder: Path, test: Path, options: dict) -> dict:
    """The time is that spent in the network."""
    saved = read_model(folder)
    runtime = RecordingRuntime(open_runtime(saved, "cpu"))
    figures = find_task(saved.card.task).model(saved, runtime).evaluate(test, **options)
    metrics = {name: figures[name] for name in ("eer", "accuracy", "median_identity") if name in figures}
    return {"megabytes": len(saved.graph) / 1e6, "seconds": runtime.seconds, **metrics}


def cold_verify_seconds(folder: Path, test: Path) -> float:
    first, second, *_ = sorted(test.rglob("*.opus"))
    times = []
    for _ in range(5):
        started = time.perf_counter()
        wavesmith("verify", folder, first, second)
        times.append(time.perf_counter() - started)
    return sorted(times)[2]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("calibration", type=Path, help="training or validation data")
    parser.add_argument("test", type=Path)
    parser.add_argument("--trials")
    parser.add_argument("--reference")
    arguments = parser.parse_args()
    options = {name: value for name in ("trials", "reference") if (value := getattr(arguments, name))}
    with tempfile.TemporaryDirectory() as scratch:
        whole = Path(scratch, "float")
        small = Path(scratch, "int8")
        export_model(arguments.model, out=whole, data=arguments.calibration)
        layers = export_model(whole, out=small, data=arguments.calibration, int8=True)["layers"]
        before, after = (measure(folder, arguments.test, options) for folder in (whole, small))
        ratios = {f"{name}_ratio": after[name] / before[name] for name in ("megabytes", "seconds")}
        cold = {"cold_verify_seconds": cold_verify_seconds(small, arguments.test)} if "eer" in after else {}
        report(float=before, int8=after, **ratios, **cold, forms=sorted(layers.values()))
