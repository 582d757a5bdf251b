"""TrainingSetup corpora, streaming, and arrays as data."""

import json
import shutil
from collections import namedtuple

import numpy as np
import pytest

import wavesmith
from support import SMALL_CLASSIFIER
from wavesmith.audio.decode import AudioFile, read_audio
from wavesmith.audio.synthetic import write_wav
from wavesmith.data import cache
from wavesmith.data.cache_size import bytes_needed
from wavesmith.data.corpus import load_corpus
from wavesmith.data.streaming import StreamedAudio


def weights(data, out, **options):
    wavesmith.train("classifier", data, out=out, steps=4, settings=SMALL_CLASSIFIER, device="cpu", **options)
    return (out / "model/model.safetensors").read_bytes()


def test_a_folder_its_shards_and_its_stream_train_the_same_model(cli, words, tmp_path, monkeypatch):
    source = shutil.copytree(words, tmp_path / "source")
    expected = weights(words, tmp_path / "cached")
    monkeypatch.setenv("WAVESMITH_CACHE", str(tmp_path / "cache"))
    assert weights(source, tmp_path / "streamed", stream=True) == expected
    assert not any(path.stat().st_size for path in tmp_path.glob("cache/**/*.samples"))
    (source / "word0/broken.wav").write_bytes(b"RIFF")
    code, output, _ = cli("prepare", source, "--out", tmp_path / "shards", "--json")
    shutil.rmtree(source)
    moved = (tmp_path / "shards").rename(tmp_path / "moved")
    assert code == 0 and wavesmith.inspect(moved) == json.loads(output) and len(json.loads(output)["problems"]) == 1
    before = sorted(moved.rglob("*"))
    assert weights(moved, tmp_path / "prepared") == expected and sorted(moved.rglob("*")) == before


def test_prepare_resumes_and_its_damage_is_named(cli, words, tmp_path, monkeypatch):
    source = shutil.copytree(words, tmp_path / "source")
    out = tmp_path / "out"
    decoded = []
    (source / "word3").rename(tmp_path / "later")
    wavesmith.prepare(source, out=out)
    (out / "wavesmith-corpus.json").unlink()  # as if it had been killed with three words done
    (tmp_path / "later").rename(source / "word3")
    monkeypatch.setattr(
        cache, "_append", lambda path, *rest, real=cache._append: decoded.append(path) or real(path, *rest)
    )
    assert wavesmith.prepare(source, out=out)["recordings"] == 64 and len(decoded) == 16
    assert "another corpus" in cli("prepare", words, "--out", out)[2]
    shard = next(out.glob("shards/*.samples"))
    shard.write_bytes(shard.read_bytes()[:-2])
    code, _, error = cli("inspect", out)
    assert code == 2 and shard.name in error


def test_streamed_segments_are_sought_and_a_changed_file_is_named(tmp_path, monkeypatch):
    write_wav(tmp_path / "long.wav", np.random.default_rng(0).normal(0, 0.1, 400_000))
    manifest = tmp_path / "list.csv"
    manifest.write_text("path,start,end\nlong.wav,7,21")
    cached = load_corpus(manifest)
    load_corpus(manifest, cache=StreamedAudio)
    monkeypatch.delattr(AudioFile, "__iter__")  # nothing is read from its start again
    streamed = load_corpus(manifest, cache=StreamedAudio)
    for start, count in ((0, 5), (19_000, 150_000), (223_990, 99)):
        out = np.empty(count, np.float16)
        assert out[: streamed.read_into(out, 0, start)].tolist() == cached.samples(0)[start : start + count].tolist()
    (tmp_path / "long.wav").unlink()
    with pytest.raises(wavesmith.WavesmithError, match=r"long\.wav: changed or vanished"):
        streamed.read_into(out, 0, 0)


def test_the_disk_that_a_cache_needs_is_known_beforehand(cli, voices, tmp_path, monkeypatch):
    sizes = {str(path): path.stat().st_size for path in voices.rglob("*.wav")}
    assert bytes_needed(sizes) == pytest.approx(2 * load_corpus(voices).lengths.sum(), rel=0.01)
    monkeypatch.setattr("wavesmith.data.workers._WORTH_A_POOL_BYTES", 0)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(1e6))
    code, _, error = cli("prepare", voices, "--out", tmp_path)
    assert code == 2 and "about 3 MB of the 1 MB free" in error and not list(tmp_path.rglob("*.samples"))


def test_arrays_serve_as_data(words, tmp_path):
    paths = sorted(words.rglob("*.wav"))
    clips = [read_audio(p) for p in paths]
    labels = [p.parts[-3] for p in paths]
    speakers = [p.parts[-2] for p in paths]
    data = wavesmith.from_arrays(clips, labels=labels, speakers=speakers)
    assert weights(data, tmp_path / "arrays") == weights(words, tmp_path / "files")
    assert wavesmith.load(tmp_path / "files", task="classifier").evaluate(data)["recordings"] == 64
    with pytest.raises(wavesmith.WavesmithError, match="Clip 1: is silent"):
        wavesmith.from_arrays([clips[0], np.zeros(8000)])
