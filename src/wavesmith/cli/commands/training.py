"""demo, train, tune, report and config."""

import argparse
import shlex
from collections import Counter
from pathlib import Path
from typing import Any

from wavesmith import api
from wavesmith.cli.grammar import (
    DATA,
    Commands,
    add_breakdown,
    add_columns,
    add_command,
    add_device,
    add_sample_rate,
    given,
    metrics_text,
    show,
)
from wavesmith.console import note, warn
from wavesmith.errors import WavesmithError
from wavesmith.host import is_first_process
from wavesmith.tasks.registry import TASKS, find_task
from wavesmith.text import aligned


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, "demo", demo, "Train and evaluate on synthetic data, in about a minute.")
    parser.add_argument("--task", choices=list(TASKS), default="speaker", help="default: %(default)s")
    parser.add_argument("--levels", metavar="FILE", help="basecaller: simulate reads from this k-mer level table")
    parser.add_argument("--out", metavar="DIR", default="wavesmith-demo", help="default: %(default)s")

    parser = add_command(commands, "train", train, "Train a model. The same command again resumes.", json=True)
    _add_training(parser, "RUN")
    parser.add_argument("--restart", action="store_true", help="move the old run aside and start again")
    parser.add_argument("--folds", type=int, metavar="K", help="classifier: also cross-validate, by group")

    parser = add_command(commands, "tune", tune, "Search settings. The budget is each trial's.", json=True)
    _add_training(parser, "STUDY")
    parser.add_argument("--trials", type=int, metavar="N", required=True, help="how many the study is to have")
    parser.add_argument(
        "--search",
        metavar="KEY=RANGE",
        action="append",
        default=[],
        help="LOW:HIGH[:log], A,B,C or nothing; repeatable",
    )

    parser = add_command(commands, "report", report, "Write a run's page, or one that compares several runs.")
    parser.add_argument("runs", metavar="RUN", nargs="+", help="finished or not")
    parser.add_argument("--out", metavar="FILE.html", help="default: RUN/report.html, or comparison.html")
    parser.add_argument("--no-audio", dest="audio", action="store_false", help="leave your recordings out of the page")
    parser.add_argument("--overwrite", action="store_true", help="replace a file that is yours, or that you changed")

    _add_task(add_command(commands, "config", config, "Print a task's settings as commented TOML."))


def demo(task: str, out: str, levels: str | None) -> None:
    from wavesmith.workflows.demo import run_demo

    print(run_demo(task, Path(out), Path(levels) if levels else None))


def train(task: str, data: str, out: str, as_json: bool, **options: Any) -> None:
    metrics = api.train(task, data, out=out, **_with_settings(**options))
    if is_first_process():
        own = metrics.get("validation", metrics)
        choice = f"The best model is from step {metrics['best_step']:,} of {metrics['steps']:,}. "
        source = f"{choice}On validation data"
        if "candidates" in own:
            choice = ""
            source = "On held-out clips, which took no part in the choice"
        note(f"{choice}Out of fold (see {Path(out, 'predictions.csv')}):" if options["folds"] else f"{source}:")
        show(metrics, metrics_text, as_json)
        asked = {"subgroups": options["by"], "by_subject": options["by_subject"]}
        if any(is_asked and key not in metrics for key, is_asked in asked.items()):
            warn(
                "The best model was validated before --by or --by-subject was given. Use it with evaluate, or --folds."
            )
        _note_gain(task, own, metrics["best_step"])
        note(f"Report: {Path(out, 'report.html')}\nNext: wavesmith evaluate {shlex.quote(out)} TEST_DATA")


def tune(task: str, data: str, out: str, search: list[str], as_json: bool, **options: Any) -> None:
    if wrong := [entry for entry in search if "=" not in entry]:
        raise WavesmithError(f"--search {wrong[0]}: expected KEY=RANGE, such as optimiser.rate=1e-4:1e-2:log.")
    space = {key.strip(): value for key, _, value in (entry.partition("=") for entry in search)}
    result = api.tune(task, data, out=out, space=space, **_with_settings(**options))
    show(result, _study_text, as_json)
    if result["best"]:
        note(f"Next: wavesmith train {task} {shlex.quote(data)} --config {shlex.quote(f'{out}/best.toml')} --out RUN")


def report(runs: list[str], out: str | None, audio: bool, overwrite: bool) -> None:
    print(api.report(*runs, out=out, audio=audio, overwrite=overwrite))


def config(task: str, preset: str | None) -> None:
    from wavesmith.settings import check
    from wavesmith.toml_writer import to_toml

    training = find_task(task).training()
    print(to_toml(check(training.settings, training.preset(preset or "fast"), preset)), end="")


def _note_gain(task: str, validation: dict[str, Any], best_step: int) -> None:
    from wavesmith.reports.verdicts import gain_over_start

    if "start" in validation:
        start, best = map(find_task(task).presenter().headline, (validation["start"], validation))
        note(": ".join(gain_over_start(start, best, best_step)))


def _study_text(result: dict[str, Any]) -> str:
    endings = Counter(trial["ending"] for trial in result["trials"])
    rows = {"Trials": ", ".join(f"{count} {ending}" for ending, count in endings.items())}
    if best := result["best"]:
        rows["Best"] = f"trial {best['trial']}, with a validation {result['monitor']} of {best['value']:.4g}"
        rows |= {f"  {key}": str(value) for key, value in best["settings"].items()}
    return aligned(rows)


def _with_settings(**options: Any) -> dict[str, Any]:
    """Turn --set, and the flags that stand for a setting, into `settings`."""
    from wavesmith.settings import parse_override

    label_columns = options.pop("label_columns")
    flags = {
        "data.label_columns": label_columns and [name.strip() for name in label_columns.split(",")],
        "output.multi_label": True if options.pop("multi_label") or label_columns else None,
        "report.by": options.pop("by"),
        "report.by_subject": options.pop("by_subject"),
        "data.group_pattern": options.pop("group_pattern"),
        "data.label_column": options.pop("label_column"),
        "data.group_column": options.pop("group_column"),
        "features.sample_rate": options.pop("sample_rate"),
        "data.more": options.pop("more"),
        "transfer.freeze": ["encoder"] if options.pop("freeze") else None,
        "tracking.tensorboard": options.pop("tensorboard"),
        "tracking.mlflow": options.pop("mlflow"),
        "report.audio": False if options.pop("no_audio") else None,
    }
    settings = dict(map(parse_override, options.pop("overrides"))) | given(flags)
    return options | {"settings": settings}


def _add_task(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("task", metavar="TASK", help=", ".join(TASKS))
    parser.add_argument("--preset", metavar="NAME", help="default: fast")


def _add_training(parser: argparse.ArgumentParser, out: str) -> None:
    _add_task(parser)
    parser.add_argument("data", metavar="DATA", help=f"{DATA}; or a folder of nanopore chunks")
    parser.add_argument("--out", metavar=out, required=True, help=f"the {out.lower()} folder")
    parser.add_argument(
        "--config", metavar="FILE", action="append", default=[], help="TOML settings, or another tool's; repeatable"
    )
    parser.add_argument(
        "--set", dest="overrides", metavar="KEY=VALUE", action="append", default=[], help="one setting; repeatable"
    )
    budget = parser.add_mutually_exclusive_group()
    budget.add_argument("--minutes", type=float, metavar="M", help="training time, validation included")
    budget.add_argument("--steps", type=int, metavar="N", help="optimiser steps")
    budget.add_argument("--epochs", type=int, metavar="N", help="passes over the data")
    parser.add_argument("--valid", metavar="DATA", help="validation data; default: held out from DATA")
    parser.add_argument(
        "--init", metavar="MODEL", action="append", help="start from this model; repeatable with --preset auto"
    )
    parser.add_argument("--freeze", action="store_true", help="keep the --init encoder as it is")
    parser.add_argument("--more", metavar="DATA", action="append", help="pretrain: another corpus; repeatable")
    add_sample_rate(parser, "16000, and auto for a detector")
    parser.add_argument("--seed", type=int, metavar="N", help="default: 0")
    add_device(parser)
    parser.add_argument("--processes", type=int, metavar="N", default=1, help="on this machine; one for each GPU")
    parser.add_argument("--stream", action="store_true", help="decode audio as it is needed, and write no cache")
    parser.add_argument("--tensorboard", action="store_true", default=None, help="also log to RUN/tensorboard")
    parser.add_argument("--mlflow", metavar="URI", nargs="?", const="local", help="also log there, or to RUN/mlflow.db")
    parser.add_argument("--no-audio", action="store_true", help="leave your recordings out of the report")
    add_columns(parser)
    parser.add_argument(
        "--group-pattern", metavar="REGEX", help="classifier, detector: finds the group in a file's name"
    )
    parser.add_argument("--multi-label", action="store_true", help="classifier: a clip may have several, as a;b")
    parser.add_argument("--label-columns", metavar="A,B,...", help="classifier: a yes-or-no column for each label")
    add_breakdown(parser)
