"""--unlabelled and --max-megabytes."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

import wavesmith
from support import NO_REFUSAL, SMALL_CLASSIFIER, SMALL_DETECTOR, asked_settings, small_whisper
from wavesmith.apps.distillation.answers import in_pieces
from wavesmith.apps.distillation.unlabelled import load_unlabelled
from wavesmith.audio.synthetic import write_words
from wavesmith.data.corpus import load_corpus
from wavesmith.data.groups import with_groups
from wavesmith.data.recording import ReadOptions
from wavesmith.data.settings import GroupedDataSettings
from wavesmith.engine.settings import Budget
from wavesmith.errors import WavesmithError
from wavesmith.models.card import Card
from wavesmith.models.provenance import Provenance
from wavesmith.models.size import megabytes_in
from wavesmith.models.store import SavedModel, read_model
from wavesmith.tasks.classifier.lessons import taught_clips
from wavesmith.tasks.classifier.objective import ClassifierObjective
from wavesmith.tasks.common.lessons import Lessons


def lessons_on(corpus, answers, test=None, labels=("a", "b", "c")):
    card = Card(task="classifier", settings={}, preprocessing={}, labels=list(labels))
    return Lessons(SavedModel(corpus.source, card, {}, {}), corpus, answers, test, {}, Budget())


def test_a_student_gets_the_windows_that_its_teacher_is_sure_of(words):
    corpus = load_corpus(words).select([0, 1, 2])
    answers = [[[0, 3000, 0.1, 0.8, 0.1], [3000, 6000, 0.4, 0.3, 0.3]], np.empty((0, 5)), [[2000, 5000, 0, 0.1, 0.9]]]
    clips = load_corpus(words).select([5]).joined(taught_clips(lessons_on(corpus, list(map(np.array, answers)))))
    assert [recording.label for recording in clips.recordings[1:]] == ["b", "c"]
    assert np.array_equal(clips.samples(1), corpus.samples(0)[:3000])
    assert np.array_equal(clips.samples(2), corpus.samples(2)[2000:5000])


def test_no_recording_or_group_of_validation_or_test_is_taught(words):
    whole = with_groups(load_corpus(words))
    rows = {
        name: [r for r, own in enumerate(whole.recordings) if own.speaker == name]
        for name in {"synthetic000", "synthetic001", "synthetic002"}
    }
    training, validation, test = (whole.select(rows[name][:1]) for name in sorted(rows))
    lessons = lessons_on(load_corpus(words), [np.array([row]) for row in range(len(whole))], test)
    kept = lessons.apart_from(training, validation, GroupedDataSettings(name_field="none"))
    left_out = {rows["synthetic000"][0], *rows["synthetic001"], *rows["synthetic002"]}
    assert [int(answer[0]) for answer in kept.answers] == sorted(set(range(len(whole))) - left_out)
    assert kept.corpus.recordings == [whole.recordings[int(answer[0])] for answer in kept.answers]


def test_only_as_much_of_an_archive_is_decoded_as_is_wanted(tmp_path):
    write_words(tmp_path, range(200, 216), words=4)
    corpus = load_unlabelled(tmp_path, ReadOptions(), seconds=3)
    assert corpus.seconds >= 3 > corpus.select(range(len(corpus) - 1)).seconds
    assert len(list(corpus.cache._stored())) < 32


def test_pieces_cover_a_long_recording_once(words):
    corpus = load_corpus(words).select([0])
    length = 150 * corpus.rate + 1
    pieces = in_pieces(replace(corpus, files=[corpus.files[0]._replace(offset=0, length=length)]))
    spans = sorted((file.offset, file.offset + file.length) for file in pieces.files)
    assert [first for first, _ in spans] == [0, *(end for _, end in spans[:-1])]
    assert len(spans) == 3 and spans[-1][1] == length


def test_label_noise_gives_the_gradient_of_the_likelihood_under_random_labels():
    changes = SMALL_CLASSIFIER | {"loss.label_noise": 0.3, "loss.smoothing": 0, "features.sample_rate": 16000}
    changes |= {"encoder.blocks": 1, "adapter.size": 0}
    objective = ClassifierObjective(asked_settings("classifier", overrides=(changes,)), torch.ones(4))
    logits = (3 * torch.randn(16, 4, generator=torch.Generator().manual_seed(0))).requires_grad_()
    labels = torch.arange(16) % 4
    likelihood = 0.7 * logits.softmax(1)[torch.arange(16), labels] + 0.3 / 4
    (expected,) = torch.autograd.grad(-likelihood.log().mean(), logits)
    (found,) = torch.autograd.grad(objective.losses(logits, labels)["loss"], logits)
    assert torch.allclose(found, expected, atol=1e-6)


@pytest.mark.slow
def test_a_student_keeps_its_teachers_licence_and_resumes_with_the_same_lessons(words, new_words, tmp_path):
    unlabelled = shutil.copytree(new_words, tmp_path / "unlabelled")
    shutil.copytree(words, unlabelled, dirs_exist_ok=True)
    run = tmp_path / "run"
    encoder = small_whisper(tmp_path / "encoder", licence="CC-BY-NC-4.0")
    options = {"out": run, "init": encoder, "freeze": True, "settings": NO_REFUSAL, "max_megabytes": 0.2}
    result = wavesmith.train("classifier", words, unlabelled=unlabelled, steps=2, **options)
    student = read_model(run)
    assert student.card.licence == "CC-BY-NC-4.0" and student.card.settings["encoder"]["kind"] == "tdnn"
    assert result["student"]["megabytes"] == megabytes_in(student.folder) <= 0.2
    assert result["teacher"]["figures"]["recordings"] == result["recordings"]
    assert "leak" not in result["warning_kinds"] and "Teacher and student" in (run / "report.html").read_text()
    assert Provenance.of(student).has_heard(load_corpus(new_words), "training").any()

    teacher = read_model(run / "teacher").fingerprint
    assert wavesmith.train("classifier", words, unlabelled=unlabelled, steps=3, **options)["steps"] == 3
    assert read_model(run / "teacher").fingerprint == teacher
    with pytest.raises(WavesmithError, match=r"other .*teacher"):
        wavesmith.train("classifier", words, unlabelled=unlabelled, steps=3, **options | {"freeze": False})
    with pytest.raises(WavesmithError, match=r"other .*unlabelled data"):
        wavesmith.train("classifier", words, unlabelled=new_words, steps=3, **options)


@pytest.mark.slow
def test_a_detectors_student_trains_on_the_events_that_its_teacher_finds(calls, detector_run, tmp_path):
    from wavesmith.tasks.detector.demo import write_calls

    write_calls(tmp_path / "new", range(100, 104))
    run = tmp_path / "run"
    options = {"init": detector_run, "unlabelled": tmp_path / "new", "settings": SMALL_DETECTOR}
    wavesmith.train("detector", calls, out=run, steps=1, **options)
    found = sum(map(len, wavesmith.load(run / "teacher").detect_all(tmp_path / "new").values()))
    student, teacher = (json.loads((path / "run.json").read_text())["summary"] for path in (run, run / "teacher"))
    assert student["Training"]["events"] - teacher["Training"]["events"] == found > 0
    assert student["Validation"] == teacher["Validation"]


@pytest.mark.parametrize(
    ("task", "options", "cause"),
    [
        ("speaker", {"unlabelled": "."}, "classifiers and detectors"),
        ("classifier", {"unlabelled": ".", "folds": 3}, "cannot be used with"),
        ("classifier", {"unlabelled": "nowhere"}, "nowhere: no such file"),
        ("classifier", {"max_megabytes": 0}, "above 0"),
        ("classifier", {"max_megabytes": 0.01}, "this model needs"),
    ],
)
def test_what_cannot_be_done_is_refused_before_training(task, options, cause, words, tmp_path):
    with pytest.raises(WavesmithError, match=cause):
        wavesmith.train(task, words, out=tmp_path / "run", steps=1, **options)
    assert not list(tmp_path.rglob("step-*"))
