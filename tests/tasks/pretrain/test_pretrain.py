"""Pretraining: backprop modes, attention, PASE's files, and using the result."""

import json
import tracemalloc

import numpy as np
import pytest
import scipy.optimize
import torch
import torch.nn.functional as F

import wavesmith
from support import SMALL_PASE, last_weights, set_flags
from wavesmith.audio.synthetic import write_wav
from wavesmith.data.corpus import load_corpus
from wavesmith.models.store import read_model
from wavesmith.settings import check, merge, nest
from wavesmith.tasks.pretrain.attention import AttentionSettings, ChannelAttention
from wavesmith.tasks.pretrain.chunks import ChunkSampler, hold_out_sessions
from wavesmith.tasks.pretrain.objective import PretrainObjective
from wavesmith.tasks.pretrain.settings import PretrainSettings
from wavesmith.tasks.registry import find_task

CHUNKS = torch.randn(3, 3, 8000, generator=torch.Generator().manual_seed(0))


def objective_for(**changes):
    torch.manual_seed(0)
    changes = SMALL_PASE | {"workers.mi.weight": 2.0} | changes
    return PretrainObjective(
        check(PretrainSettings, merge(find_task("pretrain").training().preset("pase"), nest(changes)), "test")
    )


def gradient(loss, module):
    parts = torch.autograd.grad(loss, list(module.parameters()), retain_graph=True, materialize_grads=True)
    return torch.cat([part.flatten() for part in parts])


def run(objective, turn=0, chunks=CHUNKS):
    torch.manual_seed(1)
    return objective(0.0, chunks, torch.from_numpy(objective.weigher.draw(0, turn)))


@pytest.fixture(scope="module")
def plain():
    """Each worker's weighted loss and encoder gradient, and the gradient of the workers' own layers."""
    objective = objective_for()
    outputs = run(objective)
    losses = [objective.settings.workers[name].weight * outputs[f"loss_{name}"] for name in objective.names]
    each = torch.stack([gradient(loss, objective.model) for loss in losses])
    return torch.stack(losses).detach(), each, gradient(outputs["loss"], objective.workers)


def least_norm(each):
    units = F.normalize(each.double()).numpy()
    rule = {"type": "eq", "fun": lambda mix: mix.sum() - 1}
    found = scipy.optimize.minimize(
        lambda mix: np.square(mix @ units).sum(), np.ones(7) / 7, bounds=[(0, 1)] * 7, constraints=rule, tol=1e-12
    )
    return torch.from_numpy(found.x).float() / each.norm(dim=1)


RULES = {
    "base": lambda losses, each, chosen: torch.ones(7),
    "select_one": lambda losses, each, chosen: torch.eye(7)[9 % 7],
    "select_half": lambda losses, each, chosen: chosen * (chosen.sum() == 4),
    "dropout": lambda losses, each, chosen: chosen * (0 < chosen.sum() < 7),
    "hyper_volume": lambda losses, each, chosen: 1 / (1.1 * losses.max() - losses + 1e-6),
    "softmax": lambda losses, each, chosen: (0.01 * losses).softmax(0),
    "adaptive": lambda losses, each, chosen: (0.01 * 0.1 * (50 * torch.arange(7.0) - losses)).softmax(0),
    "mgd": lambda losses, each, chosen: least_norm(each),
    "adversarial": lambda losses, each, chosen: torch.tensor([1.0, -1, 1, 1, 1, 1, 1]),
}


@pytest.mark.parametrize("mode", RULES)
def test_a_backprop_mode_changes_the_encoders_gradient_by_its_rule(mode, plain):
    losses, each, of_workers = plain
    objective = objective_for(**{"backprop.mode": mode, "backprop.temperature": 0.01})
    objective.weigher.running_losses.copy_(50 * torch.arange(7.0))
    expected = RULES[mode](losses, each, torch.from_numpy(objective.weigher.draw(0, 9)).float()) @ each
    loss = run(objective, 9)["loss"]
    assert (gradient(loss, objective.model) - expected).norm() < 1e-3 * expected.norm()
    torch.testing.assert_close(gradient(loss, objective.workers), of_workers)


def test_dropout_keeps_workers_as_often_as_asked():
    weigher = objective_for(**{"backprop.mode": "dropout", "backprop.keep": 0.8}).weigher
    assert np.mean([weigher.draw(0, turn) for turn in range(300)]) == pytest.approx(0.8, abs=0.03)


@pytest.mark.parametrize("reads", ["concat", "avg_time", "avg_time_batch"])
def test_attention_learns_to_keep_the_channels_that_matter(reads):
    torch.manual_seed(0)
    attention = ChannelAttention(AttentionSettings(keep=2, reads=reads, hidden=(8,), memory=0.3), 10, 4)
    optimiser = torch.optim.Adam(attention.parameters(), 0.02)
    wanted = torch.zeros(10).index_fill(0, torch.tensor([3, 7]), 1)
    for _ in range(100):
        frames = torch.randn(16, 4, 10)
        optimiser.zero_grad()
        F.mse_loss(frames * attention(frames), frames * wanted).backward()
        optimiser.step()
    assert (attention.eval()(frames) == wanted).all()


def test_every_workers_attention_gets_a_gradient():
    objective = objective_for(**{"attention.keep": 3})
    loss = run(objective)["loss"]
    assert len(objective.attention) == 7 and all(gradient(loss, own).any() for own in objective.attention)


def test_positives_share_a_name_negatives_do_not_and_kin_are_held_out_together(voices):
    corpus = load_corpus(voices)
    random = np.random.default_rng(0)
    sampler = ChunkSampler([corpus], True)
    folders = np.array([r.id.rpartition("/")[0] for r in corpus.recordings])
    anchors = sampler.anchors(500, random)
    positives = sampler.positives(anchors, random)
    assert (folders[positives] == folders[anchors]).all() and (positives != anchors).any()
    assert (folders[sampler.negatives(anchors, random)] != folders[anchors]).all()
    training, validation = (
        {r.id.rpartition("/")[0] for r in part.recordings} for part in hold_out_sessions(corpus, 0.2)
    )
    assert validation and not training & validation
    head, tail = hold_out_sessions(corpus.select([0]), 0.5)
    assert np.concatenate([head.samples(0), tail.samples(0)]).tolist() == corpus.samples(0).tolist()


def test_a_run_shows_its_info_max_workers_accuracy_beside_chance(cli, voices, tmp_path):
    flags = set_flags({"batch.size": 2, "data.validation_chunks": 2})
    code, output, error = cli(
        "train", "pretrain", voices, "--out", tmp_path, "--preset=pase-small", "--steps=1", *flags
    )
    assert code == 0, error
    assert [line.split()[0] for line in output.splitlines() if "chance is 50%" in line] == ["cmi", "mi"]


def test_pases_own_files_train_on_several_corpora(cli, voices, words, tmp_path):
    names = [recording.id for recording in load_corpus(voices).recordings]
    np.save(tmp_path / "room.npy", np.array([0.2, 1, 0.5]))
    regressors = [
        {"name": "lps", "num_outputs": 3075, "hidden_size": 8, "r": 3, "loss": "MSELoss", "skip": False},
        {"name": "mfcc_long", "num_outputs": 60, "hidden_size": 8, "transform": {"win": 2048, "order": 20}},
    ]
    parts = {"train": names[:50], "valid": names[50:]}
    files = {
        "frontend": {
            "kwidths": [51, 20, 11],
            "strides": [2, 10, 8],
            "fmaps": [4, 4, 4],
            "emb_dim": 6,
            "rnn_pool": True,
        },
        "workers": {"regr": regressors, "cls": [{"name": "cmi", "hidden_size": 8, "augment": True}]},
        "attention": {
            "dnn_lay": "8",
            "dnn_drop": "0.15,0.0",
            "dnn_act": "relu,softmax",
            "dnn_use_laynorm": "True,False",
        },
        "noisy": {"reverb_data_root": str(tmp_path), "reverb_irfiles": ["room.npy"], "clip_factors": [0.2]},
        "data": {part: {"data": [{"filename": n, "spk": n[:12]} for n in own]} for part, own in parts.items()},
    }
    for name, content in files.items():
        (tmp_path / f"{name}.cfg").write_text(json.dumps(content))
    (tmp_path / "list.scp").write_text("\r\n".join(names[:9]))
    more = f'[{{path="{words}", distortions="{tmp_path}/noisy.cfg"}}, {{path="{tmp_path}/list.scp", root="{voices}"}}]'
    flags = set_flags({"data.root": voices, "data.more": more, "batch.chunk_seconds": 0.5, "attention.keep": 3})
    flags += [f"--config={tmp_path}/{name}.cfg" for name in files if name != "data"]
    code, _, error = cli("train", "pretrain", tmp_path / "data.cfg", "--out", tmp_path / "run", "--steps=2", *flags)
    assert code == 0, error
    settings = read_model(tmp_path / "run").card.settings
    assert list(settings["workers"]) == ["lps", "mfcc_long", "cmi"] and settings["workers"]["mfcc_long"]["bands"] == 20
    assert [settings["distortions"][name]["chance"] for name in ("reverb", "noise", "codec")] == [0.5, 0, 0.3]
    first = json.loads((tmp_path / "run/metrics.jsonl").read_text().splitlines()[0])
    assert first["loss"] == pytest.approx(first["loss_lps"] + first["loss_mfcc_long"] + first["loss_cmi"])
    again = ("train", "pretrain", tmp_path / "data.cfg", "--config", tmp_path / "run/config.toml")
    assert cli(*again, "--out", tmp_path / "again", "--steps=0")[0] == 0
    assert read_model(tmp_path / "again").card.settings["workers"] == settings["workers"]


def published_forward(state, samples):
    """The encoder as PASE describes it, channels first, with a loop for the QRNN."""

    def norm(x, name):
        parts = [state.get(f"{name}.{key}") for key in ("running_mean", "running_var", "weight", "bias")]
        return F.batch_norm(x, *parts)

    low = 50 + state["blocks.0.conv.low_hz_"].abs()
    high = (low + 50 + state["blocks.0.conv.band_hz_"].abs()).clamp(max=8000)
    times = torch.arange(-125, 126) / 16000
    half = 0.54 - 0.46 * torch.cos(2 * torch.pi * torch.linspace(0, 124.5, 125) / 251)
    window = torch.cat([half, torch.ones(1), half.flip(0)])
    sinc = (high * torch.sinc(2 * high * times) - low * torch.sinc(2 * low * times)) / (high - low) * window
    x = samples[None, None]
    skips = []
    for index, stride in enumerate((1, 10, 2, 1, 2, 1, 2, 2)):
        weight = state.get(f"blocks.{index}.conv.weight", sinc[:, None])
        x = F.pad(x, (weight.shape[2] // 2 - (stride > 1), weight.shape[2] // 2), "reflect")
        x = F.conv1d(x, weight, state.get(f"blocks.{index}.conv.bias"), stride)
        x = F.prelu(norm(x, f"blocks.{index}.norm"), state[f"blocks.{index}.act.weight"])
        skips += [F.conv1d(x, state[f"denseskips.{index}.weight"])] if index < 7 else []
    previous = torch.zeros(4)
    cell = 0
    outputs = []
    for frame in x[0].T:
        z, f, o = F.linear(
            torch.cat([frame, previous]), *(state[f"rnn.layers.0.linear.{k}"] for k in ("weight", "bias"))
        ).chunk(3)
        previous = frame
        cell = f.sigmoid() * z.tanh() + (1 - f.sigmoid()) * cell
        outputs.append(o.sigmoid() * cell)
    y = F.conv1d(torch.stack(outputs, 1)[None], state["W.weight"], state["W.bias"])
    return norm(y + sum(F.adaptive_avg_pool1d(skip, y.shape[2]) for skip in skips), "norm_out")[0].T


def test_an_imported_encoder_computes_what_pase_describes_and_exports(tmp_path):
    torch.manual_seed(0)
    shapes = {"W.weight": (5, 6, 1), "W.bias": 5, "rnn.layers.0.linear.weight": (18, 8), "rnn.layers.0.linear.bias": 18}
    for index in range(8):
        shapes |= {
            f"blocks.{index}.{name}": 4 for name in ("norm.weight", "norm.bias", "norm.running_mean", "act.weight")
        }
        shapes |= {f"denseskips.{index}.weight": (5, 4, 1)} if index < 7 else {}
        shapes |= (
            {f"blocks.{index}.conv.weight": (4, 4, 11 if index > 1 else 20), f"blocks.{index}.conv.bias": 4}
            if index
            else {}
        )
    state = {name: 0.5 * torch.randn(shape) for name, shape in (shapes | {"norm_out.running_mean": 5}).items()}
    state |= {name.replace("mean", "var"): 1 + value.abs() for name, value in state.items() if "running" in name}
    state |= {f"blocks.0.conv.{name}_hz_": 2000 * torch.randn(4, 1) for name in ("low", "band")}
    torch.save(state, tmp_path / "FE_e199.ckpt")
    assert wavesmith.import_model(tmp_path, out=tmp_path / "model")["format"] == "PASE"
    wavesmith.export_model(tmp_path / "model", out=tmp_path / "exported")
    samples = (0.3 * torch.randn(4800)).half().float()
    for folder in ("model", "exported"):
        features = wavesmith.load(tmp_path / folder).features(samples.numpy())
        np.testing.assert_allclose(features, published_forward(state, samples), atol=2e-3)


def test_the_probe_stands_beside_its_controls(cli, pretrain_run, words, new_words):
    code, output, _ = cli("evaluate", pretrain_run, new_words, "--train", words)
    assert code == 0 and all(name in output for name in ("This model", "Untrained", "Log-mel"))
    crossed = wavesmith.load(pretrain_run).evaluate(words)
    assert crossed["cross_validated"] and crossed["accuracy"] > 0.6 and "trained on" in " ".join(crossed["warnings"])


def test_steps_0_saves_the_encoder_that_serves_as_the_control(words, new_words, tmp_path):
    wavesmith.train("pretrain", words, out=tmp_path, steps=0, preset="pase", settings=SMALL_PASE)
    figures = wavesmith.evaluate(tmp_path, new_words, train=words)
    assert figures["controls"]["untrained"].items() <= figures.items()
    assert "No clear gain" in (tmp_path / "report.html").read_text()


def test_long_files_are_read_in_windows_that_leave_no_seam(cli, words, tmp_path):
    plain = {"features.unit_level": False, "features.subtract_mean": 0, "encoder.channels": 8, "encoder.pooled": 64}
    wavesmith.train("pretrain", words, out=tmp_path / "run", steps=0, settings=plain | {"data.validation_chunks": 8})
    model = wavesmith.load(tmp_path / "run")
    samples = np.random.default_rng(0).normal(0, 0.1, 16000 * 65 + 123).astype("f4")
    whole = model._reader.runtime(samples[None].astype(np.float16), np.array([len(samples)]))[0]
    np.testing.assert_allclose(model.features(samples), whole[: len(samples) // 400], atol=1e-4)

    peaks = []
    for minutes in (15, 30):
        write_wav(tmp_path / "long.wav", np.resize(samples, 16000 * 60 * minutes))
        tracemalloc.start()
        assert cli("features", tmp_path / "run", tmp_path / "long.wav", words, "--out", tmp_path / "f.npz")[0] == 0
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.3 * peaks[0]
    with np.load(tmp_path / "f.npz") as arrays:
        assert arrays[str(tmp_path / "long.wav")].shape == (30 * 60 * 40, 64)
        name = "word1/synthetic003/clip.wav"
        np.testing.assert_allclose(arrays[name], model.features(words / name), atol=1e-4)


@pytest.mark.parametrize(
    ("task", "encoder", "freeze"),
    [
        ("classifier", "tdnn", True),
        ("classifier", "pase", False),
        ("speaker", "pase", True),
        ("speaker", "tdnn", False),
    ],
)
def test_other_tasks_start_from_a_pretrained_encoder(cli, pretrain_run, words, voices, tmp_path, task, encoder, freeze):
    init = pretrain_run if encoder == "tdnn" else tmp_path / "pase"
    if encoder == "pase":
        wavesmith.train("pretrain", words, out=init, steps=1, preset="pase", settings=SMALL_PASE)
    data, flags = (words, []) if task == "classifier" else (voices, ["--set=backend.crops=60"])
    flags += ["--init", init, "--steps=3", "--set=batch.size=6", *["--freeze"] * freeze]
    code, _, error = cli("train", task, data, "--out", tmp_path / "run", *flags)
    assert code == 0, error
    before = read_model(init).weights
    after = last_weights(tmp_path / "run")
    assert all((before[name] == after[name]).all() for name in before) == freeze
    assert all(np.abs(before[name] - after[name]).max() < 0.05 for name in before if name.endswith("weight"))
