import os

import numpy as np
import pympi
import pytest
from praatio import textgrid

from wavesmith.audio.synthetic import write_wav
from wavesmith.data.annotations import read_annotations
from wavesmith.data.formats.audacity import audacity_text
from wavesmith.data.formats.event_files import read_event_file
from wavesmith.data.formats.raven import raven_text
from wavesmith.data.recording import ReadOptions
from wavesmith.errors import WavesmithError
from wavesmith.files import write_csv
from wavesmith.outputs import Guard
from wavesmith.timed import Annotation, without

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
    "a.wav.csv": 'onset_s,offset_s,label\n0.5,1.25,wren\n1,2,"say ""é"""\n',
    "a_labels.csv": '0.5,1.25,wren\n1,2,"say ""é"""\n',
    "a.durations.txt": 'My labels\n0.5\t1.25\t0.750\twren\n1\t2\t1.000\tsay "é"\n',
    "a.spaces.txt": '0.5 1.25 0.75 wren\n1  2 1.0 say "é"\n',
    "a.pasted.txt": '0.5 1.25 wren\n\u00a0\n1 2 say "é"\n',
    "a.ann": 'audio/a.wav\tpark\t0.5\t1.25\twren\tm\naudio/a.wav\tpark\t1\t2\tsay "é"\tm\n',
    "a.low.TextGrid": TEXTGRID + '"IntervalTier"\n"birds"\n0\n3\n1\n0.5\n1.25\n"wren"\n1\n2\n"say ""é"""\n',
    "a.BirdNET.results.csv": "Start (s),End (s),Scientific name,Common name,Confidence\n"
    '0.5,1.25,T,wren,0.9\n1,2,S,say "é",0.8\n2,3,nocall,nocall,1\n',
    "strong.tsv": 'segment_id\tstart_time_seconds\tend_time_seconds\tlabel\na\t0.5\t1.25\twren\na\t1\t2\tsay "é"\n',
    "events.jsonl": '{"path": "a.wav", "start": 0.5, "end": 1.25, "label": "wren"}\n'
    '{"path": "a.wav", "start": 1, "end": 2, "label": "say \\"é\\""}\n',
    "meta.txt": 'audio/a.wav\t0.5\t1.25\twren\naudio/a.wav\t1\t2\tsay "é"\n',
}


def events(data, **options):
    marks = read_annotations(data, ReadOptions(**options)).marks
    return {name: [(round(start, 6), round(end, 6), label) for start, end, label in own] for name, own in marks.items()}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")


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
        assert events(data) == {"a.wav": list(map(tuple, MARKS))}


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
    assert events(folder) == {"a.wav": [(1, 2, "x")], "b.wav": [(1, 3, "y")]}


def test_joined_raven_tables_lose_nothing_and_a_selection_may_cross_files(folder):
    for name in "ab":
        write_wav(folder / f"{name}.wav", np.ones(48_000))
    header = "Selection\tBegin Time (s)\tEnd Time (s)\tBegin File\tEnd File\tFile Offset (s)\tAnnotation\n"
    first = '1\t1\t2\ta.wav\ta.wav\t1\t"x\n2\t2.5\t3.5\ta.wav\tb.wav\t2.5\ty\n'
    write(folder, {"all.txt": f"{header}{first}{header}1\t1\t2\tb.wav\tb.wav\t1\tz\n"})
    assert events(folder) == {"a.wav": [(1, 2, '"x'), (2.5, 3, "y")], "b.wav": [(0, 0.5, "y"), (1, 2, "z")]}


@pytest.mark.parametrize(
    ("column", "cell"),
    [("Occupancy", "1"), ("Begin Date", "2024/5/1"), ("Begin Hour", "5"), ("SNR", "7.25"), ("Recorded", "05:30:00")],
)
def test_ravens_measurements_are_no_labels(folder, column, cell):
    write(folder, {"a.txt": f"Selection\tBegin Time (s)\tEnd Time (s)\t{column}\n1\t1\t2\t{cell}\n"})
    assert events(folder) == {"a.wav": [(1, 2, "event")]}
    write(folder, {"a.txt": f"Selection\tBegin Time (s)\tEnd Time (s)\t{column}\tBird (code)\n1\t1\t2\t{cell}\tx\n"})
    assert events(folder) == {"a.wav": [(1, 2, "x")]}


def test_the_texts_of_events(folder):
    texts = ["Great Tit", "Great Tit", "great  tit ", "wren; NaN;owl", "nocall", "None"]
    write(folder, {"a.txt": "".join(f"{n - 0.5}\t{n + 1}\t{text}\n" for n, text in enumerate(texts))})
    assert events(folder)["a.wav"] == [
        *[(0, 1, "Great Tit"), (0.5, 2, "Great Tit"), (1.5, 3, "Great Tit")],
        *[(2.5, 4, "owl"), (2.5, 4, "wren"), (4.5, 6, "event")],
    ]
    assert [label for *_, label in events(folder, labels="as_written")["a.wav"]] == list(map(str.strip, texts))


def test_a_few_shot_table_leaves_out_what_is_unknown(folder):
    rows = "a.wav,1,2,POS,UNK\na.wav,1.5,4,NEG,UNK\na.wav,5,6,NEG,NEG\na.wav,7,8,POS,POS\n"
    write(folder, {"a.csv": f"Audiofilename,Starttime,Endtime,OVEN,Grunt\n{rows}"})
    assert events(folder) == {"a.wav": [(1, 2, "OVEN"), (7, 8, "Grunt"), (7, 8, "OVEN")]}
    assert list(map(tuple, read_annotations(folder, ReadOptions()).judged("a.wav"))) == [(0, 2), (4, np.inf)]


def test_taking_holes_from_spans_agrees_with_sets():
    random = np.random.default_rng(0)
    for _ in range(200):
        span, *holes = (Annotation(*sorted(pair)) for pair in random.integers(20, size=(5, 2)).tolist())
        left = [time for piece in without([span], holes) for time in range(*piece)]
        assert left == sorted(set(range(*span)).difference(*(range(*hole) for hole in holes)))


def drawn(seed):
    random = np.random.default_rng(seed)
    edges = np.sort(random.choice(np.arange(1, 9000), 12, replace=False)).reshape(-1, 2).tolist()
    return [
        (start, end, str(random.choice(["wren", 'say "é" [2]!', "<x> & y", "IntervalTier"]))) for start, end in edges
    ]


@pytest.mark.parametrize("form", ["short_textgrid", "long_textgrid"])
@pytest.mark.parametrize("seed", range(3))
def test_textgrids_that_praatio_wrote(folder, form, seed):
    truth = [(start / 1000, end / 1000, label) for start, end, label in drawn(seed)]
    grid = textgrid.Textgrid()
    grid.addTier(textgrid.IntervalTier("notes", [(1, 2, "wind")], 0, 9))
    grid.addTier(textgrid.IntervalTier("Calls", truth, 0, 9))
    grid.save(str(folder / "a.TextGrid"), form, includeBlankSpaces=True)
    assert events(folder, label_column="calls") == {"a.wav": truth}


@pytest.mark.parametrize("seed", range(3))
def test_elan_files_that_pympi_wrote(folder, seed):
    document = pympi.Eaf()
    document.add_linked_file("file:///C:/field/a.wav", "./a.wav", time_origin=500)
    document.add_tier("calls")
    for start, end, label in drawn(seed):
        document.add_annotation("calls", start, end, label)
    document.to_file(str(folder / "session.eaf"))
    truth = [((start + 500) / 1000, (end + 500) / 1000, label) for start, end, label in drawn(seed)]
    assert events(folder) == {"a.wav": truth}

    document.add_linguistic_type("gloss", "Symbolic_Association", timealignable=False)
    document.add_tier("kind", "gloss", "calls")
    document.add_ref_annotation("kind", "calls", drawn(seed)[0][0], "alarm")
    document.to_file(str(folder / "session.eaf"))
    assert events(folder, label_column="kind") == {"a.wav": [(*truth[0][:2], "alarm")]}
    with pytest.raises(WavesmithError, match="which tier"):
        events(folder)


@pytest.mark.parametrize(
    ("audio", "labels", "belongs"),
    [
        ("audio/n.wav", "labels/n.txt", True),
        ("wav/n.wav", "by_ann/n.txt", True),
        ("A/n.wav", "A/annotations/n.txt", True),
        ("audio/A/n.wav", "labels/A/n.txt", True),
        ("A_audio/n.wav", "A_labels/n.txt", True),
        ("A/n.wav", "labels/n.txt", True),
        ("2024/A/n.wav", "found/A/n.txt", True),
        ("n.1.wav", "n.1.txt", True),
        ("A/n.wav", "B/n.txt", False),
        ("A/audio/n.wav", "B/labels/n.txt", False),
        ("audio/A/n.wav", "labels/B/n.txt", False),
        ("A/n.wav", "other/n.txt", False),
        ("n.wav", "n.2.txt", False),
    ],
)
@pytest.mark.parametrize("text", ["1\t2\tx\n", "filename,onset,offset,label\n{},1,2,x\n"])
def test_labels_belong_only_to_their_own_recording(tmp_path, audio, labels, belongs, text):
    for name in (audio, "other/m.wav"):
        write_wav(tmp_path / name, np.ones(10))
    write(tmp_path, {"other/m.txt": "", labels: text.format((tmp_path / labels).stem + ".wav")})
    assert events(tmp_path) == {"other/m.wav": []} | ({audio: [(1, 2, "x")]} if belongs else {})
    assert len(read_annotations(tmp_path, ReadOptions()).listing.problems) == (0 if belongs else 2)


def test_a_table_that_names_another_site_labels_nothing_here(tmp_path):
    write_wav(tmp_path / "A/n.wav", np.ones(10))
    write(tmp_path, {"events.csv": "path,start,end,label\nA/n.wav,1,2,x\nB/n.wav,3,4,x\n"})
    assert events(tmp_path) == events(tmp_path / "events.csv") == {"A/n.wav": [(1, 2, "x")]}


def test_a_stray_file_is_passed_over(folder):
    (folder / "notes.txt").write_text("12 °C\n", encoding="cp1252")
    write(folder, {"a.txt": "1\t2\tx\n"})
    read = read_annotations(folder, ReadOptions())
    assert len(read.marks["a.wav"]) == 1 and "notes.txt: is not UTF-8" in read.listing.warnings[0]


def test_a_recordings_own_regions_bound_no_other(folder):
    write_wav(folder / "b.wav", np.ones(10))
    write(folder, {"a.txt": "", "b.txt": "", "a.uem": "a 1 5 8\n"})
    read = read_annotations(folder, ReadOptions())
    assert [tuple(*read.judged(name)) for name in ("a.wav", "b.wav")] == [(5, 8), (0, np.inf)]


def test_an_event_table_gives_parts_and_groups(folder):
    write_wav(folder / "b.wav", np.ones(10))
    write(folder, {"e.csv": "path,start,end,label,group,split\na.wav,1,2,x,G,train\nb.wav,,,,H,Test\n"})
    recordings = read_annotations(folder, ReadOptions()).listing.recordings
    assert [(r.speaker, r.part) for r in recordings] == [("G", "train"), ("H", "test")]


def test_our_own_table_of_events_from_another_folder(folder):
    source = f"{folder / 'a.wav'}#channel=1"
    rows = [["a.wav#5-9", *event, 0.9, source] for event in [(5, 6, "=x"), (5, 6, "y"), (6, 7, ""), (7, 8, "unsure")]]
    write_csv(folder / "out/e.csv", ["path", "start", "end", "label", "confidence", "source_path"], rows)
    read = read_annotations(folder / "out/e.csv", ReadOptions())
    assert [(r.id, r.path, r.channel) for r in read.listing.recordings] == [("a.wav", str(folder / "a.wav"), 1)]
    assert events(folder / "out/e.csv") == {"a.wav": [(5, 6, "=x"), (5, 6, "y")]}
    assert list(map(tuple, read.judged("a.wav"))) == [(5, 7), (8, 9)]


FOUND = [Annotation(1, 2, "x", 0.9), Annotation(3, 4, "x", 0.8)]
BY_DETECT = {"a.txt": audacity_text(FOUND), "a.Table.1.selections.txt": raven_text(FOUND, 8000)}


@pytest.mark.parametrize("corrected", BY_DETECT)
def test_of_detects_two_files_the_corrected_one_counts(folder, corrected):
    for name, text in BY_DETECT.items():
        Guard([], False).write(folder / name, text, "a")
    write(folder, {corrected: BY_DETECT[corrected].replace("x", "y", 1)})
    assert events(folder) == {"a.wav": [(1, 2, "y"), (3, 4, "x")]}


def test_copies_of_them_are_told_apart_only_where_that_is_sure(folder):
    write(folder, BY_DETECT | {"a.txt": audacity_text(FOUND[1:])})
    assert events(folder) == {"a.wav": [(3, 4, "x")]}
    write(folder, {"a.txt": BY_DETECT["a.txt"].replace("x", "y", 1)})
    with pytest.raises(WavesmithError, match="different events"):
        events(folder)
    os.utime(folder / "a.Table.1.selections.txt", (0, 0))
    assert events(folder) == {"a.wav": [(1, 2, "y"), (3, 4, "x")]}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "has no labels"),
        ({"a.txt": "1\t2\tx\n3\t2\tx\n"}, "a.txt, line 2: the event ends at 2"),
        ({"a.txt": "1\t2\tx\nsoon\t2\tx\n"}, "line 2: 'soon' is not a time"),
        ({"a.txt": "1\t2\tx\n", "a.Table.1.selections.txt": FORMS["a.Table.1.selections.txt"]}, "different events"),
        ({"a.txt": RAVEN.replace("Species", "Kind") + "1\tS\t1\t1\t2\t0\tx\ty\n"}, "which column.*: kind, notes"),
        ({"e.csv": "file,start,end,bird\na.wav,1,2,x\n"}, "which column.*: bird"),
        ({"a.TextGrid": TEXTGRID}, "cut short"),
        ({"a.csv": "Starttime,Endtime,Q\n1,2,POS\n3,4,P0S\n5,6,UNK\n"}, "line 3: 'P0S' is not POS"),
        ({"a.eaf": "<ANNOTATION_DOCUMENT><TIER"}, "cut short"),
        ({"a.txt": "1.o\t2\tx\n3\t4\tx\n"}, "line 1: '1.o' is not a time"),
        ({"a.txt": "1.o\t2\tx\n"}, "no timed labels were found in a.txt"),
        ({"a.txt": "1\t2\t500\t8000\tx\n"}, "Which column holds the labels"),
        ({"e.tsv": "filename\tonset\toffset\tevent_label\na.wav\t\t2\tx\n"}, "line 2: '' is not a time"),
        ({"e.tsv": "filename\tonset\toffset\tevent_label\na.wav\t\t\tx\n"}, "line 2: has the label x, and no onset"),
        ({"e.tsv": "filename\tonset\toffset\tevent_label\n\t1\t2\tx\n"}, "line 2: names no recording"),
        ({"a.csv": "start,end,label\n1,2,0.51\n3,4,0.62\n"}, "labels are measurements"),
        ({"a.txt": "1\t2\ta\n3\t4\tA\n"}, "letter case may carry meaning"),
        ({"e.csv": "path,start,end\nA/a.wav,1,2\nB/a.wav,1,2\n"}, "in both a and b"),
    ],
)
def test_what_is_wrong_or_unclear_is_named(folder, files, message):
    for name, text in files.items():
        (folder / name).write_text(text)
    with pytest.raises(WavesmithError, match=message):
        read_annotations(folder, ReadOptions(labels="auto"))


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


def test_of_files_that_agree_the_last_gives_the_times_as_in_stored_runs(tmp_path):
    write_wav(tmp_path / "a.wav", np.zeros(48_000))
    (tmp_path / "a.txt").write_text("0.5002\t1.25\twren\n")
    (tmp_path / "events.csv").write_text("filename,start,end,label\na.wav,0.5,1.25,wren\n")
    assert [mark.start for mark in read_annotations(tmp_path, ReadOptions()).marks["a.wav"]] == [0.5]
