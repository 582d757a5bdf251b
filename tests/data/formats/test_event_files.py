import numpy as np
import pytest

from wavesmith.audio.synthetic import write_wav
from wavesmith.data.annotations import read_annotations
from wavesmith.data.formats.audacity import audacity_text
from wavesmith.data.formats.event_files import read_event_file
from wavesmith.data.formats.raven import raven_text
from wavesmith.data.recording import ReadOptions
from wavesmith.errors import WavesmithError
from wavesmith.timed import Annotation

MARKS = [Annotation(0.5, 1.25, "wren"), Annotation(1.0, 2.0, 'say "é"')]
RAVEN = "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tLow Freq (Hz)\tSpecies\tNotes\n"
TEXTGRID = (
    'File type = "ooTextFile"\nObject class = "TextGrid"\n0\n3\n<exists>\n2\n"TextTier"\n"points"\n0\n3\n1\n1\n"p"\n'
)
FORMS = {
    "a.txt": audacity_text(MARKS),
    "A.audacity.TXT": '0,5\t1,25\twren\r\n\\\t100\t900\r\n\r\n1\t2\tsay "é"\r\n2.5\t2.5\tpoint\r\n',
    "a.Table.1.selections.txt": raven_text(MARKS, 8000),
    "a.Table.2.selections.txt": RAVEN
    + "".join(
        f"{n}\t{view} 1\t1\t{a}\t{b}\t0\t{c}\n"
        for n, (a, b, c) in enumerate(MARKS)
        for view in ("Waveform", "Spectrogram")
    ),
    "a.TextGrid": TEXTGRID + '"IntervalTier"\n"birds"\n0\n3\n3\n0\n0.5\n""\n0.5\n1.25\n"wren"\n1\n2\n"say ""é"""\n',
    "events.csv": "My events\nFilename;Onset (ms);Offset (ms);Event_Label\n"
    '\na.flac;500;1250;wren\n\nA.wav;1000;2000;say "é"\n',
    "meta.txt": 'audio/a.wav\t0.5\t1.25\twren\naudio/a.wav\t1\t2\tsay "é"\n',
}


@pytest.fixture
def folder(tmp_path):
    write_wav(tmp_path / "a.wav", np.ones(10))
    (tmp_path / "README.txt").write_text("Recorded in 2020.\n")
    return tmp_path


@pytest.mark.parametrize("name", FORMS)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_every_form_gives_the_same_events(folder, name, encoding):
    (folder / name).write_bytes(FORMS[name].encode(encoding))
    for data in (folder, folder / name):
        assert read_annotations(data, ReadOptions()).marks == {"a.wav": MARKS}


def test_a_recording_with_no_label_file_is_left_out_and_an_empty_one_has_no_events(folder):
    for name in ("b.wav", "c.wav", "d.wav"):
        write_wav(folder / name, np.ones(10))
    (folder / "b.txt").write_text("")
    (folder / "events.tsv").write_text(
        "filename\tonset\toffset\tevent_label\nc.wav\t\t\t\ngone.wav\t1\t2\tx\nd.wav\t1\t2\tx\n"
    )
    (folder / "regions.uem").write_text("b 1 0 2\nc 1 1 2\n")
    read = read_annotations(folder, ReadOptions())
    assert read.marks == {"b.wav": [], "c.wav": []} and list(map(tuple, read.regions["c.wav"])) == [(1, 2)]
    assert {p.id: p.kind for p in read.listing.problems} == {
        "gone.wav": "missing",
        "a.wav": "unlabelled",
        "d.wav": "unlabelled",
    }


def test_ravens_sequence_of_files_is_timed_within_each(folder):
    write_wav(folder / "b.wav", np.ones(10))
    header = "Selection\tBegin Time (s)\tEnd Time (s)\tBegin File\tFile Offset (s)\tAnnotation\n"
    (folder / "night.txt").write_text(header + "1\t1\t2\ta.wav\t1\tx\n2\t61\t63\tb.wav\t1\ty\n")
    assert read_annotations(folder, ReadOptions()).marks == {
        "a.wav": [Annotation(1, 2, "x")],
        "b.wav": [Annotation(1, 3, "y")],
    }


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "has no labels"),
        ({"a.txt": "1\t2\tx\n3\t2\tx\n"}, "a.txt, line 2: the event ends at 2"),
        ({"a.txt": "1\t2\tx\nsoon\t2\tx\n"}, "line 2: 'soon' is not a time"),
        ({"a.txt": "1\t2\tx\n", "a.Table.1.selections.txt": FORMS["a.Table.1.selections.txt"]}, "different events"),
        ({"a.txt": RAVEN.replace("Species", "Kind") + "1\tS\t1\t1\t2\t0\tx\ty\n"}, "--label-column: kind, notes"),
        ({"e.csv": "file,start,end,bird\na.wav,1,2,x\n"}, "--label-column: bird"),
        ({"a.TextGrid": TEXTGRID}, "cut short"),
    ],
)
def test_what_is_wrong_or_unclear_is_named(folder, files, message):
    for name, text in files.items():
        (folder / name).write_text(text)
    with pytest.raises(WavesmithError, match=message):
        read_annotations(folder, ReadOptions())


@pytest.mark.parametrize(
    ("name", "column", "count", "first"),
    [
        ("audacity/spinetail.txt", None, 18, (0.101385, 0.36752, "SP")),
        ("audacity/405_marron1_June_14_2016_69640887.audacity.txt", None, 61, (0, 0.769818, "SIL")),
        ("raven/EmptyExample.Table.1.selections.txt", None, 0, None),
        ("raven/Recording_1_Segment_01.Table.1.selections.txt", None, 0, None),
        ("raven/Recording_1_Segment_03.Table.1.selections.txt", None, 44, (7.257462, 7.89179, "EATO")),
        ("raven/MSD-0003_20180427_2minstart00.Table.1.selections.txt", None, 10, (1.897648, 4.110571, "WOTH")),
        ("raven/raven_with_Annotation_col.txt", None, 1, (1.897648, 4.110571, "CSWA")),
        ("textgrid/all_tiers_have_the_same_name.TextGrid", None, None, (0.065886, 0.234288, "Mary")),
        ("textgrid/bobby_phones_elan.TextGrid", None, 13, (0.064691, 0.08439, "B")),
        ("textgrid/mary_with_negative_zero.TextGrid", "phone", 14, (0.31542, 0.385268, "m")),
        ("textgrid/the_north_wind_and_the_sun.short.utf16.TextGrid", None, None, (0.06835, 0.088677, "ð")),
        ("textgrid/the_north_wind_and_the_sun.utf8.TextGrid", None, None, (0.06835, 0.088677, "ð")),
    ],
)
def test_files_that_other_tools_wrote(shared, name, column, count, first):
    (marks,) = read_event_file(shared / "others" / name, ReadOptions(label_column=column)).marks.values()
    assert count in (None, len(marks))
    assert [(round(a, 6), round(b, 6), c) for a, b, c in marks[:1]] == ([first] if first else [])
