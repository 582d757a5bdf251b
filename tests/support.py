"""Small settings and helpers that many tests share."""

import math
import subprocess
import sys
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[1]


SHARED = ROOT.parent / "shared/data"


COMMAND = [sys.executable, "-m", "wavesmith"]


TALKERS = (100, 104, 113)
"""The synthetic voices that converse in the tests of diarization."""


TINY = {
    "encoder.channels": 32,
    "encoder.pooled": 64,
    "loss.projection": 32,
    "backend.dimensions": 32,
    "batch.size": 24,
    "batch.crop_seconds": 0.5,
    "backend.crops": 200,
    "backend.crop_seconds": 1.0,
    # So small a network learns too slowly through hard channels.
    "augment.generated": "plain",
    "augment.noise": 0.2,
    "augment.telephone": 0.0,
    "augment.bandpass": 0.0,
    "augment.snr_db": [5.0, 25.0],
}


SMALL_NETWORK = {"encoder.channels": 16, "encoder.pooled": 32, "encoder.patterns": 0, "batch.size": 16}


NO_REFUSAL = {"refusal.enabled": False, "background.generated": False}
"""Learning to refuse takes longer than the rest of a run of a few steps."""


SMALL_CLASSIFIER = SMALL_NETWORK | NO_REFUSAL


SMALL_DETECTOR = {
    "encoder.channels": 24,
    "encoder.pooled": 48,
    "encoder.blocks": 3,
    "batch.size": 8,
    "batch.crop_seconds": 1.0,
}


SMALL_PRETRAIN = SMALL_NETWORK | {"data.validation_chunks": 32}


SMALL_BASECALLER = {
    "encoder.channels": 32,
    "encoder.blocks": 3,
    "encoder.lstms": 2,
    "batch.size": 4,
    "data.validation_chunks": 20,
}


SMALL_PASE = {
    "encoder.channels": [4] * 8,
    "encoder.size": 6,
    "workers.cchunk.channels": [4] * 3,
    "workers.cchunk.hidden": 4,
    "batch.chunk_seconds": 0.5,
    "data.validation_chunks": 4,
}


def set_flags(values):
    return [part for key, value in values.items() for part in ("--set", f"{key}={value}")]


def run_command(*arguments):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=300)


def asked_settings(task, **request):
    from wavesmith.workflows.request import TrainRequest, resolve

    return resolve(TrainRequest(task=task, data=Path(), out=Path(), **request)).settings


def weights_in(model):
    from wavesmith.models.store import read_model

    return read_model(model).weights


def last_weights(run):
    """Those after the last step, which need not be the best model's."""
    from wavesmith.engine.checkpoints import load_newest_checkpoint

    weights = load_newest_checkpoint(run / "checkpoints")["objective"]
    return {name.removeprefix("model."): weight.numpy() for name, weight in weights.items()}


def seeded_weights(shapes):
    """The same weights for another tool's network when its output is recorded, and when we are tested against that."""
    weights = {}
    for number, (name, shape) in enumerate(sorted(shapes.items())):
        random = np.random.RandomState(number)  # unlike a Generator's, its stream is frozen
        if len(shape) > 1:
            weights[name] = random.standard_normal(shape) * (2 / math.prod(shape[1:])) ** 0.5
        elif name.endswith(("running_var", "weight")):
            weights[name] = random.uniform(0.5, 1.5, shape)
        else:
            weights[name] = random.uniform(-0.2, 0.2, shape)
    return {name: np.asarray(array, np.float32) for name, array in weights.items()}


def sweeps(seconds=1.3):
    """A fixed signal with sound in every band, exact in float16."""
    times = np.arange(round(16_000 * seconds))
    noise = np.random.RandomState(0).standard_normal(len(times))
    signal = 0.2 * np.sin(times**1.3 / 40) * np.sin(times / 900) + 0.1 * np.sin(times**1.7 / 1200) + 0.01 * noise
    return signal.astype(np.float16).astype(np.float32)


def small_whisper(folder, seed=0, licence=None):
    """As if it had been imported."""
    import torch

    from wavesmith.importers.frame_model import frame_model
    from wavesmith.inference.torch_runtime import weights_of
    from wavesmith.nn.networks import FrameNetwork, FrameNetworkSettings

    encoder = {"kind": "whisper", "width": 32, "heads": 2, "feedforward": 32, "layers": 2, "positions": 100}
    table = {"features": {"kind": "mel", "bands": 40}, "encoder": encoder}
    torch.manual_seed(seed)
    weights = weights_of(FrameNetwork(FrameNetworkSettings(**table)))
    frame_model(folder, f"Whisper {seed}", table, weights, licence).write()
    return folder
