"""The public surface as a set of lines. Run as a script, it prints them: do so at each release, into released.txt."""

import argparse
import contextlib
import csv
import dataclasses
import inspect
import io
import json
import runpy
import shutil
import tempfile
import tomllib
from pathlib import Path

import numpy as np

import wavesmith
from wavesmith.audio.synthetic import write_voices, write_words
from wavesmith.cli.main import build_parser, main
from wavesmith.nanopore.simulate import generate_levels, write_reads

ROOT = Path(__file__).parents[2]
STORED = ROOT / "tests/stored/format-1/presets"
RUNS = json.loads((STORED / "expected.json").read_text())["runs"]
PRESETS = {
    "speaker": ("fast", "ecapa", "ecapa-small", "ge2e", "large-margin", "pretrained"),
    "classifier": ("fast", "deepspeech2", "deepspeech2-small", "pretrained"),
    "pretrain": ("fast", "pase", "pase+"),
    "basecaller": ("fast", "crf", "crf-small", "quartznet", "fine-tune"),
}
# Under these, keys are the user's own names.
NAMED_BY_DATA = {"labels", "classes", "sample_rates", "channels", "layers"}


def signature_lines(name, function):
    yield f"function {name}"
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
            yield f"argument {name} {parameter.name} at {position}"
        elif parameter.kind is parameter.VAR_POSITIONAL:
            yield f"argument {name} * at {position}"
        elif parameter.kind is parameter.VAR_KEYWORD:
            yield f"argument {name} **"
        if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            yield f"argument {name} {parameter.name}"
            if parameter.default is parameter.empty:
                yield f"required {name} {parameter.name}"
            else:
                yield f"default {name} {parameter.name} = {parameter.default!r}"


def python_lines():
    for name in wavesmith.__all__:
        member = getattr(wavesmith, name)
        yield from [f"class {name}"] if inspect.isclass(member) else signature_lines(name, member)
    signal = np.sin(np.arange(16_000) ** 1.3 / 40)
    models = {task: wavesmith.load(STORED / f"{task}-fast") for task in (*PRESETS, "number")}
    for task, model in models.items():
        for name in (name for name in dir(model) if not name.startswith("_")):
            member = getattr(model, name)
            yield from signature_lines(f"{task}.{name}", member) if callable(member) else [f"attribute {task}.{name}"]
    results = {"classify": models["classifier"].classify(signal), "call": models["basecaller"].call(90 + signal)}
    for name, result in results.items():
        yield from (f"field {name} {field.name} at {index}" for index, field in enumerate(dataclasses.fields(result)))


def flag_lines(name, parser):
    positionals = [action for action in parser._actions if not action.option_strings]
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for command, subparser in action.choices.items():
                yield f"command {command}"
                yield from flag_lines(command, subparser)
            continue
        for flag in action.option_strings or [f"positional{positionals.index(action)}"]:
            yield f"flag {name} {flag}"
            yield from (f"choice {name} {flag} {choice}" for choice in action.choices or ())
            if action.required:
                yield f"required {name} {flag}"


def key_lines(kind, value, path=""):
    if isinstance(value, list):
        for item in value:
            yield from key_lines(kind, item, f"{path}[]")
    elif isinstance(value, dict):
        for key, item in value.items():
            inner = f"{path}.{'*' if path.rpartition('.')[2] in NAMED_BY_DATA else key}"
            yield f"{kind} {inner[1:]}"
            yield from key_lines(kind, item, inner)


def run(*arguments):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        assert main([str(argument) for argument in arguments]) == 0, arguments
    return output.getvalue()


def setting_lines():
    """`config` shows a setting that is unset as a comment."""
    pages = [(task, run("config", task, "--preset", preset)) for task in PRESETS for preset in PRESETS[task]]
    pages.append(("number", run("config", "number")))
    yield from (f"preset {task} {preset}" for task in PRESETS for preset in PRESETS[task])
    for task, page in pages:
        lines = [
            f"{line[2:]} 0" if line.startswith("# ") and line.endswith(" =") else line for line in page.split("\n")
        ]
        yield from key_lines(f"setting {task}", tomllib.loads("\n".join(lines)))


def column_lines(name, path, delimiter=","):
    header = next(csv.reader(path.read_text().splitlines(), delimiter=delimiter))
    return (f"column {name} {column} at {index}" for index, column in enumerate(header))


def set_flags(name):
    settings = RUNS[name]["command"]["settings"]
    return [part for key, value in settings.items() for part in ("--set", f"{key}={json.dumps(value)}")]


def output_lines(home):
    def keys(name, *arguments):
        return key_lines(f"json {name}", json.loads(run(*arguments, "--json")))

    voices = home / "voices"
    words = home / "words"
    reads = home / "reads.slow5"
    genome = home / "genome.fasta"
    write_voices(voices, range(4), clips=1, seconds=2.0)
    write_words(words, range(6), words=2)
    (words / "word0/broken.wav").write_text("no audio")
    write_reads(reads, genome, generate_levels(), count=2, bases=600)
    clips = STORED / "clips"
    chunks = STORED / "chunks"

    yield from keys("inspect", "inspect", words)
    yield from keys("prepare", "prepare", words, "--out", home / "prepared")
    for task in (*PRESETS, "number"):
        data = chunks if task == "basecaller" else clips
        training = (task, data, "--steps", 1, *set_flags(f"{task}-fast"))
        yield from keys(f"train {task}", "train", *training, "--out", home / task)
        yield from keys(f"evaluate {task}", "evaluate", home / task, data)
    yield from key_lines("card", dict.fromkeys(json.loads((home / "speaker/model/model.json").read_text()), 0))
    for line in (home / "classifier/metrics.jsonl").read_text().splitlines():
        record = json.loads(line)
        yield from (f"record {record['kind']} {key}" for key, value in record.items() if isinstance(value, int | float))
    yield from column_lines("training.csv", home / "basecaller/training.csv")

    training = ("classifier", clips, "--steps", 1, *set_flags("classifier-fast"))
    yield from keys("folds", "train", *training, "--folds", 2, "--out", home / "folds")
    yield from column_lines("predictions.csv", home / "folds/predictions.csv")
    yield from keys("tune", "tune", *training, "--trials", 1, "--out", home / "study")
    yield from list(column_lines("trials.csv", home / "study/trials.csv"))[:4]
    yield from keys("export", "export", home / "classifier", "--out", home / "exported")

    import torch

    layers = torch.nn.ModuleDict({"lstm": torch.nn.LSTM(40, 4), "linear": torch.nn.Linear(4, 8)})
    torch.save({"model_state": layers.state_dict()}, home / "encoder.pt")
    yield from keys("import", "import", home / "encoder.pt", "--out", home / "imported")

    first, second = sorted(voices.rglob("*.wav"))[:2]
    yield from keys("verify", "verify", home / "speaker", first, second)
    run("embed", home / "speaker", voices, "--out", home / "embeddings.npz")
    yield from (f"array embed {name}" for name in np.load(home / "embeddings.npz"))
    run("features", home / "pretrain", words, "--out", home / "features.npz")
    yield f"array features {min(np.load(home / 'features.npz'))}"
    run("classify", home / "classifier", words, "--out", home / "labels.csv")
    yield from column_lines("classify", home / "labels.csv")
    run("classify", home / "classifier", words, "--out", home / "windows.csv", "--window", 0.3)
    yield from column_lines("classify --window", home / "windows.csv")

    caller = shutil.copytree(STORED / "basecaller-fast", home / "caller")  # `evaluate` adds to a run's report
    yield from keys("evaluate reads", "evaluate", caller, reads, "--reference", genome)
    yield from keys("basecall", "basecall", caller, reads, "--out", home / "calls.sam", "--reference", genome)
    header = (home / "calls_summary.tsv").read_text().splitlines()[0]
    yield from (f"column summary {column}" for column in header.split("\t"))
    record = (home / "calls.sam").read_text().splitlines()[-1]
    yield from (f"tag basecall {tag[:4]}" for tag in record.split("\t")[11:])


def snapshot(home):
    runpy.run_path(str(ROOT / "examples/own_parts.py"))
    return {*python_lines(), *flag_lines("wavesmith", build_parser()), *setting_lines(), *output_lines(home)}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print("\n".join(sorted(snapshot(Path(scratch)))))
