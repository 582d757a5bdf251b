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
        ("path,label,start_ms,end_ms", '"10,000.0","12.000,0"', '"50 000,0",51000'),
        ("path,label,start\uff08s\uff09,end", "\uff11\uff10\uff0e0,12", "50,51"),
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


def test_a_channel_that_could_be_either_is_asked_about(tmp_path):
    write_stereo(tmp_path / "call.wav", np.zeros(10), np.zeros(10))
    with pytest.raises(WavesmithError, match="channel_from_0 or channel_from_1"):
        listed(tmp_path, "path,channel\ncall.wav,1\n")
    for column, cell, channel in [("channel_from_0", 1, 1), ("channel_from_1", 1, 0), ("channel", "right", 1)]:
        assert listed(tmp_path, f"path,{column}\ncall.wav,{cell}\n").recordings[0].channel == channel


def test_long_spans_are_seconds_only_if_the_duration_says_so(tmp_path):
    assert not listed(tmp_path, "wav,start,stop,duration\nx.wav,0,1800,1800\n").recordings[0].in_samples
    with pytest.raises(WavesmithError, match="samples or seconds"):
        listed(tmp_path, "wav,start,stop,duration\nx.wav,0,1800,3600\n")


def test_a_blank_start_is_not_zero(tmp_path):
    with pytest.raises(WavesmithError, match=r"line 3: .*start is blank"):
        listed(tmp_path, "path,start,end\nx.wav,1,2\nx.wav,,4\n")


def test_paths_that_could_start_in_two_folders_are_asked_about(tmp_path, monkeypatch):
    for name in ("A/1.wav", "A/2.wav", "B/1.wav"):
        write_wav(tmp_path / name, np.ones(10))
    monkeypatch.chdir(tmp_path / "A")
    assert listed(tmp_path / "B", "path\n1.wav\n").recordings[0].path == str(tmp_path / "B/1.wav")
    assert listed(tmp_path, "path\n2.wav\n").recordings[0].path == str(tmp_path / "A/2.wav")
    with pytest.raises(WavesmithError, match="could start at"):
        listed(tmp_path / "B", "path\n1.wav\n2.wav\n")


def test_a_split_column_gives_the_parts(tmp_path):
    cells = [*[""] * 300, "Train", "val", "DEV", "testing", "spare"]
    listing = listed(tmp_path, "path,Split\n" + "".join(f"{n}.wav,{cell}\n" for n, cell in enumerate(cells)))
    assert [r.part for r in listing.recordings[299:]] == ["unassigned", "train", "valid", "valid", "test", "spare"]
    assert "unassigned (300), spare (1)" in listing.warnings[0]


@pytest.mark.parametrize(
    "rows",
    ['a.wav,"x\nb.wav,y\n', 'a,"x\nb,y"\nc,z\n', 'a.wav,"x'],
)
def test_a_stray_quote_swallows_no_row(tmp_path, rows):
    with pytest.raises(WavesmithError, match=r"line 2: .*unclosed quote"):
        listed(tmp_path, f"path,label\n{rows}")
    tabbed = listed(tmp_path, f"path,label\n{rows}".replace(",", "\t"))
    assert len(tabbed.recordings) == len(rows.split()) and tabbed.recordings[0].label == '"x'


@pytest.mark.parametrize("separator", ",\t")
def test_a_note_may_have_several_lines(tmp_path, separator):
    text = 'path|note|label\na.wav|"wind, rain\nand a car"|x\n'.replace("|", separator)
    assert [r.label for r in listed(tmp_path, text).recordings] == ["x"]


@pytest.mark.parametrize(
    ("table", "text", "audio", "expected"),
    [
        (
            "meta/esc50.csv",
            "filename,fold,target,category,esc10,src_file,take\n1-77-A-0.wav,1,0,dog,True,77,A\n",
            "audio/1-77-A-0.wav",
            ("dog", "77", ""),
        ),
        (
            "metadata/UrbanSound8K.csv",
            "slice_file_name,fsID,start,end,salience,fold,classID,class\n77-2-0-9.wav,77,58.5,62.5,1,5,2,siren\n",
            "audio/fold5/77-2-0-9.wav",
            ("siren", "77", ""),
        ),
        (
            "FSD50K.ground_truth/dev.csv",
            'fname,labels,mids,split\n77,"Bark,Dog","/m/1,/m/2",val\n',
            "FSD50K.dev_audio/77.wav",
            ("Bark;Dog", "", "valid"),
        ),
        (
            "en/validated.tsv",
            'client_id\tpath\tsentence\tup_votes\np1\tone.mp3\t"Go, she said.\t2\n',
            "en/clips/one.mp3",
            ("", "p1", ""),
        ),
    ],
)
def test_public_data_sets_as_they_are_published(tmp_path, table, text, audio, expected):
    write_wav(tmp_path / audio, np.ones(10))
    (tmp_path / "FSD50K.eval_audio").mkdir()
    (tmp_path / table).parent.mkdir(exist_ok=True)
    (tmp_path / table).write_text(text)
    (r,) = list_recordings(tmp_path / table).recordings
    assert (r.path, r.is_segment, (r.label, r.speaker, r.part)) == (str(tmp_path / audio), False, expected)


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
    with pytest.raises(WavesmithError, match=r"sex: .* has path, label, speaker, age_group, site"):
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
