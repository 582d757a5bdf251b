"""Folders that are written whole, and the files that a run keeps up to date."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import wavesmith
from support import ROOT, SMALL_CLASSIFIER
from wavesmith import WavesmithError
from wavesmith.digests import digest
from wavesmith.ledger import LEDGER
from wavesmith.models.store import read_model
from wavesmith.output_folders import claim_folder, marked_as_begun, visible_files, writing_folder
from wavesmith.reports.history import read_evaluations
from wavesmith.tasks.registry import find_task
from wavesmith.workflows import demo, report

STORED = ROOT / "tests/stored/format-1/presets"
FIRST = {"a": "1", "below/b": "1"}
SECOND = {"a": "2", "c": "2"}


def write(out, files, command="export"):
    with writing_folder(out, command) as folder:
        for name, text in files.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(text)


def held(out):
    return {path.relative_to(out).as_posix(): path.read_text() for path in visible_files(out)}


@pytest.fixture
def run(tmp_path):
    return shutil.copytree(STORED / "classifier-fast", tmp_path / "run")


def test_a_folder_is_replaced_whole(tmp_path):
    write(tmp_path, FIRST)
    write(tmp_path, SECOND)
    assert held(tmp_path) == SECOND and sorted(path.name for path in tmp_path.iterdir()) == [LEDGER, "a", "c"]


@pytest.mark.parametrize(
    ("name", "command"), [("a", "export"), ("below/b", "export"), ("mine", "export"), ("", "import")]
)
def test_a_changed_folder_or_another_commands_is_left_alone(tmp_path, name, command):
    write(tmp_path, FIRST)
    if name:
        (tmp_path / name).write_text("mine")
    before = held(tmp_path)
    with pytest.raises(WavesmithError, match=f"holds other work.*{name}"):
        write(tmp_path, SECOND, command)
    assert held(tmp_path) == before


def test_a_folder_is_checked_again_at_the_end(tmp_path):
    write(tmp_path, FIRST)
    with pytest.raises(WavesmithError, match="a has been changed"), writing_folder(tmp_path, "export") as folder:
        (folder / "a").write_text("2")
        (tmp_path / "a").write_text("mine")
    assert held(tmp_path) == FIRST | {"a": "mine"}


def test_a_record_of_format_2_gives_way_only_to_a_file_of_its_name(tmp_path):
    (tmp_path / "a").write_text("old")
    (tmp_path / LEDGER).write_text(digest(b"a\0old") + "\n")
    with pytest.raises(WavesmithError, match="holds other work"):
        write(tmp_path, {"c": "2"})
    write(tmp_path, SECOND)
    assert held(tmp_path) == SECOND


@pytest.mark.parametrize("renames", [0, 1])
def test_a_kill_leaves_no_mixture_and_can_be_run_again(tmp_path, monkeypatch, renames):
    write(tmp_path, FIRST)
    steps = iter([Path.rename] * renames + [lambda *_: exit()])
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Path, "rename", lambda *paths: next(steps)(*paths))
        write(tmp_path, SECOND)
    assert list(held(tmp_path).values()) == ["2"] * renames
    write(tmp_path, SECOND)
    assert held(tmp_path) == SECOND


def test_a_failure_leaves_no_new_folder(tmp_path):
    with pytest.raises(ZeroDivisionError), writing_folder(tmp_path / "out", "export") as folder:
        (folder / "a").write_text(str(1 / 0))
    assert not list(tmp_path.iterdir())


def test_a_folder_that_was_begun_is_taken_up(tmp_path):
    with pytest.raises(SystemExit), marked_as_begun(tmp_path, "gallery.json"):
        (tmp_path / "voices.safetensors").write_text("whole")
        exit()
    assert claim_folder(tmp_path, "gallery.json") == tmp_path
    with pytest.raises(WavesmithError, match="holds other work"):
        claim_folder(tmp_path, "run.json")


def test_a_report_that_is_not_on_record_is_moved_aside_once(run):
    (run / "report.html").write_text("of an older release, or with my notes")
    for _ in range(2):
        assert "Wavesmith" in wavesmith.report(run).read_text()
    assert [path.read_text() for path in run.glob("report.old-*.html")] == ["of an older release, or with my notes"]


def test_a_named_report_or_table_needs_overwrite_once_edited(run, tmp_path):
    commands = {
        "page.html": lambda out, **more: wavesmith.report(run, out=out, **more),
        "table.csv": lambda out, **more: wavesmith.evaluate(run, STORED / "clips", predictions=out, **more),
    }
    for name, command in commands.items():
        out = tmp_path / name
        command(out)
        out.write_text(out.read_text() + "mine")
        with pytest.raises(WavesmithError, match="has been changed"):
            command(out)
        command(out, overwrite=True)
        assert not out.read_text().endswith("mine")


def test_simultaneous_evaluations_are_all_kept(run, monkeypatch):
    monkeypatch.setattr(report, "refresh_report", lambda run: None)
    saved = read_model(run)
    before = len(read_evaluations(run))
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda number: report.keep_evaluation(saved, f"data{number}", {}, {}, {}), range(24)))
    assert len(read_evaluations(run)) == before + 24


def test_cross_validation_leaves_the_report_when_the_run_is_extended(tmp_path):
    def train(steps):
        wavesmith.train("classifier", STORED / "clips", out=tmp_path, steps=steps, settings=SMALL_CLASSIFIER)

    train(1)
    crossed = tmp_path / "cross_validation.json"
    crossed.write_text("{}")
    train(1)
    assert crossed.exists()
    train(2)
    assert not crossed.exists() and json.loads(crossed.with_stem("cross_validation.old-1").read_text()) == {}


def test_the_demo_adds_what_is_missing_and_replaces_nothing(tmp_path):
    task = find_task("detector")
    data = demo._generate(task, tmp_path, None)
    labels, other = sorted(data.test.glob("*.txt"))[:2]
    other.unlink()
    assert demo._generate(task, tmp_path, None) == data and other.exists()
    labels.write_text("mine")
    with pytest.raises(WavesmithError, match=labels.name):
        demo._generate(task, tmp_path, None)
    assert labels.read_text() == "mine"
