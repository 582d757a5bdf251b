"""`summarise`, on tables with known answers, and at the end of the whole job."""

import shutil
import struct
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.io import wavfile

import wavesmith
from wavesmith.apps.review.jobs import Helpers
from wavesmith.data.formats.decisions import Decision, decisions_path, decisions_table, read_review
from wavesmith.data.formats.heard import Heard, write_heard
from wavesmith.data.recording import Recording
from wavesmith.errors import WavesmithError
from wavesmith.files import write_csv
from wavesmith.serving.review_desk import Desk

FILES = ["east/20240528_235900.wav", "east/20240529_060000.wav", "west/20240528_235900.wav"]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def record(name, samples=None, rate=1000, guano=""):
    path = Path("audio", name).absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    wavfile.write(path, rate, np.ones(180 * rate, np.int16) if samples is None else samples)
    if guano:
        body = path.read_bytes()[8:] + b"guan" + struct.pack("<I", len(guano)) + guano.encode()
        path.write_bytes(b"RIFF" + struct.pack("<I", len(body)) + body)
    return path


def table(columns, rows, files=FILES, **facts):
    paths = {name: str(record(name)) for name in files}
    write_csv(Path("t.csv"), ["path", *columns.split(), "source_path"], [[*row, paths[row[0]]] for row in rows])
    write_heard(Path("t.csv"), [Heard(*pair) for pair in paths.items()], **facts)
    return "t.csv"


def events():
    rows = [(FILES[0], 59, 62, "owl", 0.9), (FILES[0], 61, 62, "owl", 0.4), (FILES[1], 5, 6, "=wren", 0.8)]
    return table("start end label confidence", rows)


def column(counts, name, *keys):
    return {tuple(row[key] for key in keys): row[name] for row in counts}


def store(review):
    write_csv(decisions_path(review.results.path), *decisions_table(review))


def test_a_recording_is_shared_out_over_midnight_and_a_silent_site_has_zeros(cli):
    code, output, _ = cli("summarize", events(), "--by", "folder,date,hour", "--out", "counts.csv")
    counts = pd.read_csv("counts.csv")
    assert code == 0 and "3 events in 3 recordings, of 0.15 hours" in output
    assert list(counts)[:6] == ["folder", "date", "hour", "label", "events", "hours"] and "'=wren" in set(counts.label)
    assert counts[counts.label == "owl"][["folder", "date", "hour", "events"]].to_numpy().tolist() == [
        ["east", "2024-05-28", 23, 1],
        ["east", "2024-05-29", 0, 1],
        ["east", "2024-05-29", 6, 0],
        ["west", "2024-05-28", 23, 0],
        ["west", "2024-05-29", 0, 0],
    ]
    assert list(60 * counts[counts.label == "owl"].hours) == pytest.approx([1, 2, 3, 1, 2], abs=1e-3)


def test_guano_gives_the_time_and_its_zone():
    name = table("start end label confidence", [("a.wav", 70, 71, "bat", 1)], ["a.wav"])
    record("a.wav", guano="GUANO|Version: 1.0\nTimestamp: 2024-05-28 21:59:00-4:00\n")
    assert column(wavesmith.summarise(name, by="hour"), "events", "hour") == {(21,): 0, (22,): 1}
    counts = wavesmith.summarise(name, by=["date", "hour"], time_zone="UTC")
    assert column(counts, "events", "date", "hour") == {("2024-05-29", 1): 0, ("2024-05-29", 2): 1}


def test_a_table_without_its_record_has_no_hours_until_the_recordings_are_given():
    shutil.copy(events(), "copy.csv")
    Path("audio/west/broken.wav").write_bytes(b"not audio")
    counts = wavesmith.summarise("copy.csv")
    assert {row["hours"] for row in counts} == {None} and [own.kind for own in counts.warnings] == ["hours"]
    assert wavesmith.summarise("copy.csv", recordings="audio") == wavesmith.summarise("t.csv")


def test_an_archive_that_has_moved_is_found_again():
    expected = wavesmith.summarise(events())
    Path("audio").rename("elsewhere")
    assert wavesmith.summarise("t.csv")[0]["hours"] is None
    assert wavesmith.summarise("t.csv", recordings="elsewhere") == expected


def test_channels_and_overlapping_segments_count_their_time_once():
    name = table("start end label confidence", [], FILES[:1])
    path = Path("audio", FILES[0]).absolute()
    parts = ["t=0,60&channel=0", "t=0,60&channel=1", "t=30,90"]
    write_heard(Path(name), [Heard(FILES[0], f"{path}#{part}") for part in parts])
    assert column(wavesmith.summarise(name), "hours", "folder", "events") == {("east", 0): 0.025}


@pytest.mark.parametrize(
    ("columns", "cells", "name", "expected"),
    [
        ("label confidence", [("a;b", 1), ("", 1), ("a", 1)], "events", {"a": (1, 1), "b": (1, 0)}),
        ("score anomalous", [(3, True), (1, False), (1, False)], "events", {"anomalous": (1, 0)}),
        ("value", [(2,), (5,), (7,)], "mean", {"value": (3.5, 7)}),
    ],
)
def test_tables_of_whole_recordings(columns, cells, name, expected):
    counts = wavesmith.summarise(table(columns, [(file, *own) for file, own in zip(FILES, cells, strict=True)]))
    found = column(counts, name, "label", "folder")
    assert {label: (found[label, "east"], found[label, "west"]) for label, _ in found} == expected


def test_a_sensors_hours_follow_the_rate_that_was_given():
    Path("pumps").mkdir()
    np.save("pumps/20240528_103000.npy", np.random.default_rng(0).normal(size=18_000))
    path = Path("pumps/20240528_103000.npy").absolute()
    write_csv(Path("t.csv"), ["path", "value_1", "value_2", "source_path"], [[path.name, 2, 3, path]])
    write_heard(Path("t.csv"), [Heard.of(Recording(path.name, str(path), rate=100))])
    counts = wavesmith.summarise("t.csv", by="hour")
    assert column(counts, "mean", "hour", "hours", "label") == {(10, 0.05, "value_1"): 2, (10, 0.05, "value_2"): 3}


def test_talk_time_keeps_apart_the_numbered_speakers_of_different_recordings():
    rows = [(FILES[0], 50, 70, "Ada"), (FILES[0], 65, 80, "Ada"), (FILES[0], 0, 5, "speaker1")]
    rows += [(FILES[2], 0, 5, "speaker1")]
    counts = wavesmith.summarise(table("start end speaker", rows), by="label", out="page.html")
    expected = {("Ada",): 30, (f"speaker1 in {FILES[0]}",): 5, (f"speaker1 in {FILES[2]}",): 5}
    assert column(counts, "seconds", "label") == expected and counts[0]["share"] == 0.75
    counts = wavesmith.summarise(table("start end speaker", rows, labels_span_recordings=True), by="hour")
    expected = {(23, "Ada"): 10, (0, "Ada"): 20, (23, "speaker1"): 10, (6, ""): 0}
    assert column(counts, "seconds", "hour", "label") == expected


def test_rows_from_the_top_give_no_precision_and_corrections_move_counts():
    review = read_review(Path(events()))
    first, _, wren = review.results.rows
    review.decisions = {0: Decision(first, first, "yes"), 2: Decision(wren._replace(label="owl"), wren, "yes")}
    store(review)
    counts = wavesmith.summarise("t.csv", by="site")
    east = {row["label"]: (row["events"], row["confirmed"], row["rejected"], row["corrected"]) for row in counts[:2]}
    assert east == {"=wren": (1, 0, 1, 0), "owl": (2, 2, 0, None)}
    assert "No random sample of owl" in counts.warnings[0]
    with pytest.raises(WavesmithError, match="needs a reviewed sample"):
        wavesmith.summarise("t.csv", precision=0.9)


def chirp(random, rising, rate):
    time = np.arange(int(0.3 * rate)) / rate
    low = random.uniform(1900, 2100)
    return np.sin(2 * np.pi * (low * time + (2500 if rising else -1500) * time**2)) * np.hanning(len(time))


def test_from_five_clips_and_a_folder_to_counts_by_site_and_hour(cli):
    random = np.random.default_rng(0)
    rate = 8000
    calls = {}
    for site, count in {"east": 6, "north": 0, "west": 3}.items():
        for hour in (5, 6):
            name = f"{site}/20240528_0{hour}0000.wav"
            sound = random.normal(0, 0.02, 40 * rate)
            seconds = random.permutation(np.arange(1, 39, 3))
            calls[name] = seconds[: count * (hour - 4)]
            for second in seconds[: len(calls[name]) + 1]:
                place = int((second + 0.3) * rate)
                sound[place : place + 2400] += 0.2 * chirp(random, second in calls[name], rate)
            record(name, sound.astype(np.float32), rate)
    Path("audio/north/20240528_070000.wav").write_bytes(b"not audio")
    Path("clips").mkdir()
    for number in range(5):
        sound = random.normal(0, 0.02, rate) + 0.2 * np.pad(chirp(random, True, rate), 2800)
        wavfile.write(f"clips/{number}.wav", rate, sound.astype(np.float32))

    assert cli("index", "spectrum", "audio", "--out", "index", "--workers", 1)[0] == 0
    assert cli("search", "index", "clips", "--top", 10, "--out", "few.csv")[0] == 0
    few = wavesmith.summarise("few.csv")
    assert "not full counts" in few.warnings[0] and "per-file" in few[0]["cut_by"]
    assert cli("search", "index", "clips", "--out", "hits.csv")[0] == 0
    with closing(Desk(Path("hits.csv"), Helpers())) as desk:
        desk.draw(50)
        for row in desk.rows(desk.queue("sample")["indices"]):
            is_call = any(row["start"] <= second < row["end"] for second in calls[row["path"]])
            desk.decide(row["index"], row["version"], "yes" if is_call else "no")
        confirmed = desk.summary()["verdicts"]["yes"]
    command = ("summarise", "hits.csv", "--by", "site,hour", "--precision", 0.8)
    code, output, _ = cli(*command, "--out", "counts.csv")
    counts = pd.read_csv("counts.csv")
    truth = np.array([len(own) for own in calls.values()])
    assert code == 0 and "Precision" in output and list(counts.hour) == [5, 6] * 3
    assert np.allclose(counts.hours, 40 / 3600, atol=1e-5) and (counts.precision_low >= 0.8).all()
    assert np.abs(counts.corrected - truth).max() <= 1.5
    assert cli(*command, "--out", "counts.html")[0] == 0
    page = Path("counts.html").read_text()
    assert "7: not recorded" in page and "Precision by threshold" in page and str(Path.cwd()) not in page

    assert cli("search", "index", "clips", "hits.reviewed.csv", "--out", "more.csv")[0] == 0
    assert sum(row["confirmed"] for row in wavesmith.summarise("more.csv")) == confirmed
