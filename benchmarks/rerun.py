"""Run the benchmarks of suite.toml, all or those named. RESULTS/NAME.json gets each one's figures and processor.

The same command goes on after an interruption or a failure: a benchmark that has its file is not run again.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import time
import tomllib
from datetime import UTC, datetime
from pathlib import Path

from common import machine

from wavesmith.files import write_json

HERE = Path(__file__).resolve().parent
KEPT = "kept-by-rerun"
PRELUDE = """
set -eu
python() { "$PYTHON" "$@"; }
wavesmith() { python -m wavesmith "$@"; }
package() { python -c "import importlib.util as u; print(*u.find_spec('$1').submodule_search_locations)"; }
"""


def needs(name: str, suite: dict) -> set[str]:
    return set(re.findall(r'\$KEPT"?/([\w-]+)', suite[name]["run"])) - {name}


def with_needs(names: list[str], suite: dict) -> list[str]:
    chosen = set(names)
    for name in reversed(suite):
        if name in chosen:
            chosen |= needs(name, suite)
    return [name for name in suite if name in chosen]


def run(name: str, script: str, data: Path, results: Path) -> bool:
    """Returns whether it succeeded."""
    shutil.rmtree(results / KEPT / name, ignore_errors=True)  # a half-trained run would resume, and spoil the timing
    variables = os.environ | {"PYTHON": sys.executable, "DATA": str(data), "KEPT": str(results / KEPT)}
    commit = subprocess.check_output(["git", "describe", "--always", "--dirty"], cwd=HERE, text=True).strip()
    date = datetime.now(UTC).isoformat(timespec="seconds")
    record = {"name": name, "run": script, **machine(), "commit": commit, "date": date, "load": os.getloadavg()[0]}
    started = time.perf_counter()
    figures = []
    command = ["bash", "-c", PRELUDE + script]
    with subprocess.Popen(command, cwd=HERE, env=variables, stdout=subprocess.PIPE, text=True) as process:
        for line in process.stdout:
            print(line, end="", flush=True)
            if line.startswith('{"'):
                figures.append(json.loads(line))
    if not process.returncode:
        write_json(results / f"{name}.json", record | {"seconds": time.perf_counter() - started, "figures": figures})
    return not process.returncode


def rerun(names: list[str], suite: dict, data: Path, results: Path) -> list[str]:
    """Returns those that failed, and those that needed them."""
    waiting = [name for name in with_needs(names, suite) if not (results / f"{name}.json").exists()]
    (results / KEPT).mkdir(parents=True, exist_ok=True)
    failed = []
    for number, name in enumerate(waiting):
        minutes = sum(suite[later]["minutes"] for later in waiting[number:])
        print(f"{name}: {number + 1} of {len(waiting)}, with about {minutes:g} minutes to go", file=sys.stderr)
        if needs(name, suite) & set(failed) or not run(name, suite[name]["run"], data, results):
            failed.append(name)
    return failed


if __name__ == "__main__":
    benchmarks = tomllib.loads((HERE / "suite.toml").read_text())
    listed = ", ".join(f"{name} ({entry['minutes']:g})" for name, entry in benchmarks.items())
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"Names, with rough minutes: {listed}")
    parser.add_argument("data", metavar="DATA", type=Path, help="holds the data sets of docs/benchmarks.md, by name")
    parser.add_argument("results", metavar="RESULTS", type=Path, help="a folder")
    parser.add_argument("names", metavar="NAME", nargs="*", help="default: all")
    options = parser.parse_args()
    if unknown := set(options.names) - benchmarks.keys():
        parser.error(f"no such benchmark: {', '.join(sorted(unknown))}. --help lists them.")
    if not options.data.is_dir():
        parser.error(f"{options.data}: no such folder.")
    if missed := rerun(
        options.names or list(benchmarks), benchmarks, options.data.resolve(), options.results.resolve()
    ):
        raise SystemExit(f"Failed, or needed one that did: {', '.join(missed)}")
