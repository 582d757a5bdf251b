import csv
import json
import shutil
from itertools import product

import numpy as np
import pytest
from scipy.io import wavfile

import wavesmith
from support import SMALL_CLASSIFIER, set_flags
from wavesmith.audio.synthetic import write_wav
from wavesmith.data.corpus import load_corpus
from wavesmith.data.groups import with_groups
from wavesmith.models.store import read_model
from wavesmith.tasks.speaker.split import with_speakers, without_shared_recordings

QUICK = {"steps": 2, "settings": SMALL_CLASSIFIER | {"validation.count": 1}, "device": "cpu"}
FLAGS = ["--steps", 2, *set_flags(QUICK["settings"])]
PEOPLE = ["ann", "bob", "cyd", "dee"]
PITCHES = {"low": 0.1, "high": 0.9, "mid": 0.4}


def write(folder, names):
    for name in names:
        noise = np.random.default_rng(list(name.encode())).normal(0, 0.02, 8000)
        write_wav(folder / name, 0.2 * np.sin(np.arange(8000) * PITCHES.get(name.split("/")[0], 0.2)) + noise)
    return folder


def named(people, labels=("low", "high"), takes=range(3)):
    return [f"{label}/{who}_{label}_{take}.wav" for who, label, take in product(people, labels, takes)]


def write_table(path, header, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header.split(","), *rows])
    return path


def test_a_field_of_the_names_keeps_speakers_apart_and_checks_test_data(cli, tmp_path):
    pytest.importorskip("torch")
    run = tmp_path / "run"
    code, output, errors = cli("train", "classifier", write(tmp_path / "data", named(PEOPLE)), "--out", run, *FLAGS)
    assert code == 0 and "Groups: 4, from field 1 of 3" in errors and "may not hold" not in output
    seen = read_model(run).card.seen_speakers
    assert sorted(seen["training"] + seen["validation"]) == PEOPLE
    assert "leak" not in wavesmith.evaluate(run, write(tmp_path / "new", named(["eve"])))["warning_kinds"]
    again = write(tmp_path / "again", named([seen["training"][0].upper()], takes=[7, 8]))
    output = cli("evaluate", run, again, "--predictions", tmp_path / "rows.csv")[1]
    assert "leaked" in output.splitlines()[0] and "Leaked" in (run / "report.html").read_text()
    assert (tmp_path / "rows.csv").read_text().splitlines()[0].endswith(",source_path")


def test_with_no_groups_the_headline_says_so(cli, tmp_path):
    pytest.importorskip("torch")
    data = write(tmp_path / "data", named(PEOPLE))
    output = cli("train", "classifier", data, "--out", tmp_path / "run", "--ignore-names", *FLAGS)[1]
    assert "95% interval" in output.splitlines()[0] and "may not hold for new subjects" in output.splitlines()[0]
    assert "May not hold for new subjects" in (tmp_path / "run/report.html").read_text()
    assert read_model(tmp_path / "run").card.seen_speakers["training"] == []


@pytest.mark.parametrize(
    ("pattern", "groups"),
    [
        ("(site.)", ["siteA", "siteB"]),
        ("^([^/]+)/", ["siteA", "siteB"]),
        ("^[^/]+", ["siteA", "siteB"]),
        ("^([^_]+)_", ["20240501", "20240502"]),
        (r"_(\d+)", ["053000", "060000"]),
    ],
)
def test_a_pattern_sees_the_whole_id_and_keeps_its_meaning_in_a_name(pattern, groups, tmp_path):
    corpus = load_corpus(write(tmp_path, ["siteA/20240501_053000.wav", "siteB/20240502_060000.wav"]))
    assert [recording.speaker for recording in with_groups(corpus, pattern).recordings] == groups


def test_a_pattern_that_misses_a_name_does_not_take_its_folder_instead(tmp_path):
    corpus = load_corpus(write(tmp_path, ["dog_bark/ann_1.wav", "dog_bark/odd.wav"]))
    with pytest.raises(wavesmith.WavesmithError, match=r"finds nothing in dog_bark/odd\.wav"):
        with_groups(corpus, "^([^_]+)_")


@pytest.fixture
def divided(tmp_path):
    parts = {"ann": "train", "bob": "train", "cyd": "train", "dee": "valid", "eve": "test"}
    write(tmp_path / "data", named(parts))
    rows = [(name, name.split("/")[0], part) for who, part in parts.items() for name in named([who])]
    return write_table(tmp_path / "data/all.csv", "path,label,split", rows)


def test_a_split_column_divides_training_folds_and_evaluation(divided, tmp_path):
    pytest.importorskip("torch")
    result = wavesmith.train("classifier", divided, out=tmp_path / "run", folds=2, **QUICK)
    assert read_model(tmp_path / "run").card.seen_speakers == {"training": PEOPLE[:3], "validation": ["dee"]}
    assert result["recordings"] == 18
    tested = wavesmith.evaluate(tmp_path / "run", divided)
    assert tested["recordings"] == 6 and "leak" not in tested["warning_kinds"]


def test_a_run_of_format_2_resumes_with_its_old_split(divided, tmp_path):
    pytest.importorskip("torch")
    run = tmp_path / "run"
    as_then = {"data.legacy_split": True, "data.name_field": "none"}
    wavesmith.train("classifier", divided, out=run, **QUICK | {"settings": QUICK["settings"] | as_then})
    identity = json.loads((run / "run.json").read_text())
    assert sum(side["recordings"] for side in identity["summary"].values()) == 30
    del identity["settings"]["data"]["legacy_split"], identity["settings"]["data"]["name_field"]
    (run / "run.json").write_text(json.dumps(identity | {"format": 2}))
    assert wavesmith.train("classifier", divided, out=run, **QUICK | {"steps": 3})["steps"] == 3


@pytest.mark.parametrize("multi_label", [False, True])
def test_a_class_that_its_fold_could_not_learn_is_left_out_and_named(multi_label, tmp_path):
    pytest.importorskip("torch")
    data = write(tmp_path / "data", named(PEOPLE) + named(["ann"], ["mid"]))
    options = {"folds": 2, "group_pattern": "^(.*?)_", "multi_label": multi_label}
    result = wavesmith.train("classifier", data, out=tmp_path / "run", **options, **QUICK)
    assert result["unlearnt"] == ["mid"] and result["left_out"][0].startswith("mid, with every clip in one fold")
    learnt = [result["classes"][label] for label in ("low", "high")]
    assert result["macro_f1"] == pytest.approx(np.mean([scores["f1"] for scores in learnt]))
    if not multi_label:
        assert result["balanced_accuracy"] == pytest.approx(np.mean([scores["recall"] for scores in learnt]))
    assert len((tmp_path / "run/predictions.csv").read_text().splitlines()) == 1 + 27


def test_the_other_side_of_a_validation_call_is_not_trained_on(tmp_path):
    for call in range(4):
        noise = np.random.default_rng(call).normal(0, 0.1, (8000, 2)).astype(np.float32)
        wavfile.write(tmp_path / f"{call}.wav", 16_000, noise)
    rows = [(f"{call}.wav", side, f"caller{call}" if side else "agent") for call, side in product(range(4), (0, 1))]
    corpus = with_speakers(load_corpus(write_table(tmp_path / "calls.csv", "path,channel,speaker", rows)))
    training = without_shared_recordings(corpus.select(range(7)), corpus.select([7]))
    assert [recording.id for recording in training.recordings] == [r.id for r in corpus.recordings[:6]]


def test_a_detector_with_two_sites_holds_out_whole_recordings_and_says_that_they_leak(calls, tmp_path):
    pytest.importorskip("torch")
    for number, audio in enumerate(sorted(calls.glob("*.wav"))[:6]):
        for file in (audio, audio.with_suffix(".txt")):
            folder = tmp_path / f"data/site{'AB'[number % 2]}"
            folder.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, folder)
    small = {"encoder.channels": 16, "encoder.blocks": 1, "batch.size": 2, "validation.count": 1}
    result = wavesmith.train(
        "detector", tmp_path / "data", out=tmp_path / "run", group_pattern="(site.)", steps=2, settings=small
    )
    heard = read_model(tmp_path / "run").extras
    assert not np.intersect1d(heard["training_digests"], heard["validation_digests"]).size
    assert "leak" in result["warning_kinds"]
