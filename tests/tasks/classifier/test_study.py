"""Verdicts that cannot flatter, the figures that a paper needs, and several labels a clip."""

import csv
import json
import shutil

import numpy as np
import pytest
from sklearn import metrics as sklearn

import wavesmith
from support import SMALL_CLASSIFIER, set_flags, small_whisper
from wavesmith.audio.decode import read_audio
from wavesmith.audio.synthetic import write_wav

SMALL = set_flags(SMALL_CLASSIFIER)


def write_sheet(path, rows):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return path


def read_sheet(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def rows_of(folder):
    return [
        {
            "path": path,
            "label": path.parts[-3],
            "subject": path.parts[-2],
            "Site": "Nn"[n % 2] if n % 8 < 4 else "=S",
            "confidence": n,
        }
        for n, path in enumerate(sorted(folder.rglob("*.wav")))
    ]


@pytest.fixture(scope="module")
def trained(words, tmp_path_factory):
    run = tmp_path_factory.mktemp("classifier") / "run"
    wavesmith.train("classifier", words, out=run, steps=20, settings=SMALL_CLASSIFIER)
    return run


@pytest.fixture
def run(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "run")


def test_a_model_that_learned_nothing_says_so_and_blames_no_label(cli, words, tmp_path):
    random = np.random.default_rng(0)
    rows = [row | {"label": random.choice(["hungry", "tired"], p=[0.8, 0.2])} for row in rows_of(words)]
    sheet = write_sheet(tmp_path / "sheet.csv", rows)
    code, output, _ = cli("train", "classifier", sheet, "--out", tmp_path / "run", "--steps=2", "--folds=2", *SMALL)
    assert code == 0 and output.startswith("Balanced accuracy") and "likely to be wrong" not in output
    page = (tmp_path / "run/report.html").read_text()
    for text in (output, page):
        assert "Not shown to beat chance" in text and "Always saying hungry" in text
    assert "wrongly labelled" not in page and "speakers" not in page.partition("All ")[0]
    assert "Cross-validated: the clips on which" in page


def test_the_page_says_what_was_left_out_and_which_classes_went(words, tmp_path):
    rows = [
        row | {"path": f"gone/{n}.wav"} if row["label"] > "word1" or not n else row
        for n, row in enumerate(rows_of(words))
    ]
    wavesmith.train(
        "classifier", write_sheet(tmp_path / "s.csv", rows), out=tmp_path / "run", steps=1, settings=SMALL_CLASSIFIER
    )
    page = (tmp_path / "run/report.html").read_text()
    assert all(part in page for part in ("33 of the 64 rows", "every clip of word2 (16), word3 (16)", "1 of 16 word0"))


def test_a_leaked_evaluation_never_leads_the_page(run, words, new_words):
    def opening():
        return (run / "report.html").read_text().partition('class="opening"')[2].partition("</section>")[0]

    wavesmith.evaluate(run, words)
    assert "On validation data" in opening() and "Leaked" in (run / "report.html").read_text()
    assert wavesmith.evaluate(run, new_words)["beats_chance"]
    wavesmith.evaluate(run, words)
    assert f"Evaluated on {new_words.name}:" in opening() and "Beats chance" in opening()


def test_runs_are_compared_on_like_figures_with_a_paired_interval(run, words, new_words, tmp_path):
    settings = SMALL_CLASSIFIER | {"output.spectrum_model": False}
    wavesmith.train("classifier", words, out=tmp_path / "untrained", steps=0, settings=settings)
    for model in (run, tmp_path / "untrained"):
        wavesmith.evaluate(model, new_words)
    page = wavesmith.report(tmp_path / "untrained", run, out=tmp_path / "both.html").read_text()
    assert "<td>better</td>" in page.partition("On validation data")[0] and "paired" in page


def test_figures_by_column_and_subject_agree_with_the_predictions(cli, run, new_words, tmp_path):
    sheet = write_sheet(tmp_path / "sheet.csv", rows_of(new_words))
    command = ["evaluate", run, sheet, "--by", "site", "--by-subject", "--predictions", tmp_path / "p.csv"]
    assert "By site:" in cli(*command)[1]
    result = json.loads(cli(*command, "--json")[1])
    rows = read_sheet(tmp_path / "p.csv")
    assert {row["site"] for row in rows} == {"N", "n", "'=S"} and rows[3]["sheet_confidence"] == "3"
    for label, scores in result["classes"].items():
        area = sklearn.roc_auc_score(
            [r["label"] == label for r in rows], [float(r[f"probability_{label}"]) for r in rows]
        )
        assert scores["roc_auc"] == pytest.approx(area, abs=0.01)
    north = [row["label"] == row["predicted"] for row in rows if row["site"].upper() == "N"]
    assert list(result["subgroups"]["site"]) == ["=S", "N"] and result["subgroups"]["site"]["N"]["accuracy"] == np.mean(
        north
    )
    assert "ROC curves" in (run / "report.html").read_text()
    assert "has no such column" in cli("evaluate", run, sheet, "--by", "age")[2]
    assert cli("evaluate", run, sheet, "--predictions", sheet)[0] == 2


def test_a_subjects_clips_are_pooled(run, new_words, tmp_path):
    rows = [row | {"subject": f"{row['label']}-{n % 2}"} for n, row in enumerate(rows_of(new_words))]
    result = wavesmith.evaluate(
        run, write_sheet(tmp_path / "s.csv", rows), by_subject=True, predictions=tmp_path / "p.csv"
    )
    pooled = {}
    for row in read_sheet(tmp_path / "p.csv"):
        pooled.setdefault(row["group"], []).append([float(row[f"probability_word{n}"]) for n in range(4)])
    right = [f"word{np.mean(own, 0).argmax()}" == name[:5] for name, own in pooled.items()]
    assert (result["by_subject"]["recordings"], result["by_subject"]["accuracy"]) == (8, np.mean(right))


def test_classify_writes_probabilities_and_columns_and_may_be_unsure(cli, run, new_words, tmp_path):
    sheet = write_sheet(tmp_path / "sheet.csv", rows_of(new_words))
    command = ["classify", run, sheet, "--out", tmp_path / "out.csv", "--probabilities", "--keep-columns"]
    assert cli(*command)[0] == 0
    least = np.median([float(row["confidence"]) for row in read_sheet(tmp_path / "out.csv")])
    assert cli(*command, "--unsure-below", least)[0] == 0
    rows = read_sheet(tmp_path / "out.csv")
    assert all((row["label"] == "unsure") == (float(row["confidence"]) < least) for row in rows)
    assert rows[0]["sheet_label"] == "word0" and rows[0]["subject"] == "synthetic100"
    assert sum(float(rows[0][f"probability_word{n}"]) for n in range(4)) == pytest.approx(1, abs=1e-5)
    (tmp_path / "out.csv").write_text("path,label,confidence,notes\r\n")
    assert cli(*command)[0] == 2


def test_python_may_be_unsure_too(run, new_words):
    model = wavesmith.load(run)
    path = min(new_words.rglob("*.wav"))
    sure = model.classify(path)
    unsure = model.classify(path, unsure_below=1)
    assert (unsure.label, unsure.probabilities) == ("unsure", sure.probabilities)
    assert model.classify(path, unsure_below=sure.confidence) == sure
    assert [prediction.label for prediction in model.classify_all(path, unsure_below=1).values()] == ["unsure"]
    (windows,) = model.classify_windows(path, seconds=0.5, unsure_below=1).values()
    assert {window.prediction.label for window in windows if window.prediction} == {"unsure"}
    with pytest.raises(wavesmith.WavesmithError, match="from 0 to 1"):
        model.classify(path, unsure_below=80)


@pytest.mark.parametrize("cause", ["sample rate", "length", "loudness", None])
def test_a_label_that_the_recording_gives_away_is_warned_of(tmp_path, cause):
    random = np.random.default_rng(0)
    for number in range(40):
        odd = number % 2
        rate = 8000 if odd and cause == "sample rate" else 16000
        seconds = random.uniform(0.3, 0.5) + 0.3 * odd * (cause == "length")
        level = random.uniform(0.01, 0.03) * (1 + 4 * odd * (cause == "loudness"))
        write_wav(tmp_path / f"data/{odd}/{number}.wav", level * random.normal(size=int(rate * seconds)), rate)
    result = wavesmith.train("classifier", tmp_path / "data", out=tmp_path / "run", steps=0, settings=SMALL_CLASSIFIER)
    assert [w.partition(" alone")[0] for w in result["warnings"] if "alone" in w] == [f"A clip's {cause}"] * bool(cause)


@pytest.fixture(scope="module")
def tagged(words, tmp_path_factory):
    """Voices, with or without a whistle and a hum."""
    folder = tmp_path_factory.mktemp("tagged")
    random = np.random.default_rng(0)
    rows = []
    for number, path in enumerate(sorted(words.rglob("*.wav"))):
        samples = read_audio(path).astype(float)
        has = dict(zip(("hum", "whistle"), random.random(2) < 0.5, strict=True))
        for hertz, is_there in zip((60, 6000), has.values(), strict=True):
            samples += is_there * 0.1 * np.sin(2 * np.pi * hertz / 16000 * np.arange(len(samples)))
        write_wav(folder / f"{number}.wav", samples)
        label = "; ".join(name for name in has if has[name])
        rows.append(
            {"path": f"{number}.wav", "label": label, "subject": path.parts[-2]} | {k: int(v) for k, v in has.items()}
        )
    return write_sheet(folder / "sheet.csv", rows)


def test_several_labels_train_cross_validate_classify_and_export(cli, tagged, tmp_path):
    run = tmp_path / "run"
    assert "--multi-label" in cli("train", "classifier", tagged, "--out", tmp_path / "one", "--steps=0", *SMALL)[2]
    flags = ["--multi-label", "--steps=50", "--folds=2", *SMALL, "--set=refusal.enabled=true"]
    code, output, _ = cli("train", "classifier", tagged, "--out", run, *flags)
    assert code == 0 and output.startswith("Macro F1") and "Beats chance" in output
    model = wavesmith.load(run)
    rows = read_sheet(tagged)
    found = model.classify_all(tagged)
    assert np.mean([found[row["path"]].label == row["label"].replace(" ", "") for row in rows]) > 0.9
    thresholds = json.loads((run / "model/model.json").read_text())["thresholds"]
    for prediction in found.values():
        assert prediction.labels == tuple(k for k, p in prediction.probabilities.items() if p >= thresholds[k])
    assert model.evaluate(tagged)["recordings"] == 64
    assert wavesmith.export_model(run, out=tmp_path / "onnx")["stages"]["float"]["metric"] > 0.9


def test_a_column_for_each_label_and_a_released_encoder(cli, tagged, tmp_path):
    sheet = write_sheet(tagged.with_name("columns.csv"), [row | {"label": "x"} for row in read_sheet(tagged)])
    flags = ["--label-columns", "hum, whistle", "--init", small_whisper(tmp_path / "whisper"), "--freeze", "--steps=1"]
    assert cli("train", "classifier", sheet, "--out", tmp_path / "run", *flags)[0] == 0
    result = wavesmith.evaluate(tmp_path / "run", sheet)
    assert result["labels"] == ["hum", "whistle"] and result["classes"]["whistle"]["roc_auc"] > 0.95
