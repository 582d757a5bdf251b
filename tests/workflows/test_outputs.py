"""No command replaces what is not its own output, and each can be run again."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch

import wavesmith
from support import ROOT, SMALL_CLASSIFIER, set_flags
from wavesmith.cli.main import build_parser
from wavesmith.ledger import LEDGER
from wavesmith.models.store import read_model
from wavesmith.tasks.basecaller.simulation.from_table import generate_levels, write_reads

STORED = ROOT / "tests/stored/format-1/presets"


@pytest.fixture(scope="module")
def gallery(tmp_path_factory, voices):
    folder = tmp_path_factory.mktemp("gallery")
    wavesmith.enrol(STORED / "speaker-fast", voices / "synthetic000", out=folder, name="Ada")
    return folder


@pytest.fixture(scope="module")
def indexes(tmp_path_factory, voices):
    folder = tmp_path_factory.mktemp("indexes")
    for name, model in (("sounds", "spectrum"), ("voices", STORED / "speaker-fast")):
        wavesmith.index(model, voices / "synthetic000", out=folder / name)
    wavesmith.search(folder / "sounds", voices / "synthetic000", out=folder / "hits.csv")
    return folder


@pytest.fixture
def commands(tmp_path, voices, gallery, words, detector_run, indexes):
    """For each command with --out: its arguments, and a name that its output may have."""
    clips = shutil.copytree(words / "word0", tmp_path / "clips")
    write_reads(tmp_path / "reads.slow5", tmp_path / "genome.fasta", generate_levels(), count=3, bases=900)
    torch.manual_seed(0)
    layers = torch.nn.ModuleDict({"lstm": torch.nn.LSTM(40, 4), "linear": torch.nn.Linear(4, 8)})
    torch.save({"model_state": layers.state_dict()}, tmp_path / "encoder.pt")
    caller = [STORED / "basecaller-fast", tmp_path / "reads.slow5"]
    training = ["classifier", words, "--steps=1", *set_flags(SMALL_CLASSIFIER)]
    return {
        "embed": ([STORED / "speaker-fast", clips], "out.npz"),
        "diarize": ([STORED / "speaker-fast", clips], "out.rttm"),
        "calibrate": ([STORED / "speaker-fast", voices], "out"),
        "enrol": ([STORED / "speaker-fast", voices / "synthetic000", "--name=Ada"], "out"),
        "enroll": ([STORED / "speaker-fast", voices / "synthetic000", "--name=Ada"], "out"),
        "identify": ([gallery, clips, "--threshold=0.5"], "out.csv"),
        "features": ([STORED / "pretrain-fast", clips], "out.npz"),
        "classify": ([STORED / "classifier-fast", clips], "out.csv"),
        "detect": ([detector_run, clips], "out.csv"),
        "index": (["spectrum", clips], "out"),
        "search": ([indexes / "sounds", clips], "out.csv"),
        "voices": ([indexes / "voices"], "out.csv"),
        "predict": ([STORED / "classifier-fast", clips], "out.csv"),
        "summarise": ([indexes / "hits.csv"], "out.csv"),
        "summarize": ([indexes / "hits.csv"], "out.html"),
        "convert": ([indexes / "hits.csv", "--format=elan"], "out"),
        "report": ([STORED / "classifier-fast"], "out.html"),
        "basecall": (caller, "out.bam"),
        "label": ([*caller, "--reference", tmp_path / "genome.fasta", "--chunk=1000"], "out"),
        "prepare": ([clips], "out"),
        "import": ([tmp_path / "encoder.pt"], "out"),
        "export": ([STORED / "speaker-fast", "--data", clips], "out"),
        "train": (training, "out"),
        "tune": ([*training, "--trials=1"], "out"),
    }


def commands_with_out():
    (commands,) = (action for action in build_parser()._actions if action.choices)
    return [name for name, parser in commands.choices.items() if "--out" in parser._option_string_actions]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("command", [name for name in commands_with_out() if name != "demo"])
def test_what_is_not_a_commands_own_is_left_alone(command, commands, cli, tmp_path):
    """A new command with --out fails here until it is in the table above."""
    arguments, name = commands[command]
    theirs = tmp_path / "theirs"
    run = shutil.copytree(STORED / "classifier-fast", theirs / "run")
    (theirs / "folder/shards").mkdir(parents=True)
    for path in (theirs / name, theirs / "folder/shards/notes.txt", theirs / "folder/shards/data.json"):
        path.write_text("path,label\na.wav,mine\n")
    (theirs / "sacred").mkdir()
    (theirs / "sacred/run.json").write_text('{"status": "COMPLETED"}')
    np.savez(theirs / "arrays.npz", weights=np.ones((2, 2), np.float32))
    targets = [
        theirs / name,
        theirs / "arrays.npz",
        next(tmp_path.glob("clips/*/*.wav")),
    ]
    targets += [run / "model/model.safetensors", run / "model", run / "evaluations.json", run / "checkpoints/more.npz"]
    targets += [theirs / "folder", theirs / "sacred"]
    before = contents(tmp_path)
    for target in targets:
        code, _, error = cli(command, *arguments, "--out", target)
        assert code == 2 and target.name in error, target
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    "command",
    ["embed", "diarize", "features", "classify", "identify", "report", "basecall", "prepare", "import", "export"],
)
def test_a_command_replaces_its_own_output_and_clears_its_partial_files(command, commands, cli, tmp_path):
    arguments, name = commands[command]
    out = tmp_path / name
    assert cli(command, *arguments, "--out", out)[0] == 0
    partial = out / "model.json" if out.is_dir() else out
    partial = partial.with_name(f".{partial.name}.{'0' * 32}.partial")
    partial.write_text("half")
    os.utime(out)  # An output that is up to date would not be written again.
    assert cli(command, *arguments, "--out", out)[0] == 0 and not partial.exists()


def test_an_output_that_is_also_an_input_is_refused(commands, cli, tmp_path, monkeypatch):
    model, clips = commands["classify"][0]
    monkeypatch.chdir(clips)
    assert cli("classify", model, ".", "--out", "labels.csv")[0] == 0
    assert "also an input" in cli("classify", model, "labels.csv", "--out", clips / "labels.csv")[2]
    assert "is a folder" in cli("classify", model, ".", "--out", ".")[2]
    assert "or a device" in cli("classify", model, ".", "--out", os.devnull)[2]


@pytest.mark.parametrize("name", ["calls.fastq", "calls.sam"])
def test_basecall_leaves_another_programs_summary(commands, cli, tmp_path, name):
    for _ in range(2):
        assert cli("basecall", *commands["basecall"][0], "--out", tmp_path / name)[0] == 0
    (tmp_path / "calls_summary.tsv").write_text("filename\tread_id\tbarcode\n")
    code, _, error = cli("basecall", *commands["basecall"][0], "--out", tmp_path / name)
    assert code == 2 and "calls_summary.tsv" in error and "barcode" in (tmp_path / "calls_summary.tsv").read_text()


def test_the_demo_leaves_other_synthetic_data(cli, tmp_path):
    (tmp_path / "synthetic-genome.fasta").write_text(">mine")
    assert cli("demo", "--task=basecaller", "--out", tmp_path)[0] == 2


KILLED_EXPORT = """
import os, sys, wavesmith
from wavesmith.models import store
write = store.write_bytes
store.write_bytes = lambda path, content: (write(path, content), path.suffix == ".onnx" and os._exit(9))
wavesmith.export_model(sys.argv[1], out=sys.argv[2])
"""


def test_a_killed_export_can_be_run_again(tmp_path):
    assert subprocess.run([sys.executable, "-c", KILLED_EXPORT, STORED / "speaker-fast", tmp_path]).returncode == 9
    wavesmith.export_model(STORED / "speaker-fast", out=tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        LEDGER,
        "evaluation.safetensors",
        "model.json",
        "model.onnx",
    ]


def test_a_trained_import_is_not_an_import_and_keeps_its_origin(commands, cli, voices, tmp_path):
    wavesmith.import_model(tmp_path / "encoder.pt", out=tmp_path / "imported")
    card = json.loads((tmp_path / "imported/model.json").read_text())
    (tmp_path / "imported/model.json").write_text(json.dumps(card | {"licence": "Research only"}))
    wavesmith.train("speaker", voices, out=tmp_path / "run", init=tmp_path / "imported", steps=0)
    wavesmith.export_model(tmp_path / "run", out=tmp_path / "exported")
    for name in ("run", "exported"):
        card = read_model(tmp_path / name).card
        assert (card.imported, card.licence) == ("GE2E", "Research only")
    copy = shutil.copytree(tmp_path / "run/model", tmp_path / "copy")
    assert cli("import", tmp_path / "encoder.pt", "--out", copy)[0] == 2
