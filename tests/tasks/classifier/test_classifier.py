import csv
import json
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import wavesmith
from support import NO_REFUSAL, last_weights, set_flags
from toy import records
from wavesmith.audio.decode import read_audio
from wavesmith.audio.synthetic import write_wav
from wavesmith.data.corpus import load_corpus
from wavesmith.data.groups import with_groups
from wavesmith.data.labels import with_labels
from wavesmith.data.splits import assign_folds, hold_out
from wavesmith.models.store import read_model
from wavesmith.windows import sliding_windows

SMALL = {"encoder.channels": 16, "encoder.pooled": 32, "batch.size": 16, "data.group_pattern": "^(s[0-9]+)_"}
SMALL |= NO_REFUSAL
DEEPSPEECH = {"encoder.conv_channels": 2, "encoder.hidden": 16, "batch.size": 8, "optimiser.rate": 0.01}
SWEEPS = {"=rise": (500, 1500), "007": (1500, 500), "hum": (250, 250)}


def sweep(label, seconds, random):
    """Rising and falling tones share a spectrum, so only a model of time can tell them apart."""
    low, high = np.array(SWEEPS[label]) * random.uniform(0.9, 1.1)
    hertz = low + (high - low) * (np.arange(int(16000 * seconds)) / 4000 % 1)
    return 0.2 * np.sin(2 * np.pi * np.cumsum(hertz) / 16000) + 0.01 * random.standard_normal(len(hertz))


def write_sounds(folder, sources, labels=SWEEPS):
    for source in sources:
        random = np.random.default_rng(source)
        for label in labels:
            for take in range(2):
                write_wav(folder / label / f"s{source}_{take}.wav", sweep(label, random.uniform(0.25, 1), random))
    return folder


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def sounds(tmp_path_factory):
    return write_sounds(tmp_path_factory.mktemp("sounds"), range(9))


@pytest.fixture(scope="module")
def new_sounds(tmp_path_factory):
    return write_sounds(tmp_path_factory.mktemp("new_sounds"), range(20, 24))


@pytest.fixture(scope="module")
def run(sounds, tmp_path_factory):
    folder = tmp_path_factory.mktemp("classifier")
    wavesmith.train("classifier", sounds, out=folder, steps=80, settings=SMALL | {"loss.log_confusion": True})
    return folder


@pytest.fixture(scope="module")
def deepspeech_run(sounds, tmp_path_factory):
    folder = tmp_path_factory.mktemp("deepspeech")
    wavesmith.train("classifier", sounds, out=folder, preset="deepspeech2-small", steps=60, settings=DEEPSPEECH)
    return folder


@pytest.fixture
def train(cli, tmp_path):
    return lambda data, *flags: cli("train", "classifier", data, "--out", tmp_path / "run", *set_flags(SMALL), *flags)


def test_it_learns_and_reports_every_figure(cli, run, new_sounds):
    figures = json.loads(cli("evaluate", run, new_sounds, "--json")[1])
    assert figures["accuracy"] > 0.9 and figures["macro_f1"] > 0.9 and "only 4 group" in figures["warnings"][0]
    assert figures["accuracy_interval"][0] < 0.9 and np.sum(figures["confusion"]) == 24
    assert figures["classes"]["007"]["support"] == 8 and "taken for" in cli("evaluate", run, new_sounds)[1]
    assert np.sum(records(run, "train")[-1]["confusion"]) == 10 * 16
    assert {"loss", "accuracy", "confusion"} <= records(run, "validation")[-1].keys()


def test_classify_writes_a_safe_csv_and_goes_on_past_a_bad_file(cli, run, new_sounds, tmp_path):
    folder = shutil.copytree(new_sounds, tmp_path / "clips")
    (folder / "bad.wav").write_text("nonsense")
    code, _, errors = cli("classify", run, folder, "--out", tmp_path / "out.csv")
    rows = {row["path"]: row for row in read_csv(tmp_path / "out.csv")}
    assert code == 0 and "bad.wav" in errors and len(rows) == 24
    assert rows["'=rise/s20_0.wav"]["label"] == "'=rise" and rows["007/s20_0.wav"]["label"] == "007"
    alone = wavesmith.load(run).classify(read_audio(folder / "hum/s21_1.wav"))
    assert float(rows["hum/s21_1.wav"]["confidence"]) == pytest.approx(alone.confidence, abs=1e-4)


def test_a_long_recording_is_labelled_window_by_window(cli, run, tmp_path):
    random = np.random.default_rng(0)
    write_wav(
        tmp_path / "long.wav", np.concatenate([sweep("hum", 2, random), np.zeros(16000), sweep("007", 1.5, random)])
    )
    assert cli("classify", run, tmp_path / "long.wav", "--window", 1, "--out", tmp_path / "out.csv")[0] == 0
    found = [(float(row["start"]), float(row["end"]), row["label"]) for row in read_csv(tmp_path / "out.csv")]
    assert found == [(0, 1, "hum"), (1, 2, "hum"), (2, 3, ""), (3, 4, "007"), (3.5, 4.5, "007")]


@given(sizes=st.lists(st.integers(0, 30), min_size=1, max_size=6), size=st.integers(1, 12), hop=st.integers(1, 12))
def test_sliding_windows_match_slicing(sizes, size, hop):
    samples = np.arange(sum(sizes))
    hop = min(hop, size)
    last = max(len(samples) - size, 0)
    starts = sorted({*range(0, last + 1, hop), last}) if len(samples) else []
    found = [window[:2] for window in sliding_windows(np.split(samples, np.cumsum(sizes)), size, hop, align_end=True)]
    assert [(start, list(piece)) for start, piece in found] == [(s, list(samples[s : s + size])) for s in starts]


def test_splits_keep_groups_and_identical_audio_together(sounds, tmp_path):
    folder = shutil.copytree(sounds, tmp_path / "data")
    shutil.copy(folder / "hum/s0_0.wav", folder / "hum/s5_9.wav")
    corpus = with_groups(load_corpus(folder), "^s(.)_")
    placed = set(zip((r.speaker for r in corpus.recordings), assign_folds(corpus, 8), strict=True))
    assert len(placed) == 9 and dict(placed)["0"] == dict(placed)["5"]
    training, validation = ({r.speaker for r in part.recordings} for part in hold_out(corpus, 0.25, "classes"))
    assert len(validation) in (2, 3) and not training & validation


def test_with_one_label_a_subject_validation_still_has_every_class(tmp_path):
    write_sounds(tmp_path, range(3), ["hum"])
    write_sounds(tmp_path, range(3, 6), ["007"])
    write_wav(tmp_path / "s9_loose.wav", sweep("hum", 1, np.random.default_rng(0)))
    corpus = with_groups(with_labels(load_corpus(tmp_path)), "^s(.)_")
    assert [{r.label for r in part.recordings} for part in hold_out(corpus, 0.12, "classes")] == [{"hum", "007"}] * 2
    assert [problem.kind for problem in corpus.problems] == ["unlabelled"]


def test_cross_validation_finds_a_wrong_label(train, sounds, tmp_path):
    folder = shutil.copytree(sounds, tmp_path / "data")
    (folder / "hum/s3_0.wav").rename(folder / "007/s3_wrong.wav")
    figures = json.loads(train(folder, "--folds", 3, "--steps", 50, "--json")[1])
    rows = read_csv(tmp_path / "run/predictions.csv")
    assert len(rows) == 54 and figures["suspects"][0]["path"] == "007/s3_wrong.wav"
    assert figures["accuracy"] == np.mean([row["label"] == row["predicted"] for row in rows])
    assert figures["accuracy_mean"] == pytest.approx(np.mean(figures["fold_accuracies"]))
    for fold in "123":
        seen = read_model(tmp_path / "run/folds-3" / fold).card.seen_speakers
        assert {row["group"] for row in rows if row["fold"] == fold}.isdisjoint(seen["training"] + seen["validation"])
    code, output, errors = train(folder, "--folds", 3, "--steps", 50)
    assert code == 0 and errors.count("is finished") == 4 and "007/s3_wrong.wav: labelled 007" in output


def test_missing_groups_and_shared_audio_are_said(cli, sounds, tmp_path):
    errors = cli("train", "classifier", sounds, "--valid", sounds, "--out", tmp_path, "--steps", 0, "--ignore-names")[2]
    assert "no groups" in errors and "54 of 54 validation recordings were trained on" in errors


def test_odd_label_sets_get_clear_messages(cli, train, run, new_sounds, tmp_path):
    code, _, errors = train(write_sounds(tmp_path / "one", range(3), ["hum"]))
    assert code == 2 and "every clip has the label hum" in errors

    folder = shutil.copytree(new_sounds, tmp_path / "more")
    write_wav(folder / "owl/s99_0.wav", sweep("hum", 1, np.random.default_rng(0)))
    code, _, errors = train(folder, "--steps", 1)
    assert (
        code == 0 and "Only one clip has the label owl" in errors and "owl" in wavesmith.load(tmp_path / "run").labels
    )

    (folder / "hum").rename(folder / "HUM")
    figures = json.loads(cli("evaluate", run, folder, "--json")[1])
    assert "not trained on the label owl;" in figures["warnings"][0] and figures["classes"]["owl"]["recall"] == 0
    assert figures["recordings"] == 25 and figures["classes"]["hum"]["recall"] == 1


def test_commands_of_another_task_are_refused(cli, run, speaker_run, voices, new_sounds, tmp_path):
    assert "not a speaker model" in cli("embed", run, new_sounds, "--out", tmp_path / "e.npz")[2]
    assert "not a classifier model" in cli("classify", speaker_run, new_sounds, "--out", tmp_path / "e.csv")[2]
    assert "--trials does not apply" in cli("evaluate", run, new_sounds, "--trials", "x")[2]
    assert "no cross-validation" in cli("train", "speaker", voices, "--out", tmp_path, "--folds", 2)[2]


def test_a_rare_class_and_a_very_long_clip(new_sounds, tmp_path):
    folder = write_sounds(tmp_path / "data", range(20), ["=rise"])
    write_sounds(folder, range(2), ["007"])
    write_wav(folder / "=rise/s7_long.wav", sweep("=rise", 180, np.random.default_rng(0)))
    wavesmith.train("classifier", folder, out=tmp_path / "run", steps=80, settings=SMALL)
    assert records(tmp_path / "run", "train")[-1]["signal_seconds"] <= 80 * 16
    assert wavesmith.load(tmp_path / "run").evaluate(new_sounds)["classes"]["007"]["recall"] > 0.7


def test_it_learns_in_bfloat16(sounds, tmp_path):
    settings = SMALL | {"training.precision": "bfloat16", "output.spectrum_model": False}
    assert wavesmith.train("classifier", sounds, out=tmp_path, steps=49, settings=settings)["accuracy"] > 0.8


def test_deepspeech_manifests(sounds, tmp_path):
    (tmp_path / "a.txt").write_text("hum\n")
    (tmp_path / "old.csv").write_text(f"{sounds}/hum/s0_0.wav,a.txt\n")
    sample = {"wav_path": "hum/s0_0.wav", "transcript_path": str(tmp_path / "a.txt")}
    (tmp_path / "new.json").write_text(json.dumps({"root_path": str(sounds), "samples": [sample]}))
    (tmp_path / "fork.txt").write_text(f"{sounds}/hum/s0_0.wav\n")
    for name in ("old.csv", "new.json", "fork.txt"):
        corpus = with_groups(load_corpus(tmp_path / name), None)
        assert [(r.path, r.label) for r in corpus.recordings] == [(f"{sounds}/hum/s0_0.wav", "hum")]


def test_deepspeech2_learns(deepspeech_run, new_sounds):
    assert wavesmith.load(deepspeech_run).evaluate(new_sounds)["accuracy"] > 0.8


def test_transfer_freezes_weights_but_not_batch_norm(deepspeech_run, tmp_path):
    data = write_sounds(tmp_path / "data", range(5), ["hum", "007"])
    settings = {"batch.size": 8}
    settings |= {"transfer.freeze": ["convolutions", "recurrent"]}
    wavesmith.train("classifier", data, out=tmp_path / "run", init=deepspeech_run, steps=3, settings=settings)
    before = read_model(deepspeech_run).weights
    after = last_weights(tmp_path / "run")
    for name in (name for name in before if name.startswith("encoder.")):
        assert np.array_equal(before[name], after[name]) == (".norm." not in name), name
    assert after["head.weight"].shape == (2, 16)


def test_folding_batch_norm_changes_no_prediction(deepspeech_run, sounds, new_sounds, tmp_path):
    options = {"preset": "deepspeech2-small", "init": deepspeech_run, "settings": {"encoder.conv_norm": False}}
    wavesmith.train("classifier", sounds, out=tmp_path, steps=0, **options)
    assert "encoder.convolutions.0.norm.weight" not in read_model(tmp_path).weights
    before, after = (wavesmith.load(run).classify(new_sounds / "007/s20_0.wav") for run in (deepspeech_run, tmp_path))
    assert after.probabilities == pytest.approx(before.probabilities, abs=1e-3)
