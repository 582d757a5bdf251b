"""Follows a page of the manual as a reader would, with a budget of a step or so, and checks what each command gives."""

import csv
import io
import json
import re
import shlex
import sys
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path

import numpy as np

import wavesmith
from manual_files import TRAINABLE, WRITERS
from servers import serving
from wavesmith import api
from wavesmith.audio.decode import read_audio

BLOCK = re.compile(r"^```(sh|console|python)\n(.*?)^```", re.DOTALL | re.MULTILINE)
OTHER_PROGRAMS = {"make", "pip", "python", "python3", "source", "dorado", "NanoPlot", ".venv/bin/pytest"}
BRIEF = {
    "speaker": {"backend.crops": 48},
    "pretrain": {"batch.size": 4, "data.validation_chunks": 4},
    "classifier": {"batch.size": 8},
    "detector": {"batch.size": 4},
}
BRIEF_AUTO = {"selection.encoders": ["whisper-tiny"], "selection.from_scratch": False, "selection.fine_tune": False}
FEWER = {"--trials 12": "--trials 2", "--folds 5": "--folds 2", "--folds 3": "--folds 2"}
TOKEN = "0123456789abcdef"


def has_examples(page):
    return any(re.search(r"\bwavesmith[ .]", block) for _, block in BLOCK.findall(page.read_text()))


def commands_in(block):
    """Each command, with the lines of output that the page shows under it."""
    lines = block.replace("\\\n", "").splitlines()
    if not block.startswith("$ "):
        return [(line, []) for line in lines if line.strip()]
    commands = []
    for line in lines:
        if line.startswith("$ "):
            commands.append((line[2:], []))
        elif line.strip() not in ("", "..."):
            commands[-1][1].append(line)
    return commands


def heading(line):
    """The start of a line of output, up to the first thing that depends on the data."""
    return re.split(r"\d|  ", line.strip())[0].strip()


def assert_shows(actual, shown):
    for line in shown:
        if line.startswith("{"):
            assert json.loads(line).keys() == json.loads(actual.splitlines()[0]).keys(), line
        else:
            assert heading(line) in actual, (line, actual)


def assert_written(path):
    assert any(path.iterdir()) if path.is_dir() else path.stat().st_size, path
    if path.suffix == ".csv":
        header, *rows = csv.reader(path.read_text(encoding="utf-8-sig").splitlines())
        assert all(len(row) == len(header) for row in rows), path
        # A model of one step may find no event, and nobody's turn.
        assert rows or ("start" in header and {"confidence", "name"} & set(header)), f"{path} has no rows"


class Reader(ExitStack):
    def __init__(self, page, cli, monkeypatch):
        super().__init__()
        self.page = page
        self.cli = cli
        self.monkeypatch = monkeypatch
        self.server = None
        for name in ("train", "tune"):
            function = self.shortened(getattr(api, name))
            monkeypatch.setattr(api, name, function)
            monkeypatch.setattr(wavesmith, name, function)

    def shortened(self, function):
        def call(task, data, *, settings=None, minutes=None, steps=None, epochs=None, **options):
            brief = {"budget.steps": 1} | BRIEF.get(task, {})
            if options.get("preset") == "auto":
                self.provide(["whisper-tiny"])
                brief = {"budget.minutes": minutes} | BRIEF_AUTO
            elif task == "anomaly":
                brief = {}
            elif task == "speaker":
                brief |= {"batch.size": 6}
            elif self.page.stem == "nanopore":  # The synthetic reads name no chemistry.
                brief |= {"signal.chemistry": "r10.4.1"}
            elif self.page.stem == "basecaller" and not options.get("init"):  # Or `label` would find nothing.
                brief = {"budget.steps": 300, "encoder.channels": 32, "encoder.blocks": 3}
            return function(task, data, settings=(settings or {}) | brief, **options)

        return call

    def follow(self):
        for language, block in BLOCK.findall(self.page.read_text()):
            if language == "python":
                self.provide(re.findall(r'"([^"]+)"', re.sub(r'(out|task)="[^"]+"', "", block)))
                exec(block, {})
                continue
            for line, shown in commands_in(block):
                for many, fewer in FEWER.items():
                    line = line.replace(many, fewer)
                self.run(shlex.split(line, comments=True), shown)

    def provide(self, words):
        for before, word in zip(["", *words], words, strict=False):
            writers = WRITERS | (TRAINABLE if before == "--init" else {})
            name = word.rpartition("=")[2].removeprefix("@").partition("/")[0]
            if name in writers and before not in ("--out", "--clips", "wavesmith") and not Path(name).exists():
                writers[name](Path(name).absolute())

    def run(self, words, shown):
        program = words[0]
        if program in OTHER_PROGRAMS:
            return
        if program == "export":
            self.monkeypatch.setenv("WAVESMITH_TOKEN", TOKEN)
            return
        self.provide(words)
        if program == "ffmpeg":
            samples = read_audio(Path(words[words.index("-i") + 1]))
            raw = (samples.astype(np.float32) * 32767).astype("<i2").tobytes()
            self.monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(raw))))
            words = words[words.index("|") + 1 :]
        words = words[: [*words, "|"].index("|")]
        programs = {"wavesmith": self.wavesmith, "head": self.head, "curl": self.curl}
        programs[words[0]](words[1:], shown)

    def wavesmith(self, words, shown):
        if words[0] == "demo":  # tests/test_project.py runs it.
            return
        if words[0] in ("serve", "review"):
            flags = [word.replace("0.0.0.0", "127.0.0.1") for word in words[2:]]
            self.server = self.enter_context(serving(words[1], *flags, verb=words[0]))
            assert self.server.request("GET", "").ok
            if words[0] == "review":
                self.review()
            return
        code, output, error = self.cli(*words)
        assert code == 0, (words, error)
        out = words[words.index("--out") + 1] if "--out" in words else "-"
        if "--by-barcode" in words:
            assert_written(Path(out).parent)
        elif out != "-":
            assert_written(Path(out))
        else:
            assert output.strip() or words[0] == "voices", words
        if "--json" in words:
            assert json.loads(output), words
        assert_shows(output + error, shown)

    def review(self):
        """Draws a sample, and accepts two thirds of it."""
        assert self.server.ask("draw", size=20).ok
        indices = self.server.ask("queue", shown="sample").json()["indices"]
        for row in self.server.ask("rows", indices=indices).json():
            verdict = "yes" if row["index"] % 3 else "no"
            assert self.server.ask("decide", index=row["index"], version=row["version"], verdict=verdict).ok

    def head(self, words, shown):
        lines = Path(words[-1]).read_text(encoding="utf-8-sig").splitlines()
        assert len(lines) > 1
        if words[-1].endswith(".csv"):
            columns = shown[0].removesuffix(",...").split(",")
            assert lines[0].split(",")[: len(columns)] == columns
        elif words[-1].endswith(".srt"):
            cues = [after for line, after in pairwise(lines) if "-->" in line]
            assert cues and all(re.match(r"\w+: \w", cue) for cue in cues), lines
        else:
            assert_shows("\n".join(lines), [line.partition(":")[0] for line in shown])

    def curl(self, words, shown):
        answer = self.server.post(words[-1].rpartition("/")[2], Path(words[1].removeprefix("file=@")))
        assert answer.ok, answer.text
        assert_shows(answer.text, shown)
