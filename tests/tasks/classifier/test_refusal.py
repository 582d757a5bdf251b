import csv
import json

import numpy as np
import onnxruntime
import pytest
import torch
from scipy import signal

import wavesmith
from wavesmith.audio.synthetic import Voice, write_wav
from wavesmith.models.card import Card
from wavesmith.tasks.classifier.labelling import least_strangeness, split_output
from wavesmith.tasks.classifier.refusal import Heard, fit_strangeness, set_thresholds

LENGTH = 4000


def heard(random, count, centre=None, size=12):
    """Clips of three classes, each along an axis of its own, or else all around one centre."""
    classes = random.integers(3, size=count)
    vectors = random.normal(size=(count, size)) + (6 * np.eye(size)[classes] if centre is None else centre)
    vectors = vectors.astype(np.float32)
    return Heard(vectors, vectors[:, :3], vectors[:, :3], np.arange(count))


def refused(layer, sounds):
    return float((layer(*map(torch.from_numpy, sounds[:3])) > 0).float().mean())


def fitted(random, kinds, held_out=500):
    held, altered = heard(random, held_out), heard(random, 50)
    layer = fit_strangeness(heard(random, 400), held, altered, kinds, False)
    set_thresholds(layer, held, altered, 0.02, held_out)
    return layer


def test_it_refuses_backgrounds_and_far_sounds_but_few_new_clips():
    random = np.random.default_rng(0)
    layer = fitted(random, {"generated": heard(random, 200, 4 * np.eye(12)[5])})
    assert 0.005 < refused(layer, heard(random, 4000)) < 0.035
    assert refused(layer, heard(random, 200, 4 * np.eye(12)[5])) > 0.9
    # The logits are sure of this sound, and it is like no background, so only its distance gives it away.
    assert refused(layer, heard(random, 200, 9 * np.eye(12)[0] - 40 * np.eye(12)[8])) > 0.9


def test_backgrounds_that_resemble_a_class_do_not_cost_it_its_clips():
    random = np.random.default_rng(1)
    kinds = {"generated": heard(random, 200, 6 * np.eye(12)[0]), "spliced": heard(random, 200, 4 * np.eye(12)[5])}
    assert refused(fitted(random, kinds), heard(random, 2000, 6 * np.eye(12)[0])) < 0.05


def test_a_few_held_out_clips_make_it_cautious():
    random = np.random.default_rng(2)
    assert np.mean([refused(fitted(random, {}, held_out=4), heard(random, 500)) for _ in range(6)]) < 0.03


def test_one_familiar_window_is_enough_for_a_short_recording_only():
    assert least_strangeness([-3, 9, 9]) < 0 < least_strangeness([-3] + [9] * 600)


def test_a_model_from_before_refusal_never_refuses():
    logits, strangeness = split_output(Card(task="classifier", settings={}, preprocessing={}), np.array([-9.0, -8.0]))
    assert logits.tolist() == [-9, -8] and strangeness < 0


def sound(label, random):
    """Both classes are among the kinds of sound that are generated as background."""
    if label == "hiss":
        return signal.lfilter([1], [1, random.uniform(-0.3, 0.3)], random.normal(0, 0.05, LENGTH))
    phases = np.arange(1, 9)[:, None] * random.uniform(98, 102) * np.arange(LENGTH) / 16_000 + random.random((8, 1))
    return 0.02 * np.sin(2 * np.pi * phases).sum(0) + random.normal(0, 0.001, LENGTH)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("refusal")
    random = np.random.default_rng(0)
    for part, count in {"train": 40, "test": 12}.items():
        for label in ("hiss", "hum"):
            for clip in range(count):
                write_wav(folder / part / label / f"{clip}.wav", sound(label, random))
    for clip in range(6):
        write_wav(folder / f"voices/{clip}.wav", Voice.draw(random).speak(0.5, random))
    small = {"encoder.channels": 16, "encoder.pooled": 32, "batch.size": 16}
    wavesmith.train("classifier", folder / "train", out=folder / "run", steps=60, settings=small)
    return folder


def test_classify_leaves_the_label_empty_and_says_so(home, cli, tmp_path):
    def rows(*flags):
        errors = cli("classify", home / "run", home / "voices", "--out", tmp_path / "out.csv", *flags)[2]
        assert "of 6 recordings are unlike the training audio" in errors
        with (tmp_path / "out.csv").open(newline="") as file:
            return list(csv.DictReader(file))

    for table in (rows(), rows("--window", 0.25)):
        assert all(row["nearest"] in ("hiss", "hum") and row["label"] in ("", row["nearest"]) for row in table)
        assert np.mean([row["label"] == "" for row in table]) > 0.5
    assert all(row["label"] == row["nearest"] for row in rows("--always-label"))


def test_evaluate_counts_refusals_and_false_alarms(home, cli):
    figures = json.loads(cli("evaluate", home / "run", home / "test", "--background", home / "voices", "--json")[1])
    counts = figures["refusals"]
    assert figures["accuracy"] == 1 and counts["mistakes"] == 0 and counts["right"] == 24 - counts["refused"] >= 23
    assert figures["background"]["windows"] == 12 and figures["background"]["false_alarms"] < 6
    alarms = wavesmith.load(home / "run").evaluate(home / "test", background=home / "test")["background"]
    assert alarms["false_alarms_per_hour"] == pytest.approx(counts["right"] / (24 * 0.25 / 3600))


def test_an_int8_export_refuses_in_bare_onnxruntime(home, tmp_path):
    wavesmith.export_model(home / "run", out=tmp_path / "deployed", int8=True, data=home / "test")
    random = np.random.default_rng(1)
    sounds = [sound("hiss", random), sound("hum", random), 0.3 * (np.arange(LENGTH) % 900 < 8)]
    session = onnxruntime.InferenceSession(tmp_path / "deployed/model.onnx")
    (logits,) = session.run(None, {"signal": np.float32(sounds)})
    assert logits[:2].argmax(1).tolist() == [0, 1] and (logits.mean(1) < 0).tolist() == [False, False, True]
