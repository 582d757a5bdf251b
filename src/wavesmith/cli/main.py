"""The command line's grammar. It imports nothing heavy, so that help is instant."""

import argparse
import io
import keyword
import signal
import sys
from collections.abc import Sequence

from wavesmith.errors import Interrupted, WavesmithError
from wavesmith.tasks import TASK_NAMES

_DATA = "a folder of recordings, a manifest or a Kaldi data folder"
_MODEL = "a run folder, a model folder or an exported folder"
_READS = "POD5, FAST5, SLOW5 or BLOW5 files, or their folder"
_INPUT = "a file, a folder or a manifest"


def main(arguments: Sequence[str] | None = None) -> int:
    options = vars(build_parser().parse_args(arguments))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name that the terminal cannot show is no reason to fail
    try:
        from wavesmith.cli import commands

        for plugin in options.pop("plugin"):
            commands.run_plugin(plugin)
        name = options.pop("command")
        getattr(commands, f"{name}_" if keyword.iskeyword(name) else name)(**options)
    except WavesmithError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2
    except OSError as error:
        if error.filename is None:
            raise
        print(f"Error: {error.filename}: {error.strerror}.", file=sys.stderr)
        return 2
    except KeyboardInterrupt as stop:
        return 128 + (stop.signal_number if isinstance(stop, Interrupted) else signal.SIGINT)
    return 0


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="wavesmith",
        description="From a folder of recordings to a trained model and an honest evaluation.",
        allow_abbrev=False,
    )
    parser.add_argument(
        "--plugin", metavar="FILE.py", action="append", default=[], help="run this first, to register your own parts"
    )
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def command(name: str, summary: str, *, model: bool = False, json: bool = False) -> argparse.ArgumentParser:
        # An abbreviated flag that works today would break when a similar one is added.
        sub = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if model:
            sub.add_argument("model", metavar="MODEL", help=_MODEL)
            _add_device(sub)
        if json:
            sub.add_argument("--json", dest="as_json", action="store_true", help="print one JSON object")
        return sub

    demo = command("demo", "Train and evaluate on synthetic data, in about a minute.")
    demo.add_argument("--task", choices=TASK_NAMES, default="speaker", help="default: %(default)s")
    demo.add_argument("--levels", metavar="FILE", help="basecaller: simulate reads from this k-mer level table")
    demo.add_argument("--out", metavar="DIR", default="wavesmith-demo", help="default: %(default)s")

    inspect = command("inspect", "Show what DATA holds, and what is wrong with it.", json=True)
    inspect.add_argument("data", metavar="DATA", help=_DATA)

    prepare = command("prepare", "Pack a corpus into shards, for use as DATA. The same command resumes.", json=True)
    prepare.add_argument("data", metavar="DATA", help=_DATA)
    prepare.add_argument("--out", metavar="DATA", required=True, help="a new folder")

    _add_training(train := command("train", "Train a model. The same command again resumes.", json=True), "RUN")
    train.add_argument("--restart", action="store_true", help="move the old run aside and start again")
    train.add_argument("--folds", type=int, metavar="K", help="classifier: also cross-validate, by group")

    _add_training(tune := command("tune", "Search settings. The budget is each trial's.", json=True), "STUDY")
    tune.add_argument("--trials", type=int, metavar="N", required=True, help="how many the study is to have")
    tune.add_argument(
        "--search",
        metavar="KEY=RANGE",
        action="append",
        default=[],
        help="LOW:HIGH[:log], A,B,C or nothing; repeatable",
    )

    report = command("report", "Write a run's page, or one that compares several runs.")
    report.add_argument("runs", metavar="RUN", nargs="+", help="finished or not")
    report.add_argument("--out", metavar="FILE.html", help="default: RUN/report.html, or comparison.html")
    report.add_argument("--no-audio", dest="audio", action="store_false", help="leave your recordings out of the page")

    evaluate = command("evaluate", "Measure a model on test data.", model=True, json=True)
    evaluate.add_argument("data", metavar="DATA", help=f"{_DATA}; or nanopore reads or chunks")
    evaluate.add_argument("--reference", metavar="FASTA", help="the genome that nanopore reads are aligned to")
    _add_decoder(evaluate)
    evaluate.add_argument("--trials", metavar="FILE", help="a VoxCeleb or Kaldi trial list; default: generated")
    evaluate.add_argument("--norm", choices=("none", "z", "t", "s"), help="score normalisation; default: none")
    evaluate.add_argument("--cohort-size", type=int, metavar="N", help="closest speakers for --norm; default: 300")
    evaluate.add_argument("--train", metavar="DATA", help="pretrain: fit the probe to this; default: cross-validate")
    evaluate.add_argument("--group-pattern", metavar="REGEX", help="pretrain: finds the group in a file's name")

    features = command("features", "Write frame features for each recording.", model=True)
    features.add_argument("inputs", metavar="INPUT", nargs="+", help=_INPUT)
    features.add_argument("--out", metavar="FILE.npz", required=True, help="gets a frames x size array for each id")

    embed = command("embed", "Write a voice embedding for each recording.", model=True)
    embed.add_argument("inputs", metavar="INPUT", nargs="+", help=_INPUT)
    embed.add_argument("--out", metavar="FILE.npz", required=True, help="gets the arrays ids and embeddings")

    verify = command("verify", "Say whether one person speaks in both recordings.", model=True, json=True)
    verify.add_argument("first", metavar="A", help="an audio or video file")
    verify.add_argument("second", metavar="B", help="another")

    classify = command("classify", "Write a label and a confidence for each recording.", model=True)
    classify.add_argument("inputs", metavar="INPUT", nargs="+", help=_INPUT)
    classify.add_argument("--out", metavar="FILE.csv", required=True, help="gets path, label and confidence")
    classify.add_argument("--window", type=float, metavar="SECONDS", help="label each window, with start and end")
    classify.add_argument("--hop", type=float, metavar="SECONDS", help="between windows; default: the window")

    basecall = command("basecall", "Write the bases of nanopore reads, and a summary.", model=True, json=True)
    basecall.add_argument("reads", metavar="READS", nargs="+", help=_READS)
    basecall.add_argument("--out", metavar="FILE", required=True, help="ends in .fastq, .bam or .sam")
    basecall.add_argument("--reference", metavar="FASTA", help="align the calls to this")
    _add_decoder(basecall)
    basecall.add_argument("--read-ids", metavar="FILE", help="call only the reads listed here")
    basecall.add_argument("--min-quality", type=float, metavar="Q", help="leave out reads of a lower mean quality")
    basecall.add_argument("--no-trim", dest="trim", action="store_false", help="keep each read's stall and adaptor")
    basecall.add_argument("--rna", action=argparse.BooleanOptionalAction, help="reverse the calls; default: if RNA")

    label = command("label", "Make a basecaller's training folder from reads of a known genome.", model=True, json=True)
    label.add_argument("reads", metavar="READS", nargs="+", help=_READS)
    label.add_argument("--reference", metavar="FASTA", required=True, help="the source of the labels")
    label.add_argument("--out", metavar="DATA", required=True, help="a new folder")
    label.add_argument("--chunk", type=int, metavar="SAMPLES", help="default: 3600")
    label.add_argument(
        "--min-identity", type=float, metavar="SHARE", help="of a chunk's call to its label; default: 0.75"
    )

    importer = command("import", "Turn another tool's checkpoint into a model.", json=True)
    importer.add_argument("path", metavar="PATH", help="a checkpoint, or the folder that holds it")
    importer.add_argument("--out", metavar="MODEL", required=True, help="a new folder")
    importer.add_argument("--config", metavar="FILE", help="PaddleSpeech's YAML, PASE's JSON or Bonito's TOML")

    export = command("export", "Write a model as one ONNX file, checked against its source.", json=True)
    export.add_argument("model", metavar="MODEL", help=_MODEL)
    export.add_argument("--out", metavar="MODEL", required=True, help="a new folder")
    export.add_argument("--int8", action="store_true", help="eight bits, in the layers that bear it")
    export.add_argument("--data", metavar="DATA", help="for the check and for calibration; default: the run's own")

    _add_task(command("config", "Print a task's settings as commented TOML."))
    return parser


def _add_task(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("task", metavar="TASK", help=", ".join(TASK_NAMES))
    parser.add_argument("--preset", metavar="NAME", help="default: fast")


def _add_decoder(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--decoder", choices=("greedy", "viterbi", "beam"), help="basecaller; default: the model's")


def _add_device(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", choices=("auto", "cpu", "cuda"), default="auto", help="default: %(default)s")


def _add_training(parser: argparse.ArgumentParser, out: str) -> None:
    _add_task(parser)
    parser.add_argument("data", metavar="DATA", help=f"{_DATA}; or a folder of nanopore chunks")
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
    parser.add_argument("--init", metavar="MODEL", help="start from this model's weights")
    parser.add_argument("--freeze", action="store_true", help="keep the --init encoder as it is")
    parser.add_argument("--more", metavar="DATA", action="append", help="pretrain: another corpus; repeatable")
    parser.add_argument("--seed", type=int, metavar="N", help="default: 0")
    _add_device(parser)
    parser.add_argument("--processes", type=int, metavar="N", default=1, help="on this machine; one for each GPU")
    parser.add_argument("--stream", action="store_true", help="decode audio as it is needed, and write no cache")
    parser.add_argument("--tensorboard", action="store_true", default=None, help="also log to RUN/tensorboard")
    parser.add_argument("--mlflow", metavar="URI", nargs="?", const="local", help="also log there, or to RUN/mlflow.db")
    parser.add_argument("--no-audio", action="store_true", help="leave your recordings out of the report")
    parser.add_argument("--group-pattern", metavar="REGEX", help="classifier: finds the group in a file's name")
