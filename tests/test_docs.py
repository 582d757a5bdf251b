"""The manual's commands and code, run on synthetic data with a budget of one step."""

import json
import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest
import torch
from torch import nn

import wavesmith
from wavesmith import api
from wavesmith.audio.synthetic import write_voices
from wavesmith.tasks.basecaller.simulation.from_table import generate_levels, write_reads

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```", re.DOTALL | re.MULTILINE)
BRIEF = {"speaker": {"batch.size": 6}, "pretrain": {"batch.size": 4, "data.validation_chunks": 4}}


@pytest.fixture(scope="module")
def home(words, new_words, chunks, calls, tmp_path_factory):
    """Every file that the manual speaks of."""
    folder = tmp_path_factory.mktemp("home")
    write_voices(folder / "voices", range(8), clips=1, seconds=1.2)
    write_voices(folder / "test-voices", range(100, 104), clips=1)
    for name, source in {
        "clips": words,
        "recordings": words,
        "test-clips": new_words,
        "new-clips": new_words,
        "noises": new_words,
        "rooms": new_words,
        "chunks": chunks,
        "annotated": calls,
        "test-annotated": calls,
    }.items():
        shutil.copytree(source, folder / name)
    clips = sorted(folder.glob("test-voices/*/*/*.wav"))
    for name, clip in zip(("a.wav", "b.wav", "a.m4a", "long.wav"), clips, strict=False):
        shutil.copy(clip, folder / name)
    first, second, third = (clip.relative_to(folder / "test-voices") for clip in clips[:3])
    (folder / "trials.txt").write_text(f"1 {first} {second}\n0 {first} {third}\n")
    write_reads(folder / "reads/a.slow5", folder / "genome.fasta", generate_levels(), count=4, bases=600)
    torch.manual_seed(0)
    state = nn.ModuleDict({"lstm": nn.LSTM(40, 16), "linear": nn.Linear(16, 16)}).state_dict()
    (folder / "weights/resemblyzer").mkdir(parents=True)
    for name in ("encoder.pt", "weights/resemblyzer/pretrained.pt"):
        torch.save({"model_state": state}, folder / name)
    return folder


def has_examples(page):
    blocks = BLOCK.findall(page.read_text())
    return any(language == "python" or "\nwavesmith " in f"\n{block}" for language, block in blocks)


def brief(task, page, is_fine_tuning):
    """Settings under which a command takes a moment."""
    if page.stem == "basecaller" and not is_fine_tuning:  # or `label` would find nothing
        return {"budget.steps": 300, "encoder.channels": 32, "encoder.blocks": 3}
    small = {} if page.stem == "importing" else BRIEF.get(task, {})  # a GE2E batch needs two whole speakers
    return {"budget.steps": 1} | small | ({"backend.crops": 48} if task == "speaker" else {})


@pytest.mark.slow
@pytest.mark.parametrize("page", list(filter(has_examples, PAGES)), ids=lambda page: page.stem)
def test_a_pages_commands_run(page, home, cli, tmp_path, monkeypatch):
    def shortened(function):
        def call(task, data, *, settings=None, minutes=None, steps=None, epochs=None, **options):
            settings = (settings or {}) | brief(task, page, bool(options.get("init")))
            return function(task, data, settings=settings, **options)

        return call

    monkeypatch.chdir(shutil.copytree(home, tmp_path / "home"))
    for name in ("train", "tune"):
        function = shortened(getattr(api, name))
        monkeypatch.setattr(api, name, function)
        monkeypatch.setattr(wavesmith, name, function)
    for language, block in BLOCK.findall(page.read_text()):
        if language == "python":
            exec(block, {})
            continue
        for line in block.replace("\\\n", "").replace("--trials 12", "--trials 2").splitlines():
            if line.startswith("wavesmith "):
                words = shlex.split(line, comments=True)[1:]
                code, output, error = cli(*words)
                assert code == 0, (line, error)
                if "--out" in words:
                    assert Path(words[words.index("--out") + 1]).exists(), line
                else:
                    assert output.strip(), line
                if "--json" in words:
                    assert json.loads(output), line


def test_the_generated_pages_are_current(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "scripts")
    for name, page in runpy.run_path(str(ROOT / "scripts/write_reference.py"))["PAGES"].items():
        assert page() == (ROOT / "docs" / name).read_text(encoding="utf-8"), f"{name} is out of date. Run `make docs`."


def test_every_setting_says_what_it_means():
    keys = (ROOT / "docs/settings.md").read_text(encoding="utf-8").partition("\n## Every task")[2]
    assert "| `rate` |" in keys and not re.findall(r"^.*\|  \|$", keys, re.MULTILINE)


def test_links_lead_somewhere():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
            linked = page.parent / target if target else page
            assert linked.exists(), (page, target)
            titles = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE) if anchor else []
            assert not anchor or anchor in [
                re.sub(r"[^\w-]", "", title.lower().replace(" ", "-")) for title in titles
            ], (page, anchor)
