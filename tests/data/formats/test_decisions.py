import csv

import pytest

from wavesmith.data.formats.decisions import Decision, Draw, decisions_path, decisions_table, read_review
from wavesmith.data.formats.results import read_results
from wavesmith.errors import WavesmithError
from wavesmith.files import write_csv

EVENTS = ["path", "start", "end", "label", "confidence", "source_path"]


def events(folder, count=4):
    rows = [["a.wav", n, n + 0.5, "=robin", 0.9 - n / 10, folder / "a.wav"] for n in range(count)]
    write_csv(folder / "found.csv", EVENTS, rows)
    return folder / "found.csv"


def decide(table):
    review = read_review(table)
    rows = review.results.rows
    review.decisions = {
        0: Decision(rows[0]._replace(end=0.75), rows[0], "yes", Draw(2, 4)),
        1: Decision(rows[1]._replace(label="wren"), rows[1], "yes"),
        2: Decision(rows[2], rows[2], "no"),
        4: Decision(rows[0]._replace(start=9.0, end=9.5, score=None, cells={}), None, "yes"),
    }
    write_csv(decisions_path(table), *decisions_table(review))


@pytest.mark.parametrize(
    ("header", "kind"),
    [
        ("path,start,end,score", "hits"),
        ("path,start,end,score,label", "hits"),
        ("path,start,end,label,confidence", "events"),
        ("path,label,confidence,start,end", "classes"),
        ("path,label,confidence,speaker", "classes"),
        ("path,score,anomalous,label", "anomalies"),
        ("path,value", "values"),
        ("path,start,end,speaker", "turns"),
        ("path,name,score,start,end", "turns"),
        ("path,name,score", "names"),
        ("label,speaker,seconds,recordings,path,start,end", "names"),
    ],
)
def test_the_columns_say_what_a_table_holds(tmp_path, header, kind):
    (tmp_path / "t.csv").write_text(f"{header},source_path\n")
    assert read_results(tmp_path / "t.csv").kind == kind


def test_decisions_are_an_ordinary_table_and_come_back(tmp_path):
    table = events(tmp_path)
    decide(table)
    with (tmp_path / "found.reviewed.csv").open() as file:
        written = [(r["start"], r["end"], r["label"], r["verdict"], r["sample"]) for r in csv.DictReader(file)]
    assert written == [
        ("0.0", "0.75", "'=robin", "yes", "2"),
        ("1.0", "1.5", "wren", "yes", ""),
        ("2.0", "2.5", "'=robin", "no", ""),
        ("9.0", "9.5", "'=robin", "yes", ""),
    ]
    for given in (table, decisions_path(table)):
        review = read_review(given)
        assert {index: own.is_right for index, own in review.decisions.items()} == {
            0: True,
            1: False,
            2: False,
            4: None,
        }
        assert review.decisions[0].draw == Draw(2, 4)
        corrected = [(row.start, row.end, row.label) for row in review.corrected()]
        assert corrected == [(0, 0.75, "=robin"), (1, 1.5, "wren"), (3, 3.5, "=robin"), (9, 9.5, "=robin")]


def test_decisions_follow_their_rows_into_a_rewritten_table(tmp_path):
    table = events(tmp_path)
    decide(table)
    header, *lines = table.read_text().splitlines()
    table.write_text("\n".join([header, lines[3], lines[2], lines[0]]))
    verdicts = {index: (own.row.start, own.verdict) for index, own in read_review(table).decisions.items()}
    assert verdicts == {2: (0, "yes"), 1: (2, "no"), 3: (1, "yes"), 4: (9, "yes")}


def test_a_slip_in_a_table_is_named(tmp_path):
    (tmp_path / "t.csv").write_text("path,start,end,score\na.wav,1,2,0.5\na.wav,3,4,high\n")
    with pytest.raises(WavesmithError, match=r"t\.csv, line 3: its score, 'high'"):
        read_results(tmp_path / "t.csv")
