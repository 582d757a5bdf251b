"""Folders and manifests as a command's INPUT."""

import io
import json
import os
import shutil

import numpy as np
import pytest

import wavesmith
from support import ROOT, SMALL_CLASSIFIER, run_command, sweeps
from wavesmith import spool
from wavesmith.audio.decode import read_audio
from wavesmith.audio.synthetic import write_wav

STORED = ROOT / "tests/stored/format-1/presets"
DRIFT = np.linspace(0, 10 / 32768, 5 * 16_000)
"""Too much for silence over the whole file, and too little in any one window."""


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("WAVESMITH_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_a_near_silent_or_broken_file_ends_nothing(words, tmp_path):
    folder = shutil.copytree(words, tmp_path / "words")
    write_wav(folder / "word0/synthetic001/drift.wav", DRIFT)
    (folder / "word1/synthetic002/broken.wav").write_text("no audio")
    results = wavesmith.load(STORED / "classifier-fast").classify_all(folder)
    assert isinstance(results, dict) and len(results) == 64
    assert sorted(problem.kind for problem in results.problems) == ["broken", "silent"]
    metrics = wavesmith.train(
        "classifier", words, valid=folder, out=tmp_path / "run", steps=1, settings=SMALL_CLASSIFIER
    )
    assert metrics["recordings"] == wavesmith.evaluate(tmp_path / "run", folder)["recordings"] == 65


@pytest.mark.parametrize("bytes_in_memory", [1, 10**6])
def test_segments_in_any_order_equal_their_samples(bytes_in_memory, voices, tmp_path, monkeypatch):
    monkeypatch.setattr(spool, "_MOST_BYTES_IN_MEMORY", bytes_in_memory)
    first, second = sorted(voices.rglob("*.wav"))[:2]
    rows = [(first, 0.5, 1.0), (second, 0.0, 0.6), (first, 0.1, 0.7), (first, 9.0, 9.5)]
    (tmp_path / "list.csv").write_text(
        "id,path,start,end\n" + "".join(f"{n},{p},{a},{b}\n" for n, (p, a, b) in enumerate(rows))
    )
    model = wavesmith.load(STORED / "speaker-fast")
    results = model.embed_all(tmp_path / "list.csv")
    assert list(results) == ["0", "1", "2"] and "past the end" in results.problems[0].cause
    for found, (path, start, end) in zip(results.values(), rows, strict=False):
        np.testing.assert_allclose(
            found, model.embed(read_audio(path)[round(start * 16_000) : round(end * 16_000)]), atol=1e-4
        )


def test_inference_leaves_no_decoded_copy(cache, voices, cli, tmp_path):
    assert cli("embed", STORED / "speaker-fast", voices, "--out", tmp_path / "out.npz")[0] == 0
    assert wavesmith.load(STORED / "speaker-fast").evaluate(voices)["recordings"] == 64
    assert not [path for path in cache.rglob("*") if path.is_file()]


def test_a_cache_that_cannot_be_written_is_no_fault_of_a_recording(cache, voices, cli, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    code, _, error = cli("evaluate", STORED / "speaker-fast", voices)
    assert code == 2 and "No space left" in error and "broken" not in error


def test_the_cache_is_shown_and_pruned(cache, voices, cli):
    wavesmith.inspect(voices)
    arrays = wavesmith.from_arrays([sweeps()])
    (cache / "audio-3/mine").mkdir(parents=True)
    entries = json.loads(cli("cache", "--json")[1])["entries"]
    assert [entry["source"] for entry in entries] == ["from_arrays", str(voices)] and entries[1]["bytes"] > 2e6
    assert json.loads(cli("cache", "--prune", "--older-than=1", "--json")[1])["freed_bytes"] == 0
    assert "Freed 3 MB" in cli("cache", "--prune")[1] and arrays.exists() and (cache / "audio-3/mine").exists()
    assert cli("cache", "--prune", "--arrays")[0] == 0 and not arrays.exists()


def test_a_list_of_paths_is_an_input_and_bytes_are_not(voices):
    model = wavesmith.load(STORED / "speaker-fast")
    clips = sorted(voices.rglob("*.wav"))[:2]
    assert list(model.embed_all(clips)) == list(map(str, clips))
    with pytest.raises(wavesmith.WavesmithError, match=r"found bytes\. from_arrays"):
        model.embed_all(b"RIFF")


def test_a_verdict_keeps_the_speech_and_takes_bytes(voices):
    first, second = sorted(voices.rglob("*.wav"))[:2]
    model = wavesmith.load(STORED / "speaker-fast")
    verdict = model.verify(first.read_bytes(), io.BytesIO(second.read_bytes()))
    assert verdict == model.verify(first, second)
    assert all(0 <= segment.start < segment.end < 2 for segments in verdict.speech for segment in segments) and all(
        verdict.speech
    )


def test_a_path_that_looks_like_a_formula_can_stay_as_it_is(voices, cli, tmp_path):
    (tmp_path / "clips").mkdir()
    shutil.copy(next(voices.rglob("*.wav")), tmp_path / "clips/-0RWZT-miFs.wav")
    command = ["classify", STORED / "classifier-fast", tmp_path / "clips", "--out", tmp_path / "out.csv"]
    assert "--verbatim" in cli(*command)[2] and "\n'-0RWZT" in (tmp_path / "out.csv").read_text()
    assert cli(*command, "--verbatim")[0] == 0 and "\n-0RWZT" in (tmp_path / "out.csv").read_text()


def test_a_rank_in_the_environment_silences_nothing(voices, tmp_path, monkeypatch):
    monkeypatch.setenv("RANK", "1")
    (tmp_path / "bad.csv").write_text("no header")
    result = run_command(
        "classify", STORED / "int8", next(voices.rglob("*.wav")), tmp_path / "bad.csv", "--out", tmp_path / "o"
    )
    assert result.returncode == 0 and "bad.csv" in result.stderr
