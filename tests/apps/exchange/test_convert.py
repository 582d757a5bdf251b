"""Tables as other tools' files and back. Each tool's own library reads and corrects them."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from praatio import textgrid
from pympi import Eaf
from scipy.io import wavfile

import wavesmith
from wavesmith.data.annotations import read_annotations
from wavesmith.data.formats.heard import Heard, write_heard
from wavesmith.data.formats.results import read_results
from wavesmith.data.recording import ReadOptions
from wavesmith.errors import WavesmithError
from wavesmith.files import write_csv
from wavesmith.outputs import Guard, is_as_written

FORMATS = ["elan", "praat", "audacity", "raven"]
ODD = ['say "hi"', '"quoted"', "a\tb", "<&>\nc", "=1+1", "0.5", "a,3,4", "Zoë 鳥", "x [row 2]", "! [1]", "bell\a"]


@pytest.fixture(autouse=True)
def _recordings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("east/a b#1.wav", "west/a.wav", "quiet.wav"):
        Path("audio", name).parent.mkdir(parents=True, exist_ok=True)
        wavfile.write(Path("audio", name), 2000, np.ones((40_000, 2), np.int16))


def table(columns, rows):
    """Each row ends with its channel."""
    audio = Path("audio").absolute()
    lines = [[*row[:-1], f"{audio / row[0]}" + ("" if row[-1] is None else f"#channel={row[-1]}")] for row in rows]
    write_csv(Path("t.csv"), ["path", *columns.split(), "source_path"], lines)
    heard = [Heard(path.relative_to(audio).as_posix(), str(path)) for path in sorted(audio.rglob("*.wav"))]
    write_heard(Path("t.csv"), heard)
    return "t.csv"


def events():
    rows = [(1.0, 3.0, "owl", 0.9, None), (2.0, 4.0, "wren", 0.8, None), (5.000123, 5.000456, "bat", 0.7, None)]
    return table("start end label confidence", [("west/a.wav", *row) for row in rows])


def turns():
    return table("start end speaker", [("west/a.wav", 1.0, 3.0, "Ada", 0), ("west/a.wav", 2.0, 4.0, "Bo", 1)])


def timed(path):
    rows = [row for row in read_results(Path(path)).rows if row.start is not None]
    return sorted((row.path, row.source_path, row.start, row.end, row.label, row.score or 0) for row in rows)


def back(source, **options):
    wavesmith.convert(source, out="back.csv", **options)
    return [row[2:] for row in timed("back.csv")]


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize("columns", ["start end label confidence", "start end speaker score"])
def test_nothing_is_lost_on_the_way_back(kind, columns):
    random = np.random.default_rng(0)
    rows = [
        (name, start, round(start + random.choice([0, 0.0004, 3]), 6), label, round(random.random(), 5), channel)
        for name, channel in (("east/a b#1.wav", 0), ("east/a b#1.wav", 1), ("west/a.wav", None))
        for label, start in zip(ODD * 2, random.uniform(0, 15, 22).round(6).tolist(), strict=True)
    ]
    assert wavesmith.convert(table(columns, rows), out="out", format=kind)["recordings"] == 3
    wavesmith.convert("out", out="back.csv")
    assert timed("back.csv") == timed("t.csv")
    assert [row.path for row in read_results(Path("back.csv")).rows if row.start is None] == ["quiet.wav"]
    assert wavesmith.summarise("back.csv") == wavesmith.summarise("t.csv")
    for path in Path("out").rglob("*.TextGrid"):
        assert textgrid.openTextgrid(str(path), True, reportingMode="error").validate("error")
    for path in Path("out").rglob("*.eaf"):
        assert Eaf(str(path)).tiers


@pytest.mark.parametrize("kind", FORMATS)
def test_files_that_return_without_their_record_keep_labels_times_and_channels(kind):
    wavesmith.convert(turns(), out="out", format=kind)
    shutil.copytree("out", "sent", ignore=shutil.ignore_patterns(".*"))
    wavesmith.convert("sent", out="back.csv", recordings="audio")
    assert timed("back.csv") == timed("t.csv")


def test_turns_corrected_with_pympi():
    wavesmith.convert(turns(), out="out", format="elan")
    document = Eaf("out/west/a.eaf")
    assert document.get_annotation_data_for_tier("Bo [channel 1]") == [(2000, 4000, "")]
    assert Path("out/west", document.media_descriptors[0]["RELATIVE_MEDIA_URL"]).samefile("audio/west/a.wav")
    document.rename_tier("Bo [channel 1]", "Cy")
    document.add_annotation("Ada [channel 0]", 6000, 7500, "Hello")
    document.to_file("out/west/a.eaf")
    assert sorted(back("out")) == [(1, 3, "Ada", 0), (2, 4, "Cy", 0), (6, 7.5, "Ada", 0)]
    assert list(pd.read_csv("back.csv").text.dropna()) == ["Hello"]
    assert "are kept" in wavesmith.convert("t.csv", out="out", format="elan")["warnings"][0]


def test_events_corrected_with_praatio():
    wavesmith.convert(events(), out="out", format="praat")
    grid = textgrid.openTextgrid("out/west/a.TextGrid", False)
    assert grid.tierNames == ("events", "events [row 2]") and grid.maxTimestamp == 20
    grid.replaceTier("events", grid.getTier("events").new(entries=[(1, 2.5, "owl"), (8, 9, "fox")]))
    grid.save("out/west/a.TextGrid", "short_textgrid", True)
    assert back("out") == [(1, 2.5, "owl", 0.9), (2, 4, "wren", 0.8), (8, 9, "fox", 0)]


def test_events_read_by_crowsetta_and_corrected_in_one_of_two_formats():
    formats = pytest.importorskip("crowsetta").formats
    wavesmith.convert(events(), out="out")
    raven = Path("out/west/a.Table.1.selections.txt")
    boxes = formats.bbox.Raven.from_file(raven).to_bbox()
    labels = formats.seq.AudSeq.from_file("out/west/a.txt")
    assert [(box.onset, box.label, box.high_freq) for box in boxes[:2]] == [(1, "owl", 1000), (2, "wren", 1000)]
    assert list(labels.labels) == ["owl", "wren", "bat"] and labels.end_times[1] == 4
    raven.write_text(raven.read_text().replace("\t0.0\t1000.0\towl", "\t200\t700\tcrow"))
    assert back("out")[0] == (1, 3, "crow", 0.9) and list(pd.read_csv("back.csv").low_hz.dropna()) == [200]
    Path("out/west/a.txt").write_text("")
    with pytest.raises(WavesmithError, match="different corrections"):
        back("out")


@pytest.mark.parametrize("kind", FORMATS)
def test_training_reads_the_files_as_they_are(kind):
    wavesmith.convert(events(), out="out", format=kind)
    shutil.copytree("out", "audio", dirs_exist_ok=True)
    marks = read_annotations(Path("audio"), ReadOptions()).marks
    assert [mark.name for mark in marks["west/a.wav"]] == ["owl", "wren", "bat"] and marks["quiet.wav"] == []


def test_only_a_corrected_table_may_serve_as_the_truth():
    wavesmith.convert(events(), out="out", format="raven")
    Path("out/west/a.Table.1.selections.txt").rename("out/west/a.Table.2.selections.txt")
    assert len(back("out")) == 3 and not is_as_written(Path("back.csv"))
    Guard().write("own.csv", Path("t.csv").read_text())
    wavesmith.convert("own.csv", out="own", format="elan")
    assert len(back("own")) == 3 and is_as_written(Path("back.csv"))


def test_one_file_holds_one_recording(cli):
    code, _, error = cli("convert", events(), "--out", "a.eaf")
    assert code == 2 and "--format elan" in error and not Path("a.eaf").exists()
