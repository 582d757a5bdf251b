import json
import shutil
import tracemalloc
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import wavesmith
from support import TINY, last_weights
from toy import records
from wavesmith.audio.decode import read_audio
from wavesmith.audio.synthetic import write_voices, write_wav
from wavesmith.data.corpus import load_corpus
from wavesmith.errors import WavesmithError
from wavesmith.metrics.verification import error_rates
from wavesmith.models.store import read_model
from wavesmith.tasks.speaker.split import hold_out_speakers, with_speakers
from wavesmith.tasks.speaker.trials import generate_trials, read_trials
from wavesmith.windows import sliding_windows

A = "synthetic100/session0/clip0"
B = "synthetic100/session1/clip1"
C = "synthetic101/session0/clip0"


@pytest.fixture(scope="module")
def model(speaker_run):
    return wavesmith.load(speaker_run)


def test_training_generalises_to_new_voices(model, new_voices, speaker_run):
    figures = model.evaluate(new_voices)
    assert figures["eer_interval"][0] <= figures["eer"] <= figures["eer_interval"][1] and figures["eer"] < 0.2
    assert (figures["target_trials"], figures["trials"], figures["warnings"]) == (40, 760, [])
    assert model.evaluate(new_voices, norm="s")["eer"] < 0.3
    accuracies = [record["accuracy"] for record in records(speaker_run, "train")]
    assert accuracies[-1] > accuracies[0] + 0.5


def test_the_cosine_of_embeds_vectors_is_evaluates_score(cli, speaker_run, new_voices, tmp_path):
    assert cli("embed", speaker_run / "model", new_voices, "--out", tmp_path / "e.npz")[0] == 0
    saved = np.load(tmp_path / "e.npz")
    vectors = dict(zip(saved["ids"], saved["embeddings"], strict=True))
    pairs = list(combinations(vectors, 2))
    is_target = np.array([a.split("/")[0] == b.split("/")[0] for a, b in pairs])
    (tmp_path / "trials").write_text(
        "".join(f"{t:d} {a} {b}\n" for t, (a, b) in zip(is_target.tolist(), pairs, strict=True))
    )
    figures = json.loads(cli("evaluate", speaker_run, new_voices, "--trials", tmp_path / "trials", "--json")[1])
    expected = error_rates(np.array([vectors[a] @ vectors[b] for a, b in pairs]), is_target)
    assert (figures["eer"], figures["min_dcf"], figures["eer_threshold"]) == pytest.approx(expected, abs=1e-5)


def test_a_file_an_array_and_a_batch_agree(model, new_voices):
    path = new_voices / f"{A}.wav"
    alone = model.embed(path)
    np.testing.assert_allclose(model.embed_all(new_voices)[f"{A}.wav"], alone, atol=1e-4)
    np.testing.assert_allclose(model.embed(read_audio(path).astype(np.float32)), alone, atol=1e-6)


def test_a_long_file_takes_bounded_memory_and_its_silence_is_skipped(model, new_voices, tmp_path, monkeypatch):
    monkeypatch.setattr("wavesmith.inference.batches._BATCHES_A_POOL", 1)
    voice = np.resize(read_audio(new_voices / f"{A}.wav").astype(np.float32), 30 * 16000)
    peaks = []
    for repeats in (8, 16):
        write_wav(tmp_path / "long.wav", np.append(np.zeros_like(voice), np.tile(voice, repeats)))
        tracemalloc.start()
        embedding = model.embed(tmp_path / "long.wav")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert embedding @ model.embed(voice) > 0.999
    assert peaks[1] < peaks[0] + 1.8e6  # holding the extra samples would take 7.7 MB


@given(sizes=st.lists(st.integers(0, 50), max_size=8), size=st.integers(2, 20))
def test_windows_cover_a_stream_exactly(sizes, size):
    samples = np.arange(sum(sizes))
    pieces = [
        window.samples
        for window in sliding_windows(np.split(samples, np.cumsum(sizes, dtype=int)), size, size, least_rest=size // 2)
    ]
    assert [value for piece in pieces for value in piece] == list(samples)
    assert all(min(size // 2, len(samples)) <= len(piece) < 1.5 * size for piece in pieces)


def test_embed_goes_on_past_a_bad_file(cli, speaker_run, new_voices, tmp_path):
    (tmp_path / "bad.wav").write_text("nonsense")
    good = new_voices / f"{A}.wav"
    out = tmp_path / "e.npz"
    code, _, errors = cli("embed", speaker_run, tmp_path / "bad.wav", good, "--out", out)
    assert code == 0 and "bad.wav" in errors and list(np.load(out)["ids"]) == [str(good)]
    assert cli("embed", speaker_run, tmp_path / "bad.wav", "--out", out)[0] == 2
    assert "Two inputs" in cli("embed", speaker_run, new_voices, new_voices, "--out", out)[2]


def test_verify_tells_voices_apart(cli, model, speaker_run, new_voices):
    firsts, seconds = (sorted(new_voices.glob(f"*/session{session}/clip0.wav")) for session in (0, 1))
    same = [model.verify(first, second) for first, second in zip(firsts, seconds, strict=True)]
    other = [model.verify(first, second) for first, second in zip(firsts, np.roll(seconds, 3), strict=True)]
    assert sum(verdict.same for verdict in same) >= 8 and sum(verdict.same for verdict in other) <= 3
    assert all(verdict.same == (verdict.probability > 0.5) for verdict in same + other)
    printed = json.loads(cli("verify", speaker_run, firsts[0], seconds[0], "--json")[1])
    assert all(printed[key] == pytest.approx(getattr(same[0], key)) for key in ("score", "probability", "same"))


@pytest.mark.parametrize(
    "sound",
    [np.zeros(32000), 0.1 * np.random.default_rng(0).standard_normal(32000), 0.3 * np.sin(np.arange(32000) / 6)],
)
def test_verify_refuses_a_clip_with_no_speech(cli, speaker_run, new_voices, tmp_path, sound):
    write_wav(tmp_path / "none.wav", sound)
    code, _, errors = cli("verify", speaker_run, new_voices / f"{A}.wav", tmp_path / "none.wav")
    assert code == 2 and "none.wav: holds no speech" in errors


def test_leaks_are_found_by_name_and_by_content(model, voices, new_voices, speaker_run, tmp_path):
    warnings = "\n".join(model.evaluate(voices)["warnings"])
    assert "12 of 16 test speakers were trained on" in warnings and "4 of 16 test speakers were used to" in warnings
    test = shutil.copytree(new_voices, tmp_path / "test")
    shutil.copytree(voices / read_model(speaker_run).card.labels[0], test / "renamed")
    assert [w.split(" (")[0] for w in model.evaluate(test)["warnings"]] == ["4 of 44 test recordings were trained on"]


def test_held_out_speakers_are_whole_and_have_sessions_if_any_do(tmp_path):
    write_voices(tmp_path, range(12), sessions=1, clips=1, seconds=0.5)
    write_voices(tmp_path, range(12, 18), sessions=2, clips=1, seconds=0.5)
    training, validation = (
        {r.speaker for r in part.recordings} for part in hold_out_speakers(with_speakers(load_corpus(tmp_path)), 4)
    )
    assert not training & validation and len(training | validation) == 18
    assert sum(speaker >= "synthetic012" for speaker in validation) == 3


def test_one_recording_a_speaker_trains_with_a_warning(tmp_path):
    write_voices(tmp_path / "data", range(6), sessions=1, clips=1)
    figures = wavesmith.train("speaker", tmp_path / "data", out=tmp_path / "run", steps=2, settings=TINY)
    assert figures["target_trials"] == 2 and "share a file" in figures["warnings"][0]


def test_too_few_speakers_and_no_speakers_are_explained(cli, voices, tmp_path):
    assert "SPEAKER folders" in cli("train", "speaker", voices / "synthetic000", "--out", tmp_path)[2]
    assert "have no speaker" in cli("train", "speaker", voices / "synthetic000/session0", "--out", tmp_path)[2]


def test_shared_validation_speakers_are_flagged(voices, tmp_path):
    figures = wavesmith.train("speaker", voices, valid=voices, out=tmp_path, steps=0, settings=TINY)
    assert "16 of 16 validation speakers were trained on" in figures["warnings"][0]


def test_generated_targets_cross_sessions(new_voices):
    corpus = with_speakers(load_corpus(new_voices))
    trials = generate_trials(corpus)
    assert len({tuple(pair) for pair in trials.pairs}) == len(trials.pairs)
    for pair, is_target in zip(trials.pairs, trials.is_target, strict=True):
        first, second = (corpus.recordings[index] for index in pair)
        assert is_target == (first.speaker == second.speaker) and not (is_target and first.session == second.session)


@pytest.mark.parametrize(
    "text",
    [
        f"1 {A}.wav {B}.wav\n0 {A}.wav {C}.wav\n",
        f"{A} {B} target\n\n{A}\t{C}\tNonTarget".replace("/", "-"),
        f"\ufeffMy trials\r\nlabel;enrol;test\r\n1;{A}.wav;{B}.wav\r\n;;\r\n0;{A}.wav;{C}.wav\r\n".replace("/", "\\"),
        f'enrol,test,target\n"{A}.wav","{B}.wav",1\n"{A}.wav","{C}.wav",0\n',
    ],
)
def test_trial_lists_in_every_form(new_voices, tmp_path, text):
    (tmp_path / "trials.txt").write_bytes(text.encode())
    trials = read_trials(tmp_path / "trials.txt", load_corpus(new_voices))
    assert trials.pairs.tolist() == [[0, 3], [0, 4]] and trials.is_target.tolist() == [True, False]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"1 {A}.wav gone.wav\n", "line 1: gone.wav is not"),
        (f"1 {A}.wav {B}.wav\nmaybe {A}.wav {C}.wav\n", "line 2: expected"),
        (f"1 {A}.wav clip0\n", "several recordings"),
        (f"1 {A}.wav {B}.wav\n", "both kinds"),
    ],
)
def test_bad_trial_lists_name_the_line(new_voices, tmp_path, text, message):
    (tmp_path / "trials.txt").write_text(text)
    with pytest.raises(WavesmithError, match=message):
        read_trials(tmp_path / "trials.txt", load_corpus(new_voices))


def test_trials_on_a_broken_file_are_counted_and_names_may_hold_spaces(model, new_voices, tmp_path):
    for name, source in (("a 1.wav", A), ("a 2.wav", B), ("b, 1.wav", C)):
        shutil.copy(new_voices / f"{source}.wav", tmp_path / name)
    (tmp_path / "bad.wav").touch()
    (tmp_path / "trials.txt").write_text("1 a 1.wav a 2.wav\n0 a 1.wav b, 1.wav\n0 bad.wav a 1.wav\n")
    figures = model.evaluate(tmp_path, trials=tmp_path / "trials.txt")
    assert (figures["trials"], figures["speakers"]) == (2, 2) and "1 of 3 trials were left out" in figures["warnings"][
        0
    ]


def test_large_margin_fine_tuning_starts_where_the_model_left_off(speaker_run, voices, new_voices, tmp_path):
    settings = {key: value for key, value in TINY.items() if key.startswith("augment.")} | {"batch.crop_seconds": 1.5}
    options = {"preset": "large-margin", "init": speaker_run, "settings": settings, "steps": 3}
    wavesmith.train("speaker", new_voices, out=tmp_path, **options)
    assert records(tmp_path, "train")[0]["accuracy"] > 2 / 8  # a random head would get 1 in 8
    assert read_model(tmp_path).card.settings["backend"]["method"] == "lda"
    assert "speakers were trained on" in wavesmith.load(tmp_path).evaluate(voices)["warnings"][0]


SMALL_ECAPA = {"encoder.channels": 32, "batch.crop_seconds": 0.5, "backend.crops": 32, "optimiser.rate": 0.005}
SMALL_ECAPA |= {"features.subtract_mean": 0, "features.unit_level": True, "training.precision": "float32"}


def test_ecapa_learns_with_its_five_copies(voices, tmp_path):
    wavesmith.train("speaker", voices, out=tmp_path, preset="ecapa-small", steps=80, settings=SMALL_ECAPA)
    last = records(tmp_path, "train")[-1]
    assert last["accuracy"] > 3 / 12 and last["signal_seconds"] == 80 * 8 * 6 * 0.5


def test_ecapa_takes_the_same_step_in_bfloat16(voices, tmp_path):
    def after(precision, rate):
        run = tmp_path / f"{precision}-{rate}"
        settings = SMALL_ECAPA | {"training.precision": precision, "optimiser.rate": rate}
        wavesmith.train("speaker", voices, out=run, preset="ecapa-small", steps=2, settings=settings)
        return np.concatenate([weight.ravel() for weight in last_weights(run).values() if weight.ndim > 1])

    start = after("float32", 1e-12)
    full, half = (after(precision, 0.005) - start for precision in ("float32", "bfloat16"))
    assert 0.7 < np.corrcoef(full, half)[0, 1] < 1 - 1e-6
