"""A Dask cluster on the loopback."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack

import pytest

import wavesmith
from support import ROOT
from wavesmith.inference import inputs
from wavesmith.inference.store import Store
from wavesmith.tasks.basecaller.simulation.from_table import generate_levels, write_reads

distributed = pytest.importorskip("distributed")
pytestmark = pytest.mark.slow
MODEL = ROOT / "tests/stored/format-2/work/exported-speaker"
DASK = [sys.executable, "-m", "dask"]
QUIET = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]


@pytest.fixture
def cluster(tmp_path):
    """Its address, its scheduler, and its two workers."""
    file = tmp_path / "scheduler.json"
    with ExitStack() as stack:

        def start(*arguments):
            command = [*DASK, *arguments, *QUIET, f"--scheduler-file={file}"]
            process = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL, cwd=tmp_path))
            stack.callback(process.kill)
            return process

        scheduler = start("scheduler", "--port=0")
        workers = [start("worker", "--nthreads=1", "--no-nanny", f"--local-directory={tmp_path}") for _ in range(2)]
        with distributed.Client(scheduler_file=os.fspath(file), timeout=120, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
        yield json.loads(file.read_text())["address"], scheduler, workers


def after_the_first_job(monkeypatch, act):
    save = Store.save

    def save_and_act(store, outcomes):
        save(store, outcomes)
        act()
        time.sleep(0.05)

    monkeypatch.setattr(Store, "save", save_and_act)


def test_a_lost_worker_or_scheduler_loses_nothing(cluster, voices, tmp_path, monkeypatch):
    address, scheduler, workers = cluster
    monkeypatch.setattr(inputs, "_MOST_ITEMS_A_JOB", 4)
    wavesmith.embed(MODEL, voices, out=tmp_path / "here.npz")
    with monkeypatch.context() as patch:
        after_the_first_job(patch, workers[0].kill)
        summary = wavesmith.embed(MODEL, voices, out=tmp_path / "there.npz", cluster=address)
    assert summary["new"] == 64 and not summary["problems"]
    assert (tmp_path / "there.npz").read_bytes() == (tmp_path / "here.npz").read_bytes()

    with monkeypatch.context() as patch, pytest.raises(wavesmith.WavesmithError, match="scheduler was lost"):
        after_the_first_job(patch, scheduler.kill)
        wavesmith.embed(MODEL, voices, out=tmp_path / "again.npz", cluster=address)
    assert wavesmith.embed(MODEL, voices, out=tmp_path / "again.npz")["new"] < 64
    assert (tmp_path / "again.npz").read_bytes() == (tmp_path / "here.npz").read_bytes()


def test_basecall_writes_the_same_calls_there(cluster, tmp_path):
    model = ROOT / "tests/stored/format-1/presets/basecaller-fast"
    write_reads(tmp_path / "a.slow5", tmp_path / "genome.fasta", generate_levels(), count=3, bases=150)
    for name, address in (("here", None), ("there", cluster[0])):
        options = {"out": tmp_path / f"{name}.fastq", "reference": tmp_path / "genome.fasta", "cluster": address}
        assert wavesmith.basecall(model, tmp_path / "a.slow5", **options)["written"] == 3
    assert (tmp_path / "there.fastq").read_bytes() == (tmp_path / "here.fastq").read_bytes()


def test_an_address_with_no_scheduler_is_named(voices, tmp_path, cli, monkeypatch):
    from wavesmith.inference import cluster

    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 0.3)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        code, _, error = cli("embed", MODEL, voices, "--out", tmp_path / "out.npz", "--cluster", address)
    assert code == 2 and address in error and not list(tmp_path.iterdir())
    assert "not both" in cli("embed", MODEL, voices, "--out", tmp_path / "o.npz", "--cluster=a", "--workers=1")[2]
