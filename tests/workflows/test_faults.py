"""Faults of the machine and of the input. Each is named, and nothing is lost."""

import json
import os
import pickle
import resource
import shutil
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import wavesmith
from support import COMMAND, ROOT, SMALL_CLASSIFIER, asked_settings, set_flags
from wavesmith.audio.decode import read_audio
from wavesmith.audio.synthetic import wav_bytes
from wavesmith.data import cache
from wavesmith.data.corpus import load_corpus
from wavesmith.data.sources import list_recordings
from wavesmith.errors import WavesmithError
from wavesmith.importers.source import read_checkpoint
from wavesmith.models.store import read_model
from wavesmith.tasks.basecaller.chunks.folder import open_chunks
from wavesmith.tasks.basecaller.simulation.level_table import read_level_table
from wavesmith.tasks.classifier.objective import ClassifierObjective
from wavesmith.tasks.speaker.trials import read_trials


@pytest.fixture
def data(words, tmp_path):
    return shutil.copytree(words, tmp_path / "data")


@pytest.fixture
def train(cli, data, tmp_path):
    flags = set_flags(SMALL_CLASSIFIER | {"schedule.kind": "constant"})
    return lambda *more, out="run": cli("train", "classifier", data, "--out", tmp_path / out, *flags, *more)


@pytest.mark.slow
def test_kills_change_no_weight_in_any_task():
    script = ROOT / "scripts/kill_at_random.py"
    result = subprocess.run([sys.executable, script, "--kills=5"], capture_output=True, text=True)
    assert result.returncode == 0 and result.stdout.count("identical after") == 5, result.stderr


def test_a_full_disk_keeps_the_last_checkpoint(train, tmp_path):
    train = partial(train, "--set=refusal.enabled=true")
    assert train("--steps=3")[0] == train("--steps=6", out="straight")[0] == 0
    model = (tmp_path / "run/model/model.safetensors").read_bytes()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(model) + 1000, limits[1]))
    try:
        code, _, error = train("--steps=6")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert code == 2 and "step-000000006.pt: cannot be written" in error and not list(tmp_path.rglob("*.partial"))
    assert (tmp_path / "run/model/model.safetensors").read_bytes() == model
    assert "Resuming from step 3" in train("--steps=6")[2]
    ends = (torch.load(tmp_path / run / "checkpoints/step-000000006.pt")["objective"] for run in ("run", "straight"))
    torch.testing.assert_close(*ends, atol=0, rtol=0)


@pytest.mark.parametrize("deaths", [1, 99])
def test_a_dead_decoding_worker_is_replaced(data, tmp_path, monkeypatch, capsys, deaths):
    def mortal(folder, keep, rate, paths):
        from wavesmith.data.cache import _write_shard

        if any("word2/synthetic005" in path for path in paths) and len(list(tmp_path.glob("death*"))) < deaths:
            (tmp_path / f"death{os.getpid()}").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return _write_shard(folder, keep, rate, paths)

    monkeypatch.setattr("wavesmith.data.workers._WORTH_A_POOL_BYTES", 0)
    monkeypatch.setattr(cache, "_write_shard", mortal)
    if deaths > 1:
        with pytest.raises(WavesmithError, match=r"keep dying, at .*\.wav"):
            load_corpus(data)
    else:
        corpus = load_corpus(data)
        assert all((corpus.samples(i) == read_audio(Path(r.path))).all() for i, r in enumerate(corpus.recordings))
        assert len(corpus) == 64 and "worker died" in capsys.readouterr().err


def test_files_that_changed_or_vanished_are_named(train, data, words):
    assert train("--steps=2")[0] == 0
    (data / "word0/synthetic001/clip.wav").unlink()
    shutil.copy(data / "word1/synthetic003/clip.wav", data / "word1/synthetic002/clip.wav")
    code, _, error = train("--steps=4")
    assert code == 2 and "changed: word1/synthetic002/clip.wav" in error and "unusable: word0/synthetic001" in error
    shutil.copytree(words, data, dirs_exist_ok=True)
    assert "Resuming from step 2" in train("--steps=4")[2]


def test_a_read_only_data_folder_is_never_written(train, data):
    paths = [data, *data.rglob("*")]
    for path in paths:
        path.chmod(0o555)
    before = [path.stat().st_mtime_ns for path in paths]
    assert train("--steps=1")[0] == 0 and [path.stat().st_mtime_ns for path in paths] == before
    for path in paths:
        path.chmod(0o755)


@pytest.mark.parametrize(
    "exhaust", [lambda: torch.empty(2**50), lambda: (_ for _ in ()).throw(torch.OutOfMemoryError())]
)
def test_running_out_of_memory_names_the_setting(train, monkeypatch, exhaust):
    with monkeypatch.context() as patch:
        patch.setattr(ClassifierObjective, "forward", lambda *_, **__: exhaust())
        code, _, error = train("--steps=2")
    assert code == 2 and "batch.size" in error
    assert train("--steps=2", "--set=batch.size=4")[0] == 0


def test_a_network_past_the_limit_is_refused(cli, train, speaker_run, voices, tmp_path, monkeypatch):
    monkeypatch.setattr("wavesmith.nn.devices.MAX_PARAMETERS", 5_000_000)
    assert "limit of 5,000,000 parameters" in train("--steps=1", "--set=encoder.channels=4096")[2]
    card = shutil.copytree(speaker_run / "model", tmp_path / "model") / "model.json"
    card.write_text(card.read_text().replace('"channels": 32', '"channels": 4096'))
    code, _, error = cli("evaluate", card.parent, voices)
    assert code == 2 and "limit of" in error and str(card.parent) in error


@pytest.mark.parametrize("key", ["settings", "preprocessing", "thresholds", "task"])
@pytest.mark.parametrize("run", ["speaker_run", "basecaller_run", "pretrain_run"])
def test_a_model_description_with_a_part_emptied_is_refused(request, tmp_path, run, key):
    card = shutil.copytree(request.getfixturevalue(run) / "model", tmp_path / "model") / "model.json"
    content = json.loads(card.read_text())
    card.write_text(json.dumps(content | {key: {"odd": 1.0} if key != "task" else "classifier"}))
    if (run, key) == ("pretrain_run", "thresholds"):
        assert wavesmith.load(card.parent).features(np.random.default_rng(0).normal(size=4000)).shape == (10, 32)
    else:
        with pytest.raises(WavesmithError, match=str(card.parent)):
            wavesmith.load(card.parent)


def test_settings_as_people_save_them(tmp_path):
    text = "\ufeff# mine\r\n\r\n[optimiser]\r\nrate = 0.5\r\n[augment]\r\nnoise_folder = 'C:\\bruit é\\x'\r\n"
    (tmp_path / "Mes réglages.TOML").write_text(text, newline="")
    asked = asked_settings("speaker", configs=(tmp_path / "Mes réglages.TOML",))
    assert (asked.optimiser.rate, asked.augment.noise_folder) == (0.5, "C:\\bruit é\\x")


def configured(task):
    return lambda path: asked_settings(task, configs=(path,))


def readers(voices, speaker_run, chunks):
    """By file name: a valid content, and the reader."""
    corpus = load_corpus(voices)
    a, b, *_, c = (recording.id for recording in corpus.recordings)
    return {
        "a.csv": ('path;label;start;end\n"a b.wav";007;0,5;2\nc.wav;NA;;\n', list_recordings),
        "a.jsonl": ('{"path": "a.wav", "offset": 1, "duration": 2}\n{"path": "b.wav"}\n', list_recordings),
        "a.json": ('{"root_path": "x", "samples": [{"wav_path": "a.wav", "label": 1}]}', list_recordings),
        "a.cfg": ('{"train": {"data": [{"filename": "a.wav", "spk": 1}]}}', list_recordings),
        "a.scp": ("a.wav\nb.wav\n", list_recordings),
        "wav.scp": ("a x/a.wav\nb sox b.wav |\n", list_recordings),
        "trials.txt": (f"1 {a} {b}\n0 {a} {c}\n", lambda path: read_trials(path, corpus)),
        "levels.tsv": ("kmer\tlevel\nA\t1\nC\t2\nG\t3\nT\t4\n", read_level_table),
        "a.wav": (wav_bytes(np.sin(np.arange(30))), read_audio),
        "a.toml": ("[optimiser]\nrate = 0.1\n[encoder]\nkind = 'ecapa'\n[budget]\nsteps = 5\n", configured("speaker")),
        "a.yaml": ("batch_size: 8\nmax_lr: 1e-3\nmodel:\n  channels: [8, 8, 8, 8, 24]\n", configured("speaker")),
        "config.toml": (
            "[model]\npackage = 'c'\n[encoder]\nstride = 5\n[global_norm]\nstate_len = 3\n",
            configured("basecaller"),
        ),
        "workers.cfg": (
            '{"regr": [{"name": "mfcc", "num_outputs": 39, "transform": {"win": 400}}]}',
            configured("pretrain"),
        ),
        "noisy.cfg": ('{"noises_dir": ["a"], "clip_factors": [0.1], "chop_p": 0.2}', configured("pretrain")),
        "a.pdparams": (pickle.dumps({"w": np.ones(2, "f4")}, 2), read_checkpoint),
        "model/model.json": ((speaker_run / "model/model.json").read_bytes(), lambda path: read_model(path.parent)),
        "chunks/reference_lengths.npy": (
            (chunks / "reference_lengths.npy").read_bytes(),
            lambda path: open_chunks(path.parent).load(),
        ),
    }


@pytest.fixture(scope="module")
def damage_site(voices, speaker_run, chunks, tmp_path_factory):
    folder = tmp_path_factory.mktemp("damage")
    shutil.copytree(speaker_run / "model", folder / "model")
    shutil.copytree(chunks, folder / "chunks")
    return folder, readers(voices, speaker_run, chunks)


@settings(max_examples=150, suppress_health_check=[HealthCheck.too_slow])
@given(
    st.floats(0, 1),
    st.integers(0, 12) | st.just(10**6),
    st.binary(max_size=3) | st.text("0129-.,;:\"'[]{}=\n\t /ae", max_size=4).map(str.encode),
)
def test_every_reader_takes_a_damaged_file_or_names_it(damage_site, place, removed, inserted):
    folder, cases = damage_site
    for name, (content, read) in cases.items():
        content = content.encode() if isinstance(content, str) else content
        start = int(place * min(len(content), 200))
        path = folder / name
        path.write_bytes(content[:start] + inserted + content[start + removed :])
        try:
            read(path)
        except WavesmithError as error:
            assert str(folder) in str(error), name


def descendants(process):
    children = Path(f"/proc/{process}/task").glob("*/children")
    return [int(child) for listing in children for child in listing.read_text().split()]


def is_running(process):
    status = Path(f"/proc/{process}/stat")
    return status.exists() and status.read_text().rpartition(")")[2].split()[0] != "Z"


STUCK_WORKERS = """
import time
from wavesmith.data.workers import decoding_pool
with decoding_pool(2) as (pool, workers):
    list(pool.map(abs, range(8)))
    jobs = [pool.submit(time.sleep, 600) for _ in range(workers)]
    print(flush=True)
    time.sleep(600)
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("kind", ["decoding", "training"])
def test_a_killed_command_leaves_no_process(kind, words, tmp_path):
    training = [*COMMAND, "train", "classifier", words, "--out", tmp_path, "--processes=2", "--device=cpu"]
    command = [sys.executable, "-c", STUCK_WORKERS] if kind == "decoding" else training
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        if kind == "decoding":
            process.stdout.readline()
        while not (children := descendants(process.pid)):
            time.sleep(0.05)
        process.kill()
    deadline = time.monotonic() + 60
    while any(map(is_running, children)) and time.monotonic() < deadline:
        time.sleep(0.1)
    assert not any(map(is_running, children))
