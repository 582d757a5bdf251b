"""The layout, and the commands that a newcomer meets first."""

import ast
import graphlib
import pkgutil
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import wavesmith
from support import ROOT, run_command
from wavesmith.audio import synthetic
from wavesmith.workflows import demo

PACKAGE = Path(wavesmith.__file__).parent
LAYERS = [
    {"__main__"},
    {"cli"},
    {"__init__"},
    {"api"},
    {"workflows"},
    {"importers", "serving"},
    {"operations"},
    {"apps"},
    {"tasks"},
    {"export", "tracking", "tuning"},
    {"reports"},
    {"engine", "inference"},
    {"models", "augment"},
    {"data"},
    {"nn", "metrics"},
    {"audio"},
    {"output_folders"},
    {"toml_writer", "outputs", "host", "released"},
    {"settings", "plugins", "migrations", "options", "ledger"},
    {"files", "console", "text", "digests", "windows", "walk", "spool"},
    {"errors"},
    {"notices", "timed"},
]


def lazy_names(path):
    return re.findall(r'"(wavesmith(?:\.\w+)+:[\w.]+)"', path.read_text())


def imports(path):
    """Those inside functions, those that only a type checker follows, and lazy names too."""
    yield from (re.split("[.:]", name) for name in lazy_names(path))
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}".split(".") for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)


def modules():
    return {path.relative_to(PACKAGE).with_suffix("").parts: path for path in PACKAGE.rglob("*.py")}


def test_imports_point_down_and_no_task_imports_another():
    depth = {name: index for index, layer in enumerate(LAYERS) for name in layer}
    tasks = {path.parent.name for path in PACKAGE.glob("tasks/*/__init__.py")} - {"common"}
    for module, path in modules().items():
        assert "import_module(f" not in path.read_text(), path
        for package, *parts in imports(path):
            if package == "wavesmith":
                assert parts[0] == module[0] or depth[parts[0]] > depth[module[0]], (path, parts)
                is_other_task = parts[0] == module[0] == "tasks" and parts[1] in tasks - {module[1]}
                assert not is_other_task or module == ("tasks", "registry"), (path, parts)


def test_no_modules_import_each_other():
    known = modules()
    graph = {}
    for module, path in known.items():
        ours = [tuple(parts) for package, *parts in imports(path) if package == "wavesmith"]
        graph[module] = {name for parts in ours for name in (parts, parts[:-1], parts[:-2]) if name in known}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(known)


def test_every_lazy_name_resolves():
    names = [name for path in modules().values() for name in lazy_names(path)]
    assert names and all(pkgutil.resolve_name(name) is not None for name in names)


def test_source_has_one_assignment_a_line_and_no_expression_as_a_statement():
    for path in modules().values():
        for node in ast.walk(ast.parse(path.read_text())):
            where = f"{path}:{getattr(node, 'lineno', 0)}"
            if isinstance(node, ast.Assign):
                assert not (isinstance(node.targets[0], ast.Tuple) and isinstance(node.value, ast.Tuple)), where
            assert not (isinstance(node, ast.Expr) and isinstance(node.value, ast.IfExp)), where


def test_help_imports_nothing_heavy():
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "wavesmith", "--help"], capture_output=True, text=True
    )
    assert result.returncode == 0 and "evaluate" in result.stdout
    assert not any(f" {name}\n" in result.stderr for name in ("numpy", "torch", "pydantic", "rich", "av"))


def test_the_version_is_the_projects():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert run_command("--version").stdout == f"wavesmith {version}\n"


def test_opening_a_model_imports_no_training_code():
    names = ("speaker-ecapa", "classifier-fast", "pretrain-pase+", "basecaller-crf")
    script = "import sys, wavesmith; list(map(wavesmith.load, sys.argv[1:])); print(*sys.modules)"
    command = [sys.executable, "-c", script, *(ROOT / "tests/stored/format-1/presets" / name for name in names)]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    training = r"wavesmith\.(engine|augment|importers|tracking|tasks\.common|tasks\.\w+\.(training|recipe|objective))"
    assert "wavesmith.nn.layers" in loaded and not [name for name in loaded if re.match(training, name)]


def test_the_requirements_for_exports_name_what_their_modules_import():
    """scripts/check_install.sh is the whole check, and takes minutes."""
    used = [f"wavesmith.tasks.{task}.model" for task in ("speaker", "classifier", "detector")]
    used += ["wavesmith.serving.app", "wavesmith.reports.robustness"]
    command = [sys.executable, "-c", f"import sys, {', '.join(used)}; print(*sys.modules)"]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    paths = [path for parts, path in modules().items() if ".".join(("wavesmith", *parts)) in loaded]
    lines = "\n".join(path.read_text() for path in paths)
    imported = set(re.findall(r"^(?:from|import) (\w+)", lines, re.MULTILINE)) - sys.stdlib_module_names
    listed = re.findall(r"^\w+", (ROOT / "requirements-exported.txt").read_text(), re.MULTILINE)
    brought_by_those = ["markupsafe", "starlette"]
    assert "numpy" in imported and imported <= {"wavesmith", *listed, *brought_by_those}


def test_the_demo_says_synthetic_and_what_to_run_next(cli, tmp_path, monkeypatch):
    def fewer_voices(folder, speakers, write=synthetic.write_voices):
        write(folder, speakers[:6], clips=1)

    monkeypatch.setattr(demo, "_MINUTES", 0.02)
    monkeypatch.setattr(synthetic, "write_voices", fewer_voices)
    code, output, _ = cli("demo", "--out", tmp_path)
    assert code == 0 and "synthetic" in output and "EER" in output and "wavesmith train speaker YOUR_FOLDER" in output
