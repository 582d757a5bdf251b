"""What each command does. Names and arguments match the parser's."""

import json
import runpy
import shlex
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from wavesmith import api
from wavesmith.cli import text
from wavesmith.console import console, note
from wavesmith.errors import WavesmithError
from wavesmith.files import atomic_write, write_csv
from wavesmith.settings import check, parse_override, to_toml
from wavesmith.tasks.loading import task_module

_DEMO_MINUTES = 0.4
_VERBS = {"write_features": "give frame features"}


def demo(task: str, out: str, levels: str | None) -> None:
    if levels and task != "basecaller":
        raise WavesmithError("--levels needs --task basecaller.")
    source, run = task_module(task, "demo"), Path(out, f"{task}-run")
    note(f"Generating synthetic data in {out}")
    training, test, options = source.write(Path(out), *([Path(levels)] if levels else []))
    api.train(task, training, out=run, minutes=_DEMO_MINUTES)
    print(f"On synthetic data that the model has not seen:\n{text.figures(api.evaluate(run, test, **options))}")
    print(f"Report: {run / 'report.html'}")
    print(f"These figures say nothing about real recordings. To train on your own {source.OWN_DATA}:")
    print(f"\n    wavesmith train {task} YOUR_FOLDER --out run --minutes 5")


def inspect(data: str, as_json: bool) -> None:
    _show(api.inspect(data), text.summary, as_json)


def train(task: str, data: str, out: str, as_json: bool, **options: Any) -> None:
    figures = api.train(task, data, out=out, **_with_settings(**options))
    if not console.quiet:
        source = f"Out of fold (see {Path(out, 'predictions.csv')})" if options["folds"] else "On validation data"
        note(f"The best model is from step {figures['best_step']:,} of {figures['steps']:,}. {source}:")
        _show(figures, text.figures, as_json)
        note(f"Report: {Path(out, 'report.html')}\nNext: wavesmith evaluate {shlex.quote(out)} TEST_DATA")


def tune(task: str, data: str, out: str, search: list[str], as_json: bool, **options: Any) -> None:
    if wrong := [entry for entry in search if "=" not in entry]:
        raise WavesmithError(f"--search {wrong[0]}: expected KEY=RANGE, such as optimiser.rate=1e-4:1e-2:log.")
    space = {key.strip(): value for key, _, value in (entry.partition("=") for entry in search)}
    result = api.tune(task, data, out=out, space=space, **_with_settings(**options))
    _show(result, text.study, as_json)
    if result["best"]:
        note(f"Next: wavesmith train {task} {shlex.quote(data)} --config {shlex.quote(f'{out}/best.toml')} --out RUN")


def prepare(data: str, out: str, as_json: bool) -> None:
    _show(api.prepare(data, out=out), text.summary, as_json)


def report(runs: list[str], out: str | None, audio: bool) -> None:
    print(api.report(*runs, out=out, audio=audio))


def evaluate(model: str, data: str, as_json: bool, **options: Any) -> None:
    _show(api.evaluate(model, data, **_given(options)), text.figures, as_json)


def classify(model: str, inputs: list[str], out: str, window: float | None, hop: float | None, device: str) -> None:
    if any(Path(out).resolve() == Path(source).resolve() for source in inputs):
        raise WavesmithError(f"--out {out} is also an input, and would be overwritten.")
    header = ["path", "label", "confidence"]
    if window is not None:
        header += ["start", "end"]
        windows = _method(model, device, "classify_windows")(*inputs, seconds=window, hop=hop)
        rows = [[path, *_cells(w.prediction), w.start, w.end] for path, found in windows.items() for w in found]
    elif hop is None:
        rows = [[path, *_cells(found)] for path, found in _method(model, device, "classify_all")(*inputs).items()]
    else:
        raise WavesmithError("--hop needs --window.")
    write_csv(Path(out), header, rows)
    note(f"Wrote {len(rows):,} rows to {out}")


def embed(model: str, inputs: list[str], out: str, device: str) -> None:
    embeddings = _method(model, device, "embed_all")(*inputs)
    with atomic_write(Path(out)) as file:
        np.savez(file, ids=np.array(list(embeddings)), embeddings=np.stack(list(embeddings.values())))
    note(f"Wrote {len(embeddings):,} embeddings to {out}")


def features(model: str, inputs: list[str], out: str, device: str) -> None:
    counts = _method(model, device, "write_features")(*inputs, out=out)
    note(f"Wrote {sum(counts.values()):,} frames of {len(counts):,} recordings to {out}")


def verify(model: str, first: str, second: str, device: str, as_json: bool) -> None:
    _show(asdict(_method(model, device, "verify")(first, second)), text.verdict, as_json)


def basecall(model: str, reads: list[str], device: str, as_json: bool, **options: Any) -> None:
    _show(_method(model, device, "basecall")(*reads, **_given(options)), text.basecalled, as_json)


def label(model: str, reads: list[str], device: str, as_json: bool, **options: Any) -> None:
    _show(_method(model, device, "label")(*reads, **_given(options)), text.labelled, as_json)


def import_(path: str, out: str, config: str | None, as_json: bool) -> None:
    _show(api.import_model(path, out=out, config=config), text.imported, as_json)


def export(model: str, out: str, int8: bool, data: str | None, as_json: bool) -> None:
    _show(api.export_model(model, out=out, int8=int8, data=data), text.exported, as_json)


def config(task: str, preset: str | None) -> None:
    from wavesmith.tasks.base import find_task, read_preset

    print(to_toml(check(find_task(task).settings, read_preset(task, preset or "fast"), preset)), end="")


def run_plugin(path: str) -> None:
    if not Path(path).is_file():
        raise WavesmithError(f"--plugin {path}: no such file.")
    runpy.run_path(path, run_name="wavesmith_plugin")


def _with_settings(**options: Any) -> dict[str, Any]:
    """Turn --set, and the flags that stand for a setting, into `settings`."""
    flags = {
        "data.group_pattern": options.pop("group_pattern"),
        "data.more": options.pop("more"),
        "transfer.freeze": ["encoder"] if options.pop("freeze") else None,
        "tracking.tensorboard": options.pop("tensorboard"),
        "tracking.mlflow": options.pop("mlflow"),
        "report.audio": False if options.pop("no_audio") else None,
    }
    settings = dict(map(parse_override, options.pop("overrides"))) | _given(flags)
    return options | {"settings": settings}


def _method(model: str, device: str, name: str) -> Callable[..., Any]:
    loaded = api.load(model, device=device)
    if not hasattr(loaded, name):
        raise WavesmithError(
            f"{model}: is a {loaded.task} model, which cannot {_VERBS.get(name, name.partition('_')[0])}."
        )
    return getattr(loaded, name)


def _given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _cells(prediction: Any) -> list[object]:
    return [prediction.label, prediction.confidence] if prediction else ["", ""]


def _show(result: dict[str, Any], describe: Callable[[dict[str, Any]], str], as_json: bool) -> None:
    print(json.dumps(result) if as_json else describe(result))
