"""Each way of writing a segment, a channel or an accent gives the same recordings. None of this needs torch."""

import datetime
import wave

import numpy as np
import pytest

from wavesmith.audio.synthetic import Voice, write_wav
from wavesmith.data.corpus import load_corpus, scan_corpus
from wavesmith.data.labels import number_labels
from wavesmith.data.recording import ReadOptions
from wavesmith.data.sources import list_recordings
from wavesmith.errors import WavesmithError

SI_COMPOSED = "s\u00ed"
SI_DECOMPOSED = "si\u0301"


def listed(folder, text, **options):
    (folder / "list.csv").write_text(text, encoding="utf-8")
    return list_recordings(folder / "list.csv", ReadOptions(**options))


def spans(listing):
    return [(r.label, *r.span(16_000)) for r in listing.recordings]


def write_stereo(path, left, right):
    with wave.open(str(path), "wb") as file:
        file.setparams((2, 2, 16_000, len(left), "NONE", ""))
        file.writeframes((np.stack([left, right], 1) * 32767).astype("<i2").tobytes())


@pytest.mark.parametrize(
    ("header", "first", "second"),
    [
        ("path,label,start,end", "10,12", "50,51"),
        ("filename,event_label,onset,offset", "10.0,12.0", "50.0,51.0"),
        ("path,label,start_time,end_time", "10,12", "50,51"),
        ("path,label,StartTime,StopTime", "10,12", "50,51"),
        ("path,label,Begin Time (s),End Time (s)", "10,12", "50,51"),
        ("path,label,Start (s),End (s)", "10,12", "50,51"),
        ("path,label,start [ms],end [ms]", "10000,12000", "50000,51000"),
        ("path,label,start_ms,duration_ms", "10000,2000", "50000,1000"),
        ("path,label,start_sample,end_sample", "160000,192000", "800000,816000"),
        ("path,label,tmin,tmax", "10,12", "50,51"),
        ("path,label,onset,duration", "10,2", "50,1"),
        ("path,label,offset,duration", "10,2", "50,1"),
        ("path,label,start,end", "0:10.0,0:12.0", "00:00:50,00:00:51"),
        ("path,label,start,end", "10 s,12000ms", "50sec,0.85 min"),
        ("wav,label,start,stop,duration", "10.0,12.0,2.0", "50,51,1"),
        ("wav,label,start,stop,duration", "160000,192000,60.0", "800000,816000,60.0"),
    ],
)
def test_every_spelling_of_a_segment(tmp_path, header, first, second):
    listing = listed(tmp_path, f"{header}\nx.wav,a,{first}\nx.wav,b,{second}\n")
    assert spans(listing) == [("a", 160_000, 192_000), ("b", 800_000, 816_000)]
    assert not listing.warnings


def test_a_spreadsheets_time_cells(tmp_path):
    book = pytest.importorskip("openpyxl", reason="needs the excel extra").Workbook()
    book.active.append(["path", "label", "start", "end"])
    book.active.append(["x.wav", "a", datetime.time(0, 0, 10), datetime.timedelta(seconds=12.5)])
    book.save(tmp_path / "list.xlsx")
    assert spans(list_recordings(tmp_path / "list.xlsx")) == [("a", 160_000, 200_000)]


@pytest.mark.parametrize(
    ("columns", "cells", "named"),
    [
        ("t0,t1", "1,2", "t0, t1"),
        ("start_frame,end_frame", "1,2", "end_frame, start_frame"),
        ("start_time,end_time", "2024-05-01 10:00,2024-05-01 10:01", "end_time, start_time"),
        ("onset", "34", "onset"),
    ],
)
def test_a_time_that_is_not_used_is_named(tmp_path, columns, cells, named):
    listing = listed(tmp_path, f"path,label,{columns}\nx.wav,a,{cells}\n")
    assert spans(listing) == [("a", 0, None)]
    assert f"the column {named} looks like a time" in listing.warnings[0]


def test_one_bad_time_is_an_error_at_its_line(tmp_path):
    with pytest.raises(WavesmithError, match="line 3: 'soon' is not a time"):
        listed(tmp_path, "path,start_time,end_time\nx.wav,1,2\nx.wav,soon,4\nx.wav,5,6\n")


def test_excels_unicode_text_is_read_and_unmarked_text_is_not_guessed(tmp_path):
    (tmp_path / "list.txt").write_text(f"path\tlabel\r\nx.wav\t{SI_COMPOSED}\r\n", encoding="utf-16")
    assert list_recordings(tmp_path / "list.txt").recordings[0].label == SI_COMPOSED
    (tmp_path / "list.txt").write_text(f"path\tlabel\nx.wav\t{SI_COMPOSED}\n", encoding="cp1252")
    with pytest.raises(WavesmithError, match="not UTF-8"):
        list_recordings(tmp_path / "list.txt")


def test_two_spellings_of_an_accent_are_one_label_and_one_file(tmp_path):
    random = np.random.default_rng(0)
    for name in ("1", "2"):
        write_wav(tmp_path / SI_DECOMPOSED / f"{SI_DECOMPOSED}{name}.wav", Voice.draw(random).speak(0.3, random))
    rows = f"{SI_COMPOSED}/{SI_COMPOSED}1.wav,{SI_COMPOSED}\n{SI_DECOMPOSED}/{SI_COMPOSED}2.wav,{SI_DECOMPOSED}\n"
    listed(tmp_path, f"path,label\n{rows}")
    corpus = load_corpus(tmp_path / "list.csv")
    assert [recording.label for recording in corpus.recordings] == [SI_COMPOSED] * 2
    truth, _, warnings = number_labels(corpus, ["no", SI_DECOMPOSED])
    assert truth.tolist() == [1, 1] and not warnings


@pytest.mark.parametrize(("channels", "warns"), [(("0", "1"), False), (("L", "right"), False), (("1", "2"), True)])
def test_each_speaker_gets_their_own_channel(tmp_path, channels, warns):
    sides = [0.3 * np.sin(np.arange(8000) / period) for period in (3, 7)]
    write_stereo(tmp_path / "call.wav", *sides)
    listed(tmp_path, f"path,speaker,channel\ncall.wav,agent,{channels[0]}\ncall.wav,client,{channels[1]}\n")
    corpus = load_corpus(tmp_path / "list.csv")
    for row, side in enumerate(sides):
        np.testing.assert_allclose(corpus.samples(row), side, atol=1e-3)
    assert len({recording.id for recording in corpus.recordings}) == 2 and bool(corpus.warnings) == warns


def test_channels_that_cancel_are_named(tmp_path):
    tone = 0.3 * np.sin(np.arange(8000) / 3)
    write_stereo(tmp_path / "antiphase.wav", tone, -tone)
    assert "channels cancel" in scan_corpus(tmp_path).problems[0].cause


def test_any_column_can_be_the_label_or_the_group(tmp_path):
    text = "path,label,speaker,Age Group,site\nx.wav,a,p1,old,north\n"
    (recording,) = listed(tmp_path, text, label_column="age group", group_column="site").recordings
    assert (recording.label, recording.speaker) == ("old", "north")
    (recording,) = listed(tmp_path, text, label_column="speaker").recordings
    assert (recording.label, recording.speaker) == ("p1", "")
    with pytest.raises(WavesmithError, match=r"--label-column sex: .* has path, label, speaker, age_group, site"):
        listed(tmp_path, text, label_column="sex")
    with pytest.raises(WavesmithError, match="is not a table"):
        list_recordings(tmp_path, ReadOptions(label_column="sex"))


@pytest.mark.parametrize(
    "name",
    [
        *("onset_offset.csv", "start_time.csv", "units_in_header.csv", "stop_in_seconds.csv", "clock_times.csv"),
        *("time_cells.xlsx", "unicode_text.txt", "accents.csv"),
    ],
)
def test_the_real_cases(shared, name):
    corpus = load_corpus(shared / "cases" / name)
    labels = {"unicode_text.txt": [SI_COMPOSED, "no"], "accents.csv": [SI_COMPOSED] * 2}.get(name, ["a", "b"])
    assert corpus.lengths.tolist() == [32_000, 16_000] and [r.label for r in corpus.recordings] == labels
    assert [recording.start for recording in corpus.recordings] == [10, 50]


def test_a_real_table_of_events(shared):
    recordings = list_recordings(shared / "finch/events.tsv").recordings
    assert len(recordings) == 7652 and sum(r.end - r.start for r in recordings) < 23 * 60
