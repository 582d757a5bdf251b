"""Record what Bonito's own networks make of seeded weights.

It needs `pip install --no-deps ont-bonito==1.1.0 toml`. FlashAttention needs a GPU, so its layers have stand-ins.
usage: PYTHONPATH=tests python tests/importers/recorded/record_bonito.py
"""

import json
import sys
from unittest.mock import MagicMock

import torch
from torch import nn

from bonito_models import KEPT, NETWORKS, RECORDED, SIGNAL, seeded_state


class Rotary(nn.Module):
    def __init__(self, size, interleaved):
        super().__init__()
        assert not interleaved
        self.frequencies = 10_000 ** -(torch.arange(0, size, 2) / size)

    def forward(self, qkv):
        angles = torch.outer(torch.arange(qkv.shape[1]), self.frequencies)[:, None, None]
        turned = torch.complex(*qkv[:, :, :2].chunk(2, -1)) * (1j * angles).exp()
        return torch.cat([torch.cat([turned.real, turned.imag], -1), qkv[:, :, 2:]], 2)


class GatedMlp(nn.Module):
    def __init__(self, size, hidden_features, activation, bias1, bias2, multiple_of):
        super().__init__()
        self.fc1 = nn.Linear(size, 2 * hidden_features, bias1)
        self.fc2 = nn.Linear(hidden_features, size, bias2)
        self.activation = activation

    def forward(self, x):
        values, gates = self.fc1(x).chunk(2, -1)
        return self.fc2(values * self.activation(gates))


class RmsNorm(nn.RMSNorm):
    def __init__(self, size):
        super().__init__(size, 1e-5)

    def forward(self, x, residual):
        return super().forward(x + residual)


def stand_in_for_cuda():
    unused = ["bonito.cli", "koi", "koi.lstm", "koi.decode", "parasail", "fast_ctc_decode", "flash_attn"]
    sys.modules |= {name: MagicMock() for name in unused}
    sys.modules["koi.ctc"] = MagicMock(SequenceDist=object)
    sys.modules["flash_attn.layers.rotary"] = MagicMock(RotaryEmbedding=Rotary)
    sys.modules["flash_attn.modules.mlp"] = MagicMock(GatedMlp=GatedMlp)
    sys.modules["flash_attn.ops.triton.layer_norm"] = MagicMock(RMSNorm=RmsNorm)
    torch.cuda.get_device_capability = lambda *_: (7, 0)  # on which Bonito attends with torch


@torch.no_grad()
def record(config):
    from bonito.util import load_symbol

    network = load_symbol(config, "Model")(config).eval()
    shapes = {name: list(value.shape) for name, value in network.state_dict().items()}
    network.load_state_dict(seeded_state(shapes))
    scores = network(torch.from_numpy(SIGNAL)[None, None])[:, 0]
    return {"shapes": shapes, "scores": scores[KEPT].double().round(decimals=4).tolist()}


if __name__ == "__main__":
    stand_in_for_cuda()
    RECORDED.write_text(json.dumps({design: record(config) for design, config in NETWORKS.items()}) + "\n")
