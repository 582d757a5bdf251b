"""What each command does. Names and arguments match the parser's."""

import json
import shlex
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from wavesmith import api
from wavesmith.audio.synthetic import write_voices
from wavesmith.cli import text
from wavesmith.console import console, note
from wavesmith.files import atomic_write
from wavesmith.settings import check, parse_override, to_toml

_DEMO_MINUTES = 0.4


def demo(out: str) -> None:
    folder = Path(out)
    note(f"Generating synthetic voices in {folder}")
    write_voices(folder / "synthetic-train", range(64))
    write_voices(folder / "synthetic-test", range(64, 80))
    api.train("speaker", folder / "synthetic-train", out=folder / "run", minutes=_DEMO_MINUTES)
    figures = api.load(folder / "run").evaluate(folder / "synthetic-test")
    print(f"On synthetic voices that the model has not heard:\n{text.figures(figures)}")
    print("These figures say nothing about real speech. To train on your own SPEAKER/[SESSION/]clip folders:")
    print("\n    wavesmith train speaker YOUR_FOLDER --out run --minutes 5")


def inspect(data: str, as_json: bool) -> None:
    _show(api.inspect(data), text.summary, as_json)


def train(task: str, data: str, out: str, overrides: list[str], as_json: bool, **options: Any) -> None:
    figures = api.train(task, data, out=out, settings=dict(map(parse_override, overrides)), **options)
    if not console.quiet:
        note(f"The best model is from step {figures['best_step']:,} of {figures['steps']:,}. On validation data:")
        _show(figures, text.figures, as_json)
        note(f"Next: wavesmith evaluate {shlex.quote(out)} TEST_DATA")


def evaluate(model: str, data: str, device: str, as_json: bool, **options: Any) -> None:
    given = {name: value for name, value in options.items() if value is not None}
    _show(api.load(model, device=device).evaluate(data, **given), text.figures, as_json)


def embed(model: str, inputs: list[str], out: str, device: str) -> None:
    embeddings = api.load(model, device=device).embed_all(*inputs)
    with atomic_write(Path(out)) as file:
        np.savez(file, ids=np.array(list(embeddings)), embeddings=np.stack(list(embeddings.values())))
    note(f"Wrote {len(embeddings):,} embeddings to {out}")


def verify(model: str, first: str, second: str, device: str, as_json: bool) -> None:
    _show(asdict(api.load(model, device=device).verify(first, second)), text.verdict, as_json)


def config(task: str, preset: str | None) -> None:
    from wavesmith.tasks.base import find_task

    chosen = find_task(task)
    print(to_toml(check(chosen.settings, chosen.preset(preset or "fast"), preset)), end="")


def _show(result: dict[str, Any], describe: Callable[[dict[str, Any]], str], as_json: bool) -> None:
    print(json.dumps(result) if as_json else describe(result))
