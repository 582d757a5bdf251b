"""Record what WeSpeaker's and 3D-Speaker's own code makes of seeded weights, and what torchaudio's Kaldi makes of a
signal. It needs torchaudio and a clone of each repository.

usage: PYTHONPATH=tests:WESPEAKER:3D_SPEAKER python tests/importers/recorded/record_kaldi_models.py
"""

import json
import sys
import types
from importlib.util import find_spec
from pathlib import Path

import torch
from torchaudio.compliance import kaldi

from support import seeded_weights, sweeps

BANDS = 16


def networks():
    package = types.ModuleType("wespeaker")  # its own __init__ imports all of its command line
    package.__path__ = list(find_spec("wespeaker").submodule_search_locations)
    sys.modules["wespeaker"] = package
    from speakerlab.models.campplus.DTDNN import CAMPPlus as OriginalCamPlus
    from wespeaker.models.campplus import CAMPPlus
    from wespeaker.models.resnet import BasicBlock, Bottleneck, ResNet

    sizes = {"growth_rate": 4, "bn_size": 2, "init_channels": 8}
    return {
        "3d-speaker-campplus": OriginalCamPlus(BANDS, 12, **sizes),
        "wespeaker-campplus": CAMPPlus(BANDS, 12, **sizes),
        "wespeaker-basic": ResNet(BasicBlock, [2, 1, 2, 1], 4, BANDS, 12),
        "wespeaker-bottleneck": ResNet(Bottleneck, [1, 2, 1, 1], 4, BANDS, 12, two_emb_layer=True),
    }


def shorten(network):
    """Dense blocks of 2, 3 and 4 of the publisher's layers, since 52 would make a long list of weights."""
    channels = 8
    for number in (1, 2, 3):
        block = getattr(network.xvector, f"block{number}")
        first = next(iter(block))
        dilation = first.cam_layer.linear_local.dilation[0]
        rebuilt = type(block)(number + 1, channels, 4, 8, 3, dilation=dilation)
        channels += 4 * len(rebuilt)
        setattr(network.xvector, f"block{number}", rebuilt)
        setattr(network.xvector, f"transit{number}", type(network.xvector.transit1)(channels, channels // 2, False))
        channels //= 2
    network.xvector.out_nonlinear.batchnorm = torch.nn.BatchNorm1d(channels)
    network.xvector.dense.linear = torch.nn.Conv1d(2 * channels, 12, 1, bias=False)


def fbank(seconds, bands, window, scale):
    return kaldi.fbank(torch.from_numpy(sweeps(seconds))[None] * scale, num_mel_bins=bands, window_type=window)


@torch.no_grad()
def record(name, network):
    if "campplus" in name:
        shorten(network)
    shapes = {key: list(value.shape) for key, value in network.state_dict().items() if "num_batches" not in key}
    network.load_state_dict({key: torch.from_numpy(array) for key, array in seeded_weights(shapes).items()})
    network.eval()
    outputs = {}
    for seconds in (1.3, 4.7):
        features = fbank(seconds, BANDS, *(("hamming", 32768) if "wespeaker" in name else ("povey", 1)))
        outputs[seconds] = network((features - features.mean(0))[None])[-1].flatten().tolist()
    return {"shapes": shapes, "outputs": outputs}


if __name__ == "__main__":
    models = {name: record(name, network) for name, network in networks().items()}
    banks = {
        "povey": fbank(0.3, 80, "povey", 1),
        "hamming": fbank(0.3, 80, "hamming", 32768),
        "hann": fbank(0.3, 128, "hanning", 1),
    }
    last = {name: {"frames": len(bank), "last": bank[-1].tolist()} for name, bank in banks.items()}
    Path(__file__).with_name("kaldi_models.json").write_text(json.dumps({"models": models, "banks": last}) + "\n")
