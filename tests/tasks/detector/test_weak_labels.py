"""Reviewed tables, partly labelled recordings and tight clips, up to the batches that they give."""

import numpy as np
import pytest
import torch

import wavesmith
from support import SMALL_DETECTOR
from wavesmith.audio.synthetic import write_wav
from wavesmith.augment.backgrounds import Backgrounds, BackgroundSettings
from wavesmith.data.corpus import load_corpus
from wavesmith.data.recording import ReadOptions
from wavesmith.metrics.events import Tolerance, as_events
from wavesmith.tasks.detector import presenter
from wavesmith.tasks.detector.crops import CropSampler
from wavesmith.tasks.detector.data import EventCorpus
from wavesmith.tasks.detector.demo import write_calls
from wavesmith.tasks.detector.lookalikes import lookalikes, unmarked_warnings
from wavesmith.tasks.detector.mixing import Example
from wavesmith.tasks.detector.reading import least_seconds, read_events
from wavesmith.tasks.detector.recipe import unmarked_losses
from wavesmith.tasks.detector.scoring import score
from wavesmith.tasks.detector.settings import BatchSettings

REVIEWED = """path,start,end,label,verdict
synthetic000.wav,1,1.5,a,yes
synthetic000.wav,2,2.5,b,Yes
synthetic000.wav,3,3.5,A,no
synthetic000.wav,4,4.5,a,
synthetic000.wav,5,5.5,a,unsure
synthetic001.wav,1,2,a,
"""


def events_in(data):
    read = read_events(data, ReadOptions())
    return EventCorpus.of(load_corpus(read.listing, min_seconds=least_seconds(read)), read, [], ())


def batch_of(data, seconds, step, mixed=0.0, size=2):
    backgrounds = Backgrounds(BackgroundSettings(), data.corpus, round(seconds * data.corpus.rate))
    return CropSampler(data, BatchSettings(size=size, mixed=mixed), step, backgrounds).draw(np.random.default_rng(0))


def whistle(hertz, seconds=0.06, rate=16000):
    times = np.arange(round(seconds * rate)) / rate
    return 0.2 * np.sin(2 * np.pi * hertz * times) * np.hanning(len(times)) ** 0.3


@pytest.fixture
def reviewed(tmp_path):
    write_calls(tmp_path, range(2))
    (tmp_path / "hits.csv").write_text(REVIEWED)
    return tmp_path / "hits.csv"


def test_a_no_is_a_sure_negative_of_its_class_and_the_unreviewed_is_unknown(reviewed):
    data = events_in(reviewed)
    assert len(data.corpus) == 1 and data.names == ["a", "b"]
    batch = batch_of(data, seconds=8, step=0.01)
    targets, known, unsure = (batch[name][0, 25::100] for name in ("targets", "known", "unsure"))
    assert targets[:4].tolist() == [[0, 0], [1, 0], [0, 1], [0, 0]]
    assert unsure[:4].tolist() == [[1, 1], [0, 0], [0, 0], [0, 1]]
    assert known.tolist() == [1, 1, 1, 1, 0, 0, 1, 1]


def test_only_hits_on_reviewed_rows_are_judged(reviewed):
    found = as_events([(1, 1.5, 0, 1), (3, 3.5, 0, 1), (3, 3.5, 1, 1), (4, 4.5, 0, 1), (7, 7.5, 0, 1)])
    metrics, _ = score(events_in(reviewed), [found], Tolerance(0.1))
    assert [metrics[name] for name in ("precision", "recall", "hits_on_nothing", "unjudged_hits")] == [0.5, 0.5, 1, 2]


def test_a_table_that_nobody_has_reviewed_is_refused(reviewed):
    reviewed.write_text("path,start,end,verdict\nsynthetic000.wav,1,2,\n")
    with pytest.raises(wavesmith.WavesmithError, match="no row has the verdict"):
        events_in(reviewed)


def test_unmarked_audio_stops_counting_where_the_model_hears_an_event():
    logits = torch.tensor([-1.5] * 30 + [2.5] * 30)[None, :, None].requires_grad_()
    early, late = (torch.autograd.grad(unmarked_losses(logits, done).sum(), logits)[0].flatten() for done in (0, 0.9))
    assert early[0] > 10 * early[45] > 0
    assert late[0] > 0 > late[45]


def test_clips_are_mixed_in_where_their_targets_say(tmp_path):
    for label, hertz in (("high", 5000), ("low", 1500)):
        for number in range(3):
            write_wav(tmp_path / label / f"{number}.wav", np.pad(whistle(hertz + 10 * number), 800))
    data = events_in(tmp_path)
    assert data.all_events["end"] - data.all_events["start"] == pytest.approx(0.06, abs=0.006)
    batch = batch_of(data, seconds=1, step=0.01, mixed=1.0, size=8)
    spectra = np.abs(np.fft.rfft(batch["crops"].reshape(8, 100, 160) * np.hanning(160)))
    for label, column in enumerate((50, 15)):
        is_on = batch["targets"][:, :, label] == 1
        is_off = batch["targets"].sum(2) == 0
        assert is_on.sum() > 10 and (np.abs(spectra[is_on].argmax(1) - column) <= 5).mean() > 0.9
        assert np.median(spectra[is_on].max(1)) > 2 * np.median(spectra[is_off].max(1))


def test_an_example_loses_its_noise_and_keeps_its_call():
    call = whistle(3000, 0.2)
    noise = np.random.default_rng(0).normal(0, 0.05, len(call))
    assert (Example.of(call + noise, call + noise).cleaned - call).std() < 0.4 * noise.std()
    assert not Example.of(noise, noise).stands_out


def test_long_recordings_in_folders_are_not_taken_for_clips(tmp_path):
    write_wav(tmp_path / "site/night.wav", whistle(1000, 20))
    with pytest.raises(wavesmith.WavesmithError, match="too long to be tight clips"):
        events_in(tmp_path)


def test_five_clips_of_2_ms_set_the_rate_and_the_step_and_give_no_figure(cli, tmp_path):
    for number in range(5):
        write_wav(tmp_path / f"clips/bat/{number}.wav", whistle(60_000 + 500 * number, 0.002, 256_000), 256_000)
    small = [f"--set={key}={value}" for key, value in SMALL_DETECTOR.items() if key.startswith("encoder")]
    code, output, _ = cli("train", "detector", tmp_path / "clips", "--out", tmp_path / "run", "--steps", 1, *small)
    assert code == 0 and "of 5" in output and "No figure" in output and "%" not in output
    framing = wavesmith.load(tmp_path / "run")._saved.card.preprocessing
    assert framing["sample_rate"] >= 128_000 and framing["step_seconds"] <= 0.0003


def test_two_events_that_were_both_found_are_not_shown_as_100_per_cent(tmp_path):
    write_calls(tmp_path, range(1))
    (tmp_path / "synthetic000.txt").write_text("1\t2\ta\n3\t4\ta\n")
    data = events_in(tmp_path)
    metrics = score(data, data.events, Tolerance(0.1))[0] | {"left_out": []}
    assert "2 of 2" in presenter.text(metrics) and "100" not in presenter.text(metrics)
    assert not presenter.headline(metrics).is_share


def test_unmarked_events_are_pointed_out_and_full_labels_are_not(tmp_path):
    write_calls(tmp_path, range(6))
    whole = events_in(tmp_path)
    assert not unmarked_warnings(whole)
    for path in tmp_path.glob("*.txt"):
        path.write_text("".join(path.read_text().splitlines(keepends=True)[::3]))
    third = events_in(tmp_path)
    assert "--partly-labelled" in unmarked_warnings(third)[0].written
    truth = {recording.id: events for recording, events in zip(whole.corpus.recordings, whole.events, strict=True)}
    assert all(np.abs(truth[name]["start"] - start).min() < 0.15 for name, start in lookalikes(third)[1])


def test_evaluate_gives_figures_by_a_column_and_on_background(detector_run, tmp_path):
    write_calls(tmp_path / "data", range(100, 102))
    rows = [
        f"{path.stem}.wav\t{line}\t{site}"
        for path, site in zip(sorted(tmp_path.glob("data/*.txt")), ("east", "west"), strict=True)
        for line in path.read_text().splitlines()
    ]
    (tmp_path / "data/all.tsv").write_text("\n".join(["path\tstart\tend\tlabel\tsite", *rows]))
    model = wavesmith.load(detector_run)
    result = model.evaluate(tmp_path / "data/all.tsv", by="site", background=tmp_path / "data/synthetic100.wav")
    east = result["subgroups"]["site"]["east"]
    assert east["events"] == sum(row.endswith("east") for row in rows) < result["events"]
    count = len(model.detect(tmp_path / "data/synthetic100.wav"))
    assert result["background"]["false_alarms_per_hour"] == pytest.approx(count * 3600 / 8)
