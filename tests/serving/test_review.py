"""The review's server, and what the other commands make of its decisions."""

import base64
import io
import time
import wave
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import wavesmith
from reviews import decide, events_table, stored, write_beeps
from servers import reviewing, serving
from support import ROOT
from wavesmith.apps.diarization.reviewed import reviewed_reference
from wavesmith.apps.gallery.candidates import list_candidates
from wavesmith.apps.index.examples import read_examples
from wavesmith.apps.index.snapshot import read_index
from wavesmith.apps.review import store
from wavesmith.apps.review.jobs import Helpers
from wavesmith.data.formats.decisions import read_review
from wavesmith.data.recording import ReadOptions
from wavesmith.data.sources import list_recordings
from wavesmith.errors import WavesmithError
from wavesmith.files import write_csv
from wavesmith.inference.work import Findings
from wavesmith.serving.review_desk import Desk


def desk_of(table, **helpers):
    return closing(Desk(table, Helpers(**helpers)))


def table_of(folder, header, rows):
    write_csv(folder / "t.csv", ["path", *header.split(), "source_path"], ([*row, folder / row[0]] for row in rows))
    return folder / "t.csv"


def heard(excerpt):
    with wave.open(io.BytesIO(base64.b64decode(excerpt["audio"].partition(",")[2]))) as file:
        return np.frombuffer(file.readframes(file.getnframes()), "<i2") / 32768, file.getframerate()


def test_an_acknowledged_decision_survives_a_kill_and_the_table_is_untouched(tmp_path):
    table = events_table(tmp_path)
    before = table.read_bytes()
    with serving(table, verb="review") as server:
        (row,) = server.ask("rows", indices=[3]).json()
        assert server.ask("decide", index=3, version=row["version"], verdict="no").ok
        with pytest.raises(WavesmithError, match="another `wavesmith review` has it open"):
            Desk(table, Helpers())
    with desk_of(table) as desk:
        assert desk.summary()["verdicts"] == {"no": 1} and desk.rows([3])[0]["verdict"] == "no"
    assert table.read_bytes() == before


def test_a_decision_that_cannot_be_written_is_not_made(tmp_path, monkeypatch):
    def full(path, *_):
        raise WavesmithError(f"{path}: cannot be written: No space left on device.")

    with desk_of(events_table(tmp_path)) as desk:
        monkeypatch.setattr(store, "write_bytes", full)
        with pytest.raises(WavesmithError, match="No space"):
            decide(desk, 0, verdict="yes")
        assert desk.rows([0])[0]["verdict"] is None


@given(
    st.lists(st.tuples(st.integers(0, 3), st.sampled_from(["yes", "no", "=wren", "move", "add", "undo"])), max_size=8)
)
def test_the_disk_always_says_what_the_page_was_told(tmp_path_factory, steps):
    table = table_of(tmp_path_factory.mktemp("t"), "start end score", [["a.wav", n, n + 1, 0.5] for n in range(4)])

    def state(desk):
        rows = desk.rows(desk.queue()["indices"])
        return [(row["start"], row["end"], row["label"], row["verdict"], row["is_added"]) for row in rows]

    history = []
    with desk_of(table) as desk:
        for index, step in steps:
            before = state(desk)
            if step == "undo" and history:
                name, expected = history.pop()
                desk.undo(name)
                assert state(desk) == expected
            elif step != "undo":
                action, fields = {
                    "=wren": ("relabel", {"label": step}),
                    "move": ("move", {"start": index + 0.25, "end": 9}),
                    "add": ("add", {"start": 5, "end": 6, "label": ""}),
                }.get(step, ("decide", {"verdict": step}))
                history.append((decide(desk, index, action, **fields)["change"], before))
        last = state(desk)
    with desk_of(table) as desk:
        assert state(desk) == last


def test_an_edit_in_a_spreadsheet_meanwhile_is_kept(tmp_path):
    table = events_table(tmp_path)
    with desk_of(table) as desk:
        decide(desk, 0, verdict="yes")
        header, line = (tmp_path / "found.reviewed.csv").read_text().splitlines()
        (tmp_path / "found.reviewed.csv").write_text(f"{header},Notes\n{line.replace(',yes,', ',N,')},faint\n")
        decide(desk, 1, verdict="yes")
    assert stored(table, "verdict", "notes") == [("no", "faint"), ("yes", "")]


def test_only_the_tables_own_rows_are_served_and_only_to_its_own_page(tmp_path, monkeypatch):
    table = events_table(tmp_path)
    with reviewing(table) as server:
        (row,) = server.ask("rows", indices=[0]).json()
        own = {"index": 0, "version": row["version"]}
        assert server.ask("excerpt", **own).ok
        assert server.ask("excerpt", **own, path=str(table)).status_code == 422
        assert server.ask("move", **own, start=2, end=1).status_code == 422
        assert [server.ask("excerpt", **own | {"index": index}).status_code for index in (-1, 1, 10)] == [409] * 3
        assert [server.request("GET", path).status_code for path in ("a.wav", "found.csv", "summary")] == [
            404,
            404,
            405,
        ]
        for headers in ({"Host": "other.test"}, {"Origin": "http://other.test"}):
            assert server.request("POST", "summary", json={}, headers=headers).status_code == 403
    monkeypatch.setenv("WAVESMITH_TOKEN", "a-secret-of-this-test")
    with reviewing(table) as server:
        assert server.ask("excerpt", **own).status_code == 401


@pytest.mark.parametrize(
    ("rate", "hertz", "played_hertz"),
    [
        (2_000, 300, 300),
        (16_000, 2_000, 2_000),
        (96_000, 5_000, 5_000),
        (96_000, 40_000, 4_000),
        (384_000, 60_000, 6_000),
    ],
)
def test_quiet_sound_is_raised_and_ultrasound_slowed(tmp_path, rate, hertz, played_hertz):
    write_beeps(tmp_path / "a.wav", [2.5], hertz, rate, seconds=3, level=0.003, length=0.05)
    with desk_of(table_of(tmp_path, "start end score", [["a.wav", 2.5, 2.55, 1]])) as desk:
        excerpt = decide(desk, 0, "excerpt")
    samples, played_rate = heard(excerpt)
    assert 16_000 <= played_rate <= 48_000 and 0.4 < np.abs(samples).max() < 0.9
    assert np.abs(np.fft.rfft(samples)).argmax() * played_rate / len(samples) == pytest.approx(played_hertz, rel=0.01)
    onset = excerpt["start"] + np.argmax(np.abs(samples) > 0.3) / played_rate / excerpt["slowing"]
    assert excerpt["start"] < 2.5 and onset == pytest.approx(2.5, abs=0.002)


def turns_table(folder):
    for name in ("a.wav", "b.wav"):
        write_beeps(folder / name, [])
    turns = [["a.wav", 0, 3, "speaker1"], ["a.wav", 2, 5, "speaker2"], ["a.wav", 6, 8, "speaker1"]]
    return table_of(folder, "start end speaker", [*turns, ["a.wav", 9, 10, "speaker3"], ["b.wav", 0, 3, "speaker1"]])


def test_speakers_are_named_and_merged_and_only_confirmed_turns_are_used(tmp_path):
    table = turns_table(tmp_path)
    with desk_of(table) as desk:
        decide(desk, 0, "rename", label=" Ann ")
        assert [row["label"] for row in desk.rows(list(range(5)))] == ["Ann", "speaker2", "Ann", "speaker3", "speaker1"]
        merge = decide(desk, 3, "rename", label="Ann")
        assert desk.queue(label="Ann")["indices"] == [0, 2, 3]
        desk.undo(merge["change"])
        decide(desk, 3, verdict="no")
    decisions = tmp_path / "t.reviewed.csv"
    clips = [clip for clip, _ in list_candidates(decisions, ReadOptions(), None, (), Findings())]
    assert [(clip.speaker, clip.start, clip.end) for clip in clips] == [("Ann", 0, 2)]
    _, turns, regions = reviewed_reference(decisions)
    assert [tuple(turn) for turn in turns["a.wav"]] == [(0, 3, "Ann")]
    assert set(map(tuple, regions["a.wav"])) == {(0, 2), (9, 10)} and "b.wav" not in regions


@pytest.mark.parametrize(
    ("header", "cells", "labels"),
    [
        ("label confidence", ["cat", 0.9], {"0.wav": "cat", "3.wav": "dog"}),
        ("start end score", [0, 1, 0.9], {"0.wav#0-1": "yes", "1.wav#0-1": "no", "3.wav#0-1": "dog"}),
    ],
)
def test_training_reads_only_the_labels_that_are_known(tmp_path, header, cells, labels):
    with desk_of(table_of(tmp_path, header, [[f"{number}.wav", *cells] for number in range(5)])) as desk:
        for index, verdict in enumerate(["yes", "no", "unsure"]):
            decide(desk, index, verdict=verdict)
        decide(desk, 3, "relabel", label="dog")
        desk.draw(5)
    assert {clip.id: clip.label for clip in list_recordings(tmp_path / "t.reviewed.csv").recordings} == labels


def test_an_evaluation_says_that_the_rejected_rows_are_missing(cli, new_words, tmp_path):
    model = ROOT / "tests/stored/format-1/presets/classifier-fast"
    label = wavesmith.load(model).labels[0]
    rows = [[str(path), label, 0.9] for path in sorted(new_words.rglob("*.wav"))[:4]]
    with desk_of(table_of(tmp_path, "label confidence", rows)) as desk:
        for index, verdict in enumerate(["yes", "yes", "no"]):
            decide(desk, index, verdict=verdict)
    figures = wavesmith.load(model).evaluate(tmp_path / "t.reviewed.csv")
    assert figures["recordings"] == 2 and "confirmed_only" in figures["warning_kinds"]


def test_searching_again_offers_new_rows_and_brings_the_decisions_along(tmp_path):
    (tmp_path / "archive").mkdir()
    write_beeps(tmp_path / "archive/a.wav", [1.4, 4.4, 7.4, 10.4, 13.4, 16.4], seconds=20)
    wavesmith.index("spectrum", tmp_path / "archive", out=tmp_path / "index")
    wavesmith.search(
        tmp_path / "index", write_beeps(tmp_path / "x.wav", [0.4], seconds=1), out=tmp_path / "hits.csv", top=3
    )
    with desk_of(tmp_path / "hits.csv", index=tmp_path / "index") as desk:
        with pytest.raises(WavesmithError, match="Say yes"):
            desk.run("search")
        decide(desk, 0, verdict="yes")
        decide(desk, 1, "relabel", label="alarm")
        judged = {row["start"] for row in desk.rows([0, 1])}
        desk.run("search")
        while desk.summary()["job"]["state"] == "running":
            time.sleep(0.05)
        assert desk.summary()["table"] == "hits.round2.csv", desk.summary()["job"]
        assert desk.summary()["verdicts"] == {"yes": 2}
        new = desk.rows(desk.queue("open")["indices"])
    assert new[0]["start"] % 3 == 1 and judged.isdisjoint(row["start"] for row in new)
    with read_index(tmp_path / "index") as index:
        examples = read_examples(index, [tmp_path / "hits.round2.reviewed.csv"], [], Findings())
    assert [example.verdict for example in examples] == ["yes", "no"]


def test_each_training_gets_a_folder_of_its_own(tmp_path):
    table = events_table(tmp_path)
    with desk_of(table) as desk:
        decide(desk, 0, verdict="yes")
    (tmp_path / "found.detector1").mkdir()
    expected = ["train", "detector", tmp_path / "found.reviewed.csv", "--out", tmp_path / "found.detector2"]
    assert Helpers().command("train", read_review(table)).arguments == list(map(str, expected))


def test_what_cannot_be_reviewed_is_refused_before_listening(cli, tmp_path):
    table = events_table(tmp_path)
    (tmp_path / "notes.csv").write_text("day,weather\n1,rain\n")
    for arguments, words in [
        ([tmp_path / "none.csv"], "no such file"),
        ([tmp_path / "notes.csv"], "has no column path"),
        ([table, "--index", tmp_path], "is not an index"),
        ([table, "--gallery", tmp_path / "new"], "needs a speaker model"),
        ([table, "--gallery", tmp_path / "new", "--model", "campplus"], "names none"),
    ]:
        code, _, error = cli("review", *arguments, "--port=0")
        assert code == 2 and words in error
