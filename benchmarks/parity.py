"""Imported ECAPA models against the real packages, with random weights, on the 16 kHz recordings named."""

import argparse
import importlib.util
import sys
import tempfile
import types
from collections.abc import Callable
from pathlib import Path

import numpy as np
import soundfile
import torch
from common import allow_speechbrain, report

from wavesmith import import_model, load

CHANNELS = [512, 512, 512, 512, 1536]
Embedder = Callable[[np.ndarray], np.ndarray]


def speechbrain(folder: Path, samples: np.ndarray) -> Embedder:
    allow_speechbrain()
    from speechbrain.lobes.features import Fbank
    from speechbrain.lobes.models.ECAPA_TDNN import ECAPA_TDNN

    network = ECAPA_TDNN(80, channels=CHANNELS)
    front_end = Fbank(n_mels=80)

    @torch.no_grad()
    def embed(waveforms: np.ndarray) -> np.ndarray:
        features = front_end(torch.from_numpy(np.atleast_2d(waveforms)))
        return network(features - features.mean(1, keepdim=True))[0, 0].numpy()

    for _ in range(30):  # settles batch-norm, without which all embeddings are alike
        embed(samples[:16000].reshape(4, -1))
    torch.save(network.eval().state_dict(), folder / "embedding_model.ckpt")
    return embed


def paddlespeech(folder: Path, samples: np.ndarray) -> Embedder:
    import paddle

    # The packages' own __init__ files would import dozens of dependencies that these modules do not use.
    root = Path(importlib.util.find_spec("paddlespeech").origin).parent
    for name in ("audio", "audio.compliance", "audio.utils"):
        sys.modules[f"paddlespeech.{name}"] = package = types.ModuleType(name)
        package.__path__ = [str(root / name.replace(".", "/"))]
        package.depth_convert = None
        package.ParameterError = ValueError
    from paddlespeech.audio.compliance.librosa import melspectrogram
    from paddlespeech.vector.models.ecapa_tdnn import EcapaTdnn
    from paddlespeech.vector.modules.sid_model import SpeakerIdetification

    network = SpeakerIdetification(EcapaTdnn(80, channels=CHANNELS), num_class=7)

    @paddle.no_grad()
    def embed(waveforms: np.ndarray) -> np.ndarray:
        rows = np.atleast_2d(waveforms) / (np.abs(waveforms).max() + 1e-8)  # as its loader does
        features = np.array([melspectrogram(row, 16000, 400, 160, 80) for row in rows], np.float32)
        return network.backbone(paddle.to_tensor(features - features.mean(2, keepdims=True))).numpy()[0, :, 0]

    for _ in range(30):
        embed(samples[:16000].reshape(4, -1))
    network.eval()
    paddle.save(network.state_dict(), str(folder / "model.pdparams"))
    return embed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=("speechbrain", "paddlespeech"))
    parser.add_argument("recordings", type=Path, nargs="+")
    options = parser.parse_args()
    recordings = [soundfile.read(path, dtype="float32")[0] for path in options.recordings]
    with tempfile.TemporaryDirectory() as scratch:
        peer = globals()[options.peer](Path(scratch), recordings[0][16000:])
        import_model(scratch, out=Path(scratch, "model"))
        ours = np.array(list(map(load(Path(scratch, "model")).embed, recordings)))
    theirs = np.array(list(map(peer, recordings)))
    cosines = ours @ (theirs / np.linalg.norm(theirs, axis=1, keepdims=True)).T
    others = cosines[~np.eye(len(cosines), dtype=bool)]
    report(peer=options.peer, least_cosine=float(cosines.diagonal().min()), other_recordings=float(others.mean()))
