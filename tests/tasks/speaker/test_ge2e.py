import json
import subprocess
import sys

import librosa
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

import wavesmith
from support import TINY, asked_settings, set_flags, weights_in
from wavesmith.audio.decode import read_audio
from wavesmith.audio.synthetic import Voice
from wavesmith.audio.trimming import keep_speech, raise_level
from wavesmith.engine.recipe import BatchKey
from wavesmith.models.store import read_model
from wavesmith.nn.frontends.mel import LogMel
from wavesmith.nn.losses.ge2e import Ge2eLoss
from wavesmith.nn.networks import ClipNetwork
from wavesmith.settings import updated
from wavesmith.tasks.registry import find_task
from wavesmith.tasks.speaker.network import build
from wavesmith.tasks.speaker.samplers import Sampler
from wavesmith.tasks.speaker.settings import SpeakerSettings

PUBLISHED = SpeakerSettings(**find_task("speaker").training().preset("ge2e"))
SMALL = {"encoder.hidden": 32, "encoder.layers": 1, "encoder.embedding": 16, "batch.size": 24, "loss.crops": 3}
SMALL |= {"optimiser.rate": 0.01, "batch.crop_seconds": 0.4, "validation.count": 2}


def looped_loss(embeddings, scale, bias, contrast):
    embeddings = F.normalize(embeddings, dim=-1)
    losses = []
    for speaker, crops in enumerate(embeddings):
        for number, crop in enumerate(crops):
            centroids = [own.mean(0) for own in embeddings]
            centroids[speaker] = torch.cat([crops[:number], crops[number + 1 :]]).mean(0)
            logits = scale * torch.stack([F.cosine_similarity(crop, centroid, 0) for centroid in centroids]) + bias
            others = torch.cat([logits[:speaker], logits[speaker + 1 :]])
            contrasted = 1 - logits[speaker].sigmoid() + others.sigmoid().max()
            losses.append(contrasted if contrast else -logits.log_softmax(0)[speaker])
    return torch.stack(losses).mean()


@given(speakers=st.integers(2, 5), crops=st.integers(2, 4), contrast=st.booleans())
def test_the_loss_is_the_papers_with_slowed_scalars(speakers, crops, contrast):
    torch.manual_seed(speakers * crops)
    loss = Ge2eLoss(contrast).double()
    embeddings = torch.randn(speakers, crops, 6).double().requires_grad_()
    actual = loss(embeddings)["loss"]
    expected = looped_loss(embeddings, F.softplus(loss.weight), loss.bias, contrast)
    torch.testing.assert_close(actual, expected)
    ours, theirs = (torch.autograd.grad(value, (embeddings, loss.weight, loss.bias)) for value in (actual, expected))
    torch.testing.assert_close(ours, (theirs[0], theirs[1] / 100, theirs[2] / 100))


def test_the_loss_of_fixed_embeddings_is_that_worked_out_by_hand():
    """The logit of a cosine c is 10c - 5. In the last case each crop is at right angles to its speaker's other."""
    apart = torch.eye(4)[:, None].repeat(1, 3, 1)
    crossed = torch.eye(2).repeat(2, 1, 1)
    cases = [
        (apart, np.log(1 + 3 * np.exp(-10)), 2 * expit(-5)),
        (torch.ones(4, 3, 4), np.log(4), 1),
        (crossed, np.log(1 + np.exp(10 * 0.5**0.5)), 1 - expit(-5) + expit(10 * 0.5**0.5 - 5)),
    ]
    for embeddings, *expected in cases:
        losses = [Ge2eLoss(contrast)(7 * embeddings)["loss"].item() for contrast in (False, True)]
        assert losses == pytest.approx(expected, rel=1e-2)
    assert [Ge2eLoss(False)(embeddings)["accuracy"] for embeddings in (apart, crossed)] == [1, 0]


def test_descending_the_loss_separates_speakers_who_were_not_trained_on():
    """A voice lies in 8 of 16 dimensions, and a louder nuisance in the others."""
    torch.manual_seed(0)

    def crops(speakers):
        return torch.cat([torch.randn(speakers, 1, 8).expand(-1, 4, -1), 3 * torch.randn(speakers, 4, 8)], -1)

    encoder = torch.nn.Linear(16, 8, bias=False)
    unheard = crops(30)
    assert Ge2eLoss(False)(encoder(unheard))["accuracy"] < 0.3
    for _ in range(150):
        (gradient,) = torch.autograd.grad(Ge2eLoss(False)(encoder(crops(16)))["loss"], encoder.weight)
        encoder.weight.data -= 0.2 * gradient
    assert Ge2eLoss(False)(encoder(unheard))["accuracy"] > 0.95


def test_the_scale_stays_positive():
    loss = Ge2eLoss(contrast=False)
    loss.weight.data.fill_(-3)
    assert loss(torch.randn(3, 2, 4))["scale"] > 0


GATHERING = """
import torch
from wavesmith.engine.world import join_world
from wavesmith.nn.losses.ge2e import Ge2eLoss
torch.manual_seed(0)
inputs, encoder = torch.randn(6, 3, 5), torch.nn.Linear(5, 4)
(expected,) = torch.autograd.grad(Ge2eLoss(False)(encoder(inputs))["loss"], encoder.weight)
with join_world("cpu") as world:
    wrapped = world.wrap(encoder)
    Ge2eLoss(False)(wrapped(inputs.chunk(2)[world.rank]))["loss"].backward()
    del wrapped  # it holds the group, whose threads must end before the interpreter does
torch.testing.assert_close(encoder.weight.grad, expected)
"""


def test_two_processes_give_the_gradient_of_the_joined_batch(tmp_path):
    (tmp_path / "gather.py").write_text(GATHERING)
    command = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2", "gather.py"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=200)
    assert result.returncode == 0, result.stderr


@given(speakers=st.integers(4, 200), processes=st.integers(1, 2), index=st.integers(0, 99))
def test_no_speaker_is_in_a_batch_twice_on_any_process(speakers, processes, index):
    owners = np.repeat(np.arange(speakers), 1 + np.arange(speakers) % 12)
    sampler = Sampler(PUBLISHED, owners, np.ones(len(owners)), processes)
    draws = [BatchKey(0, index, rank, processes) for rank in range(processes)]
    rows = np.concatenate([sampler.indices(draw, draw.random()) for draw in draws])
    assert rows.shape == (min(64, speakers // processes) * processes, 10)
    assert (owners[rows] == owners[rows[:, :1]]).all() and len(set(owners[rows[:, 0]])) == len(rows)
    assert all(len(set(row)) == min(10, 1 + owners[row[0]] % 12) for row in rows)


def test_the_features_are_librosas_mel_power():
    waveform = np.random.default_rng(0).normal(0, 0.1, 5000).astype(np.float32)
    expected = librosa.feature.melspectrogram(y=waveform, sr=16000, n_fft=400, hop_length=160, n_mels=40).T
    np.testing.assert_allclose(LogMel(PUBLISHED.features)(torch.from_numpy(waveform)[None])[0][0], expected, rtol=1e-3)


def test_it_has_the_published_size():
    modules = (ClipNetwork(PUBLISHED), Ge2eLoss(False))
    assert sum(p.numel() for module in modules for p in module.parameters()) == 1_423_618


@given(frames=st.lists(st.integers(11, 500), min_size=2, max_size=3), window=st.sampled_from([0, 160]))
def test_windows_follow_the_coverage_rule_alone_and_in_a_batch(frames, window):
    small = {"encoder.hidden": 8, "encoder.layers": 1, "encoder.embedding": 6, "encoder.window": window}
    network = ClipNetwork(updated(PUBLISHED, small)).eval()
    encoder = network.embed_features
    (linear,) = (layer for layer in network.modules() if isinstance(layer, torch.nn.Linear))
    features = torch.rand(len(frames), max(frames), 40)
    for row, count, together in zip(features, frames, encoder(features, torch.tensor(frames)), strict=True):
        starts = [start for start in range(0, count, 80) if start == 0 or (count - 1 - start) / 160 >= 0.75]
        pieces = (
            [F.pad(row[:count], (0, 0, 0, 160))[start : start + 160] for start in starts] if window else [row[:count]]
        )
        each = F.normalize(linear(network.encoder.lstm(torch.stack(pieces, 1))[0][-1]).relu())
        expected = F.normalize(each.mean(0), dim=0)
        torch.testing.assert_close((together, encoder(row[None, :count])[0]), (expected, expected))


def test_quiet_audio_is_raised_and_pauses_are_cut():
    random = np.random.default_rng(0)
    speech = Voice.draw(random).speak(2, random)
    assert np.sqrt(np.mean(raise_level(speech / 1000) ** 2)) == pytest.approx(10**-1.5, rel=1e-3)
    loud = speech / speech.std()
    np.testing.assert_allclose(raise_level(loud), loud, rtol=1e-6)
    assert 1.5 * len(keep_speech(speech)) < len(keep_speech(np.concatenate([speech, np.zeros(48000), speech]))) < 80000
    assert not len(keep_speech(np.zeros(16000)))


def losses(run):
    records = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    return [record["loss"] for record in records if record["kind"] == "train"]


def test_the_preset_learns_and_draws_its_embeddings(voices, tmp_path):
    wavesmith.train(
        "speaker", voices, out=tmp_path, preset="ge2e", steps=100, settings=SMALL | {"optimiser.rate": 0.003}
    )
    assert losses(tmp_path)[-1] < 0.7 * losses(tmp_path)[0]
    assert [path.name for path in sorted(tmp_path.glob("projections/*"))] == [f"step-{n:09d}.png" for n in (50, 100)]


@pytest.mark.parametrize(
    ("preset", "settings"),
    [
        ("fast", TINY | {"loss.variant": "contrast"}),
        (
            "ecapa-small",
            {"encoder.channels": 32, "batch.crop_seconds": 0.3, "features.subtract_mean": 0, "batch.size": 12},
        ),
    ],
)
def test_the_loss_trains_other_encoders(voices, tmp_path, preset, settings):
    settings = settings | {"loss.kind": "ge2e", "loss.crops": 2, "backend.crops": 32, "optimiser.rate": 0.01}
    wavesmith.train("speaker", voices, out=tmp_path, preset=preset, steps=70, settings=settings)
    assert np.mean(losses(tmp_path)[-2:]) < 0.9 * np.mean(losses(tmp_path)[:2])


def test_it_trains_from_preprocessed_folders(voices, tmp_path, cli):
    root = tmp_path / "encoder"
    front_end = LogMel(PUBLISHED.features)
    for path in sorted(voices.rglob("*.wav")):
        folder = root / path.parents[1].name
        folder.mkdir(parents=True, exist_ok=True)
        name = f"{path.parent.name}_{path.stem}.npy"
        np.save(folder / name, front_end(torch.from_numpy(raise_level(read_audio(path)))[None])[0][0].numpy())
        with (folder / "_sources.txt").open("a") as listing:
            listing.write(f"{name},C:\\a, b\\{path.parent.name}\\{path.name}\n")
    (folder / name).write_bytes(b"not an array")
    (root / "empty").mkdir()
    (root / "empty/_sources.txt").touch()

    code, _, error = cli("train", "speaker", root, "--out", tmp_path / "a", "--steps=1")
    assert code == 2 and "--preset ge2e" in error
    code, _, error = cli(
        "train", "speaker", root, "--out", tmp_path / "b", "--preset=ge2e", "--steps=60", *set_flags(SMALL)
    )
    assert code == 0 and f"{folder.name}/{name}: holds no mel frames" in error and "two known sessions" not in error
    assert losses(tmp_path / "b")[-1] < 0.7 * losses(tmp_path / "b")[0]

    # The model that it publishes must read audio as the stored frames were made.
    network = build(read_model(tmp_path / "b")).eval()
    network.load_state_dict({name: torch.tensor(weight) for name, weight in weights_in(tmp_path / "b").items()})
    frames = front_end(torch.from_numpy(keep_speech(read_audio(path)).astype(np.float32))[None])[0]
    expected = network.backend(network.embed_features(frames))[0].detach()
    np.testing.assert_allclose(wavesmith.load(tmp_path / "b").embed(path), expected, atol=0.01)


def test_colour_is_said_to_be_useless_on_plain_power(capsys):
    asked_settings("speaker", preset="ge2e", overrides=({"augment.colour_db": 1.0},))
    assert "augment.colour_db has no effect: it needs features in decibels" in capsys.readouterr().err
