"""Save a small checkpoint with deepspeech.pytorch's own code, and record what that code makes of a signal.

PYTHONPATH needs tests, a checkout of the tag, and the packages of its day, installed with --no-deps: omegaconf 2.0.6,
hydra-core 1.0.6, antlr4-python3-runtime 4.8, and for V3.0 pytorch-lightning 1.1.8, fsspec, future and the configs of
romesco/hydra-lightning.
usage: python record_deepspeech.py V2.1|V3.0 FOLDER [HYDRA_OVERRIDE ...]
The files here had the overrides
    V2.1: model.rnn_type=gru data.spect.window=hann data.spect.window_size=0.025
    V3.0: model=unidirectional data.spect.window_stride=0.02
"""

import dataclasses
import functools
import importlib
import json
import sys
from pathlib import Path
from unittest import mock

import librosa
import numpy as np
import torch

from support import sweeps

LABELS = ["_", "yes", "no"]
UNUSED = "deepspeech_pytorch.training google.cloud Levenshtein pkg_resources six.moves sox torchaudio"


def import_their_script():
    """It registers the configs. Python and the libraries are made to behave as in 2021."""
    sys.modules.update({name: mock.MagicMock() for name in UNUSED.split()})
    np.Inf = np.inf
    torch.optim.lr_scheduler._LRScheduler = torch.optim.lr_scheduler.LRScheduler
    librosa.stft = functools.partial(librosa.stft, pad_mode="reflect")
    with mock.patch("dataclasses._process_class", hashable(dataclasses._process_class)):
        importlib.import_module("hydra.experimental")
        importlib.import_module("train")
        importlib.import_module("deepspeech_pytorch.configs.inference_config")


def hashable(process):
    """Python 3.11 refuses a dataclass as a default unless it has a hash."""

    def processed(*arguments):
        made = process(*arguments)
        made.__hash__ = made.__hash__ or object.__hash__
        return made

    return processed


def fill(network):
    """Each tensor is an overlapping view of a few random values, which keeps the file small."""
    for name, tensor in network.state_dict(keep_vars=True).items():
        if tensor.is_floating_point():
            strides = (7, 5, 3, 1)[-tensor.ndim :]
            values = torch.randn(sum(size * stride for size, stride in zip(tensor.shape, strides, strict=True)))
            values = values.abs() + 0.5 if name.endswith("var") else values / tensor[0].numel() ** 0.5
            tensor.data = values.as_strided(tensor.shape, strides)
    return network.eval()


def save_v2(config, path):
    from deepspeech_pytorch.model import DeepSpeech, supported_rnns
    from deepspeech_pytorch.state import TrainingState

    sizes = config.model
    cell = supported_rnns[sizes.rnn_type.value]
    both = "lookahead_context" not in sizes
    network = fill(DeepSpeech(cell, LABELS, sizes.hidden_size, sizes.hidden_layers, config.data.spect, both))
    state = TrainingState(network)
    state.init_results_tracking(epochs=1)
    state.add_results(0, 1.0, 1.0, 1.0)
    state.track_optim_state(torch.optim.AdamW(network.parameters()))
    torch.save(state.serialize_state(epoch=0, iteration=None), path.with_name(f"{path.name}.pth"))
    return network


def save_v3(config, path):
    from deepspeech_pytorch.checkpoint import CheckpointHandler
    from deepspeech_pytorch.model import DeepSpeech
    from pytorch_lightning import Trainer

    network = fill(DeepSpeech(LABELS, config.model, 32, config.optim, config.data.spect))
    trainer = Trainer(logger=False, callbacks=[CheckpointHandler(config.checkpoint)])
    trainer.model = network
    trainer.optimizers, trainer.lr_schedulers, _ = trainer.init_optimizers(network)
    trainer.accelerator_backend = trainer.accelerator_connector.select_accelerator()
    torch.save(trainer.checkpoint_connector.dump_checkpoint(), path.with_name(f"{path.name}.ckpt"))
    return network


def probabilities(network, config):
    from deepspeech_pytorch.loader import data_loader

    data_loader.load_audio = lambda path: sweeps()
    spectrogram = data_loader.SpectrogramParser(config.data.spect, normalize=True).parse_audio("")
    with torch.no_grad():
        frames, _ = network(spectrogram[None, None], torch.tensor([spectrogram.shape[1]]))
    return dict(zip(LABELS, frames[0, -1].tolist(), strict=True))


if __name__ == "__main__":
    version, folder, *overrides = sys.argv[1:]
    import_their_script()
    hydra = sys.modules["hydra.experimental"]
    with hydra.initialize():
        config = hydra.compose("config", ["model.hidden_size=4", "model.hidden_layers=2", *overrides])
    torch.manual_seed(0)
    path = Path(folder, f"deepspeech-{version}")
    network = (save_v2 if version == "V2.1" else save_v3)(config, path)
    path.with_name(f"{path.name}.json").write_text(json.dumps(probabilities(network, config)) + "\n")
