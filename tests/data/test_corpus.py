import csv
import json
import os
import shutil
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import wavesmith
from wavesmith.audio.decode import read_audio
from wavesmith.audio.synthetic import write_wav
from wavesmith.data import cache
from wavesmith.data.corpus import load_corpus, scan_corpus
from wavesmith.data.recording import ReadOptions
from wavesmith.data.sources import list_recordings
from wavesmith.errors import WavesmithError


def hiss(seed, seconds=1.0, rate=16000):
    return 0.1 * np.random.default_rng(seed).standard_normal(int(seconds * rate))


@pytest.fixture
def folder(tmp_path):
    for seed, name in enumerate(["007/a/1.wav", "007/b/2.WAV", "NA/é 3.wav"]):
        write_wav(tmp_path / "data" / name, hiss(seed))
    return tmp_path / "data"


def rows(source):
    return [(r.id, r.speaker or r.label, r.session) for r in load_corpus(source).recordings]


EXPECTED = [("007/a/1.wav", "007", "a"), ("007/b/2.WAV", "007", "b"), ("NA/é 3.wav", "NA", "")]


def test_a_folder_gives_speakers_and_sessions_and_ignores_strays(folder):
    for stray in ("notes.txt", "007/.DS_Store", "007/a/._1.wav"):
        (folder / stray).write_text("x")
    (folder / "NA/loop").symlink_to(folder)
    assert rows(folder) == EXPECTED
    assert scan_corpus(folder).problems == []


@pytest.mark.parametrize(
    "text",
    [
        "path,speaker\n007/a/1.wav,007\n007/b/2.WAV,007\nNA/é 3.wav,NA\n",
        "\ufeffMy study;\r\n\r\n Path ;Speaker ID\r\n007\\a\\1.wav;007\r\n;\r\n007\\b\\2.WAV; 007\r\nNA\\é 3.wav;NA",
        'LABEL\tFile\tnote\n007\t007/a/1.wav\ta, b\n007\t007/b/2.WAV\n"NA"\t"NA/é 3.wav"\t\n',
    ],
)
def test_manifests_as_people_save_them(folder, text):
    (folder / "list.csv").write_bytes(text.encode())
    assert rows(folder / "list.csv") == EXPECTED


def test_json_lines_and_excel(folder):
    lines = [json.dumps({"path": path, "speaker": speaker}) for path, speaker, _ in EXPECTED]
    (folder / "list.jsonl").write_text("\n\n".join(lines))
    book = openpyxl.Workbook()
    for row in [["Recordings"], [], ["Path", "Speaker"], *[row[:2] for row in EXPECTED]]:
        book.active.append(row)
    book.save(folder / "list.xlsx")
    assert rows(folder / "list.jsonl") == rows(folder / "list.xlsx") == EXPECTED


@given(
    labels=st.lists(st.text("ab0 ,;\t\"'é=|", min_size=1).filter(lambda s: s == s.strip()), min_size=1, max_size=5),
    separator=st.sampled_from(",;\t"),
)
def test_labels_stay_text(tmp_path_factory, labels, separator):
    path = tmp_path_factory.mktemp("manifest") / "list.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=separator).writerows(
            [["label", "path"], *[[x, f"{i}.wav"] for i, x in enumerate(labels)]]
        )
    assert [
        recording.label for recording in list_recordings(path, ReadOptions(labels="as_written")).recordings
    ] == labels


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"name,who\na,b\n", "no header"),
        (b'path,text\na.wav,"So\nb.wav,it goes\n', "unclosed quote"),
        (b"path,speaker\n,x\n", "line 2: has no path"),
        (b"path,speaker\na.wav,Smith, J\n", "line 2: has more cells"),
        (b"path,start,end\na.wav,2,1\n", "not after its start"),
        (b"path,start\na.wav,soon\n", "'soon' is not a time"),
        (b"path,speaker\na.wav,x\na.wav,y\n", "more than once"),
        (b"path,speaker\n\xe9.wav,x\n", "not UTF-8"),
    ],
)
def test_a_bad_manifest_names_its_fault(tmp_path, text, message):
    (tmp_path / "list.csv").write_bytes(text)
    with pytest.raises(WavesmithError, match=rf"list\.csv.*{message}"):
        list_recordings(tmp_path / "list.csv")


def test_a_duration_ends_a_segment_and_a_subject_outranks_a_group(folder):
    (folder / "list.csv").write_text("path,group,subject,start,duration\n007/a/1.wav,control,p1,0.25,0.5\n")
    (recording,) = list_recordings(folder / "list.csv").recordings
    assert (recording.speaker, recording.start, recording.end) == ("p1", 0.25, 0.75)


def test_segments_are_in_seconds(folder):
    (folder / "list.csv").write_text("path;speaker;start;end\n007/a/1.wav;x;0,25;0,75\n007/a/1.wav;x;5;6\n")
    corpus = scan_corpus(folder / "list.csv")
    np.testing.assert_array_equal(corpus.samples(0), read_audio(folder / "007/a/1.wav")[4000:12000])
    assert len(corpus) == 1 and "past the end" in corpus.problems[0].cause


@pytest.mark.parametrize("header", ["utt_id,duration,wav,start,stop,label", "ID,duration,wav,start,stop,spk_id"])
def test_toolkit_offsets_count_the_files_own_samples(tmp_path, header):
    write_wav(tmp_path / "a.wav", hiss(0, 2, 8000), 8000)
    for name in ("csv", "meta"):
        (tmp_path / name).mkdir()
    (tmp_path / "meta/label2id.txt").write_text("b 0\na 1\n")
    (tmp_path / "csv/train.csv").write_text(f"{header}\nu1,2.0,{tmp_path}/a.wav,4000,12000,a\n")
    corpus = load_corpus(tmp_path / "csv/train.csv")
    np.testing.assert_array_equal(corpus.samples(0), read_audio(tmp_path / "a.wav")[8000:24000])
    assert corpus.ordered("cab") == ["b", "a", "c"]


def test_kaldi_folder_never_runs_a_pipe(folder, tmp_path):
    (tmp_path / "wav.scp").write_text(f"r1 {folder}/NA/é 3.wav\nr2 touch {tmp_path}/ran |\n")
    (tmp_path / "segments").write_text("u1 r1 0.5 -1\nu2 r2 0 1\n")
    (tmp_path / "utt2spk").write_text("u1 ann\nu2 bob\n")
    corpus = scan_corpus(tmp_path)
    assert [(r.id, r.speaker) for r in corpus.recordings] == [("u1", "ann")] and corpus.lengths[0] == 8000
    assert [(p.id, p.kind) for p in corpus.problems] == [("u2", "piped")]
    assert not (tmp_path / "ran").exists()


def test_the_cache_decodes_only_what_changed(folder, monkeypatch):
    before = sorted(folder.rglob("*"))
    first = load_corpus(folder).fingerprint
    decoded = []
    append = cache._append
    monkeypatch.setattr(cache, "_append", lambda path, *rest: decoded.append(path) or append(path, *rest))
    assert load_corpus(folder).fingerprint == first and not decoded

    changed = folder / "007/a/1.wav"
    status = changed.stat()
    write_wav(changed, hiss(9))
    os.utime(changed, ns=(status.st_atime_ns, status.st_mtime_ns))
    corpus = load_corpus(folder)
    assert decoded == [str(changed)] and corpus.fingerprint != first
    np.testing.assert_array_equal(corpus.samples(0), read_audio(changed))
    assert sorted(folder.rglob("*")) == before


def test_decoding_one_part_of_a_source_keeps_the_others(folder):
    store = cache.AudioCache(folder)
    (first, second, *_) = sorted(map(str, folder.rglob("*.wav")))
    file = store.update([first])[first]
    store.update([second])
    np.testing.assert_array_equal(store.samples(file), read_audio(Path(first)))


def test_a_damaged_cache_is_rebuilt(folder):
    for shard in load_corpus(folder).cache.folder.glob("*.samples"):
        shard.write_bytes(b"cut")
    np.testing.assert_array_equal(load_corpus(folder).samples(2), read_audio(folder / "NA/é 3.wav"))


def test_parallel_decoding_keeps_files_apart(voices, tmp_path, monkeypatch):
    monkeypatch.setenv("WAVESMITH_CACHE", str(tmp_path))
    monkeypatch.setattr("wavesmith.data.workers._FILES_FOR_A_POOL", 1)
    corpus = load_corpus(voices)
    assert len({file.shard for file in corpus.files}) > 1
    for index, recording in enumerate(corpus.recordings):
        np.testing.assert_array_equal(corpus.samples(index), read_audio(voices / recording.id))


def test_inspect_counts_problems_and_duplicates(folder, cli):
    pytest.importorskip("torch")
    (folder / "NA/broken.mp3").write_text("nonsense" * 100)
    (folder / "NA/empty.wav").touch()
    write_wav(folder / "NA/[red]silent.wav", np.zeros(16000))
    write_wav(folder / "NA/short.wav", hiss(5, 0.01))
    shutil.copy(folder / "007/a/1.wav", folder / "NA/twin.wav")
    summary = wavesmith.inspect(folder)
    assert sorted(problem["kind"] for problem in summary["problems"]) == ["broken", "empty", "short", "silent"]
    assert summary["duplicates"] == [["007/a/1.wav", "NA/twin.wav"]]
    assert (summary["recordings"], summary["speakers"], summary["sample_rates"]) == (4, 2, {"16000": 4})
    assert summary["hours"] == pytest.approx(4 / 3600)
    assert "NA/[red]silent.wav: is silent" in cli("inspect", folder)[1]
    assert json.loads(cli("inspect", folder, "--json")[1]) == summary
