import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

import wavesmith
from wavesmith.audio.synthetic import write_voices
from wavesmith.cli.main import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")

SHARED = Path(__file__).parents[2] / "shared/data"
COMMAND = [sys.executable, "-m", "wavesmith"]
TINY = {
    "encoder.channels": 32,
    "encoder.pooled": 64,
    "loss.projection": 32,
    "backend.dimensions": 32,
    "batch.size": 24,
    "batch.crop_seconds": 0.5,
    "backend.crops": 200,
    "backend.crop_seconds": 1.0,
}


def set_flags(values):
    return [part for key, value in values.items() for part in ("--set", f"{key}={value}")]


def run_command(*arguments):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=300)


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    os.environ["WAVESMITH_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs the real recordings in ../shared/data")
    return SHARED


@pytest.fixture(scope="session")
def voices(tmp_path_factory):
    folder = tmp_path_factory.mktemp("voices")
    write_voices(folder, range(16), clips=2, seconds=1.5)
    return folder


@pytest.fixture(scope="session")
def new_voices(tmp_path_factory):
    folder = tmp_path_factory.mktemp("new_voices")
    write_voices(folder, range(100, 110), clips=2, seconds=2.0)
    return folder


@pytest.fixture(scope="session")
def speaker_run(voices, tmp_path_factory):
    run = tmp_path_factory.mktemp("speaker") / "run"
    wavesmith.train("speaker", voices, out=run, steps=120, settings=TINY, device="cpu")
    return run


@pytest.fixture
def cli(capsys):
    """Runs a command in this process, and returns its exit code, standard output and standard error."""

    def run(*arguments):
        capsys.readouterr()
        code = main([str(argument) for argument in arguments])
        return code, *capsys.readouterr()

    return run
