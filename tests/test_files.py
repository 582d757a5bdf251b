"""Atomic writes, and the locks that tell a live writer or user from a dead one."""

import errno
import json
import os
import subprocess
import sys

import pytest

import wavesmith
from wavesmith.files import atomic_write, remove_abandoned_partials, write_bytes

WRITER = """
import pathlib, sys
from wavesmith.files import atomic_write
with atomic_write(pathlib.Path(sys.argv[1])):
    print(flush=True)
    input()
"""
READER = """
import sys
from wavesmith.data.corpus import load_corpus
corpus = load_corpus(sys.argv[1])
print(flush=True)
input()
"""


def started(program, path):
    process = subprocess.Popen([sys.executable, "-c", program, path], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert process.stdout.readline()
    return process


def test_two_writers_of_one_path_do_not_mix(tmp_path):
    path = tmp_path / ("x" * 250)
    with atomic_write(path) as first:
        first.write(b"first")
        remove_abandoned_partials(tmp_path.iterdir())
        write_bytes(path, b"the second")
        assert path.read_bytes() == b"the second"
    assert path.read_bytes() == b"first" and list(tmp_path.iterdir()) == [path]
    (tmp_path / "plain").touch()
    assert path.stat().st_mode == (tmp_path / "plain").stat().st_mode


def test_a_partial_file_is_removed_only_once_its_writer_is_dead(tmp_path):
    (tmp_path / ".notes.partial").touch()
    with started(WRITER, tmp_path / "out") as writer:
        remove_abandoned_partials(tmp_path.iterdir())
        assert len(list(tmp_path.glob(".out.*.partial"))) == 1
        writer.kill()
    remove_abandoned_partials(tmp_path.iterdir())
    assert [path.name for path in tmp_path.iterdir()] == [".notes.partial"]


@pytest.mark.parametrize("is_packed", [False, True])
def test_pruning_spares_what_any_live_process_uses(cli, tmp_path, monkeypatch, words, is_packed):
    def left_by_pruning():
        return [entry["in_use"] for entry in json.loads(cli("cache", "--prune", "--arrays", "--json")[1])["entries"]]

    monkeypatch.setenv("WAVESMITH_CACHE", str(tmp_path))
    data = wavesmith.from_arrays([[0.5, -0.5, 0.2] * 8000]) if is_packed else words
    with started(READER, data) as reader:
        wavesmith.inspect(data)
        assert left_by_pruning() == [True]
        reader.kill()
    assert left_by_pruning() == []


def test_a_full_disk_is_an_error_wherever_it_is_met(cli, monkeypatch):
    def fill():
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(wavesmith.api, "released_models", fill)
    code, _, error = cli("models")
    assert code == 2 and "No space left" in error
