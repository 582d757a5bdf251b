import numpy as np
import pytest

import wavesmith
from wavesmith.audio.synthetic import write_wav
from wavesmith.data.corpus import load_corpus
from wavesmith.data.names import kind_of_measure, name_key, rule_for_test
from wavesmith.data.recording import ReadOptions
from wavesmith.data.sources import list_recordings
from wavesmith.errors import WavesmithError


def manifest(folder, cells, column="label"):
    rows = "".join(f"{number}.wav,{cell}\n" for number, cell in enumerate(cells))
    (folder / "list.csv").write_text(f"path,{column}\n{rows}", encoding="utf-8")
    return folder / "list.csv"


def read(folder, cells, rule="auto", column="label"):
    listing = list_recordings(manifest(folder, cells, column), ReadOptions(labels=rule))
    return [getattr(recording, column) for recording in listing.recordings]


@pytest.mark.parametrize("column", ["label", "speaker"])
@pytest.mark.parametrize(
    "cells",
    [
        ["Ann", "ann", "Ann ", "ANN", "Ann"],
        ["no", "No", "NO", "no"],
        ["wren", "WREN", "\uff57ren"],
        ["Great Tit", "great  tit", "Great\u00a0Tit", "GreatTit", "Great Tit"],
    ],
)
def test_spaces_and_letter_case_make_no_new_name(tmp_path, cells, column):
    assert read(tmp_path, cells, column=column) == [cells[0]] * len(cells)


def test_a_stray_full_stop_is_named(tmp_path):
    assert "wren. and wren" in list_recordings(manifest(tmp_path, ["wren", "wren."])).warnings[0]


def test_a_space_between_numbers_counts():
    assert name_key("1 23") != name_key("12 3")


@pytest.mark.parametrize("cells", [["a", "a", "A"], ["syl_a", "syl_a", "syl_A"], ["b2", "b2", "B2"]])
def test_where_case_may_carry_meaning_the_user_chooses(tmp_path, cells):
    with pytest.raises(WavesmithError, match=r"keep_case.*ignore_case"):
        read(tmp_path, cells)
    assert read(tmp_path, cells, "keep_case") == cells
    assert read(tmp_path, cells, "ignore_case") == [cells[0]] * 3


def test_each_of_several_labels_is_respelled(tmp_path):
    assert read(tmp_path, ["dog", "dog", "Dog; cat;nan"]) == ["dog", "dog", "dog;cat"]


def test_missing_values_are_no_class_unless_that_is_asked_for(tmp_path):
    cells = ["None", "nan", "NaN", "#N/A", "none", "NA"]
    assert read(tmp_path, cells) == ["", "", "", "", "none", "NA"]
    assert "missing value" in list_recordings(tmp_path / "list.csv").warnings[0]
    assert read(tmp_path, cells, "as_written") == cells


def test_from_arrays_leaves_none_and_nan_unlabelled():
    clips = np.random.default_rng(0).normal(0, 0.1, (5, 4000))
    data = wavesmith.from_arrays(clips, labels=["a", None, float("nan"), np.float32("nan"), np.int64(3)])
    assert [recording.label for recording in load_corpus(data).recordings] == ["a", "", "", "", "3"]


def test_a_stored_model_keeps_its_classes():
    assert rule_for_test(None, ["Dog", "dog"]) == rule_for_test(None, ["None", "mild"]) == "as_written"
    assert rule_for_test(None, ["a", "b"]) == rule_for_test("auto", ["a", "b"]) == "ignore_case"
    assert rule_for_test("keep_case", ["a", "A"]) == "keep_case"


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (range(1200, 1900, 10), "measurements"),
        (["0.5588", "0,61", "1e-3"], "measurements"),
        (["2024/5/1", "01.05.2024", "2024-05-01 05:30:00"] * 9, "dates or times"),
        (["05:30:01.5", "0:03"], "dates or times"),
        (range(50), None),
        (["0.0", "1.0"], None),
        (["0.5", "1", "1.5"] * 9, None),
        ([*range(1000, 9000, 100)] * 9, None),
        (["0.5", "wren"], None),
    ],
)
def test_measurements_are_told_from_numbered_classes(values, kind):
    assert kind_of_measure(list(map(str, values))) == kind


@pytest.mark.parametrize(
    ("cells", "cause"), [(range(1200, 1800, 50), "train regressor"), (["a", "b", "a;b"], "several labels")]
)
def test_a_classifier_refuses_what_are_not_classes(tmp_path, cells, cause):
    pytest.importorskip("torch")
    for number in range(len(cells)):
        write_wav(tmp_path / f"data/{number}.wav", np.random.default_rng(number).normal(0, 0.1, 4000))
    with pytest.raises(WavesmithError, match=cause):
        wavesmith.train("classifier", manifest(tmp_path / "data", cells), out=tmp_path / "run", steps=1)
