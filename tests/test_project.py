"""The layout, and the commands that a newcomer meets first."""

import ast
import subprocess
import sys
from pathlib import Path

import wavesmith
from wavesmith.audio.synthetic import write_voices
from wavesmith.cli import commands
from wavesmith.tasks.speaker import demo

PACKAGE = Path(wavesmith.__file__).parent
LAYERS = [
    {"__main__", "__init__", "cli"},
    {"api"},
    {"tasks"},
    {"export", "tracking", "tuning"},
    {"reports"},
    {"engine", "inference"},
    {"data"},
    {"nn", "metrics"},
    {"audio", "nanopore"},
    {"settings", "plugins"},
    {"files", "console"},
    {"errors"},
]


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}".split(".") for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)


def test_imports_point_down_and_no_task_imports_another():
    depth = {name: index for index, layer in enumerate(LAYERS) for name in layer}
    tasks = {path.parent.name for path in PACKAGE.glob("tasks/*/task.py")}
    for path in PACKAGE.rglob("*.py"):
        own = path.relative_to(PACKAGE).with_suffix("").parts
        for package, *parts in imports(path):
            if package == "wavesmith":
                assert parts[0] == own[0] or depth[parts[0]] > depth[own[0]] or own[0] == "__main__", (path, parts)
                assert not (parts[0] == own[0] == "tasks" and parts[1] in tasks - {own[1]}), (path, parts)


def test_help_imports_nothing_heavy():
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "wavesmith", "--help"], capture_output=True, text=True
    )
    assert result.returncode == 0 and "evaluate" in result.stdout
    assert not any(f" {name}\n" in result.stderr for name in ("numpy", "torch", "pydantic", "rich", "av"))


def test_the_demo_says_synthetic_and_what_to_run_next(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(commands, "_DEMO_MINUTES", 0.02)
    monkeypatch.setattr(demo, "write_voices", lambda folder, speakers: write_voices(folder, speakers[:6], clips=1))
    code, output, _ = cli("demo", "--out", tmp_path)
    assert code == 0 and "synthetic" in output and "EER" in output and "wavesmith train speaker YOUR_FOLDER" in output
