"""Small models of each of Bonito's designs, as its folders and Dorado's. record_bonito.py ran them in Bonito."""

import json
import warnings

import numpy as np
import tomlkit
import torch
from torch import nn

from support import ROOT, seeded_weights

RECORDED = ROOT / "tests/importers/recorded/bonito.json"
SIGNAL = np.random.RandomState(0).standard_normal(1800).astype(np.float32)
KEPT = np.s_[::17, ::7]
"""The frames and scores that are recorded."""


def convolution(insize, size, winlen, stride=1, activation="swish"):
    shape = {"insize": insize, "size": size, "winlen": winlen, "stride": stride, "padding": winlen // 2}
    return {"type": "convolution", **shape, "bias": True, "activation": activation, "norm": "batchnorm"}


def clamp(low, high):
    return {"type": "clamp", "min": low, "max": high}


def crf(insize):
    return {
        "type": "linearcrfencoder",
        "insize": insize,
        "n_base": 4,
        "state_len": 2,
        "bias": False,
        "blank_score": 2.0,
    }


def block(filters, kernel, stride=1, repeat=1, residual=False, separable=False):
    shape = {"filters": filters, "kernel": [kernel], "stride": [stride], "dilation": [1], "repeat": repeat}
    return shape | {"dropout": 0.0, "residual": residual, "separable": separable}


def lstm_model(encoder):
    return {"model": {"package": "bonito.crf"}, **ALPHABET, "global_norm": {"state_len": 2}, "encoder": encoder}


def serial(*sublayers):
    return lstm_model({"type": "serial", "sublayers": list(sublayers)})


ALPHABET = {"labels": {"labels": list("NACGT")}, "input": {"features": 1}}
LSTMS = [
    {"type": "permute", "dims": [2, 0, 1]},
    *({"type": "lstm", "size": 16, "insize": 16, "bias": True, "reverse": reverse} for reverse in (1, 0, 1)),
]
SHAPES = [(1, 16, 5, 1), (16, 16, 5, 1), (16, 16, 19, 6)]
TRANSFORMER = {
    "type": "namedserial",
    "conv": {
        "type": "serial",
        "sublayers": [convolution(1, 8, 5, 3), convolution(8, 16, 9, 4), {"type": "permute", "dims": [0, 2, 1]}],
    },
    "transformer_encoder": {
        "type": "stack",
        "depth": 2,
        "layer": {
            "type": "transformerencoderlayer",
            "d_model": 16,
            "nhead": 2,
            "dim_feedforward": 24,
            "deepnorm_alpha": 1.5,
            "deepnorm_beta": 0.5,
            "attn_window": [7, 8],
        },
    },
    "upsample": {"type": "linearupsample", "d_model": 16, "scale_factor": 2},
    "crf": crf(16) | {"scale": 5.0, "expand_blanks": True, "permute": [1, 0, 2]},
}
NETWORKS = {
    "v3": lstm_model(
        {
            "rnn_type": "lstm",
            "activation": "swish",
            "winlen": 19,
            "features": 8,
            "stride": 5,
            "scale": 5.0,
            "blank_score": 2.0,
        }
    ),
    "v4": serial(
        *(layer for shape in SHAPES for layer in (convolution(*shape), clamp(-0.5, 3.5))),
        *LSTMS,
        {"type": "linear", "in_features": 16, "out_features": 8, "bias": True},
        crf(8),
        clamp(-5.0, 5.0),
    ),
    "v5": serial(
        convolution(*SHAPES[0]),
        convolution(*SHAPES[1]),
        convolution(*SHAPES[2], "tanh"),
        *LSTMS,
        crf(16),
        clamp(-5.0, 5.0),
    ),
    "transformer": {
        "model": {
            "package": "bonito.transformer",
            "type": "seqdistmodel",
            "seqdist": {"state_len": 2, "alphabet": list("NACGT")},
            "encoder": TRANSFORMER,
        }
    },
    "quartznet": {
        "model": {"package": "bonito.ctc"},
        **ALPHABET,
        "encoder": {"activation": "swish"},
        "block": [block(8, 9, stride=3), block(6, 5, repeat=2, residual=True, separable=True)],
    },
}
CRF_DESIGNS = ["v3", "v4", "v5", "transformer"]
READS = {
    "run_info": {"sample_type": "rna004", "sample_rate": 4000},
    "scaling": {"strategy": "pa"},
    "standardisation": {"standardise": 1, "mean": 80.0, "stdev": 17.0},
    "basecaller": {"chunksize": 1200, "overlap": 120},
    "qscore": {"scale": 1.05, "bias": -0.6},
}


def recorded(design):
    return json.loads(RECORDED.read_text())[design]


def seeded_state(shapes):
    weights = seeded_weights(shapes)
    fixed = {"deepnorm_alpha": torch.tensor(1.5), "num_batches_tracked": torch.tensor(0)}
    return {name: fixed.get(name.rpartition(".")[2], torch.from_numpy(weights[name])) for name in shapes}


def bonito_folder(folder, design, reads=READS):
    folder.mkdir()
    (folder / "config.toml").write_text(tomlkit.dumps(NETWORKS[design] | reads))
    torch.save(seeded_state(recorded(design)["shapes"]), folder / "weights_1.tar")
    return folder


def dorado_tensors(design):
    """Norms are folded, `encoder.` is dropped, and clamps have no numbers."""
    state = {name.removeprefix("encoder."): value for name, value in seeded_state(recorded(design)["shapes"]).items()}
    for layer in [name.removesuffix("norm.bn.bias") for name in state if name.endswith("norm.bn.bias")]:
        mean, variance, *line = (
            state[f"{layer}norm.bn.{part}"] for part in ("running_mean", "running_var", "weight", "bias")
        )
        names = [f"{layer}conv.weight", f"{layer}conv.bias"]
        state |= zip(
            names, nn.utils.fuse_conv_bn_weights(*map(state.get, names), mean, variance, 1e-5, *line), strict=True
        )
    tensors = {}
    for name, value in state.items():
        number, _, rest = name.partition(".")
        if design == "v4":
            number = int(number) - min(3, int(number) // 2)
        if ".bn." not in name and "deepnorm" not in name:
            tensors[f"{number}.{rest}"] = value.detach()
    return tensors


def dorado_folder(folder, design, reads=READS):
    folder.mkdir()
    (folder / "config.toml").write_text(tomlkit.dumps(NETWORKS[design] | reads))
    for name, tensor in dorado_tensors(design).items():
        module = nn.Module()
        module.register_parameter("0", nn.Parameter(tensor))
        with warnings.catch_warnings(action="ignore"):
            torch.jit.script(module).save(folder / f"{name}.tensor")
    return folder


def assert_scores_as_recorded(model, design):
    from wavesmith.models.store import read_model
    from wavesmith.workflows.load import open_runtime

    (scores,) = open_runtime(read_model(model), "cpu")(SIGNAL[None], np.array([len(SIGNAL)]))
    if design in CRF_DESIGNS:  # Bonito's go by state, and then by edge
        scores = scores.reshape(len(scores), 5, -1).swapaxes(1, 2).reshape(scores.shape)
    expected = recorded(design)["scores"]
    assert np.std(expected, axis=0).max() > 0.05
    np.testing.assert_allclose(scores[KEPT], expected, atol=3e-4)
