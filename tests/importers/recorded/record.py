"""Record what a publisher's own code makes of seeded weights. It needs benchmarks/requirements.txt.

usage: PYTHONPATH=tests python tests/importers/recorded/record.py NAME
"""

import json
import sys
import types
from pathlib import Path

import torch

from support import seeded_weights, sweeps


def speechbrain():
    sys.modules["torchaudio"] = types.ModuleType("torchaudio")  # its networks do not use it
    sys.modules["torchaudio"].__version__ = "2.11.0"
    from speechbrain.lobes.features import Fbank
    from speechbrain.lobes.models.ECAPA_TDNN import ECAPA_TDNN

    network = ECAPA_TDNN(24, channels=[16, 16, 16, 16, 48], attention_channels=8, lin_neurons=12)

    def embed(samples):
        features = Fbank(n_mels=24)(samples)
        return network(features - features.mean(1, keepdim=True))

    return network, embed


def record(name):
    network, embed = globals()[name]()
    shapes = {key: list(value.shape) for key, value in network.state_dict().items() if "num_batches" not in key}
    network.load_state_dict({key: torch.from_numpy(array) for key, array in seeded_weights(shapes).items()})
    network.eval()
    with torch.no_grad():
        outputs = {seconds: embed(torch.from_numpy(sweeps(seconds))[None]).flatten().tolist() for seconds in (1.3, 4.7)}
    Path(__file__).with_name(f"{name}.json").write_text(json.dumps({"shapes": shapes, "outputs": outputs}) + "\n")


if __name__ == "__main__":
    record(sys.argv[1])
