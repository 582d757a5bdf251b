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
    add_command,
    add_options,
    metrics_text,
    show,
)
from wavesmith.console import note, warn
from wavesmith.errors import WavesmithError
from wavesmith.host import is_first_process
from wavesmith.tasks.registry import TASKS, find_task
from wavesmith.text import aligned, text_table
from wavesmith.workflows.training_options import TrainingOptions


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, "demo", demo, "Train and evaluate on synthetic data, in about a minute.")
    parser.add_argument("--task", choices=list(TASKS), default="speaker", help="default: %(default)s")
    parser.add_argument("--levels", metavar="FILE", help="basecaller: simulate reads from this k-mer level table")
    parser.add_argument("--out", metavar="DIR", default="wavesmith-demo", help="default: %(default)s")

    parser = add_command(commands, "train", train, "Train a model. The same command again resumes.", json=True)
    _add_training(parser, "RUN")
    parser.add_argument("--restart", action="store_true", help="move the old run aside and start again")
    parser.add_argument("--folds", type=int, metavar="K", help="classifier, regressor: also cross-validate, by group")
    parser.add_argument("--unlabelled", metavar="DATA", help="the model labels these, and teaches a small student")
    parser.add_argument("--max-megabytes", type=float, metavar="M", help="the most that the model's folder may take")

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

    parser = add_command(commands, "config", config, "Print a task's settings as commented TOML.")
    parser.add_argument("task", metavar="TASK", help=", ".join(TASKS))
    parser.add_argument("--preset", metavar="NAME", help="default: fast")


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
        if own.get("at_once"):
            source = "On the held-out normal recordings that set the threshold"
        note(f"{choice}Out of fold (see {Path(out, 'predictions.csv')}):" if options["folds"] else f"{source}:")
        show(metrics, metrics_text, as_json)
        asked = {"subgroups": options["by"], "by_subject": options["by_subject"]}
        if any(is_asked and key not in metrics for key, is_asked in asked.items()):
            warn(
                "The best model was validated before --by or --by-subject was given. Use it with evaluate, or --folds."
            )
        _note_teaching(task, metrics)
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


def _note_teaching(task: str, metrics: dict[str, Any]) -> None:
    from wavesmith.reports.teaching import teaching_rows

    if "teacher" in metrics:
        note(text_table(teaching_rows(metrics, find_task(task).presenter())))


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


def _with_settings(overrides: list[str], **options: Any) -> dict[str, Any]:
    from wavesmith.settings import parse_override

    return options | {"settings": dict(map(parse_override, overrides))}


def _add_training(parser: argparse.ArgumentParser, out: str) -> None:
    parser.add_argument("task", metavar="TASK", help=", ".join(TASKS))
    parser.add_argument("data", metavar="DATA", help=f"{DATA}; or a folder of nanopore chunks")
    parser.add_argument("--out", metavar=out, required=True, help=f"the {out.lower()} folder")
    parser.add_argument(
        "--set", dest="overrides", metavar="KEY=VALUE", action="append", default=[], help="one setting; repeatable"
    )
    add_options(parser, TrainingOptions)
    parser.add_argument(
        "--no-audio", dest="audio", action="store_false", help="leave your recordings out of the report"
    )
