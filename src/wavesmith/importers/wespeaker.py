"""What WeSpeaker's and 3D-Speaker's networks share: their config.yaml and the layout of their convolutions."""

from pathlib import Path
from typing import Any

import numpy as np
import yaml
from pydantic import BaseModel, ConfigDict, ValidationError

from wavesmith.audio.decode import SAMPLE_RATE
from wavesmith.console import note
from wavesmith.errors import WavesmithError
from wavesmith.files import read_text
from wavesmith.importers.source import Source, Tensors
from wavesmith.settings import Table, flatten

USUAL_NAMES = ("avg_model.pt", "avg_model", "models/avg_model.pt", "models/final_model.pt")
FEATURES = {"kind": "kaldi_fbank", "taper": "hamming", "sample_scale": 32768.0}
FILTER_BANKS = {"WeSpeaker": FEATURES, "3D-Speaker": {"kind": "kaldi_fbank", "taper": "povey", "sample_scale": 1.0}}
BASIC_BLOCK_NAMES = (
    (r"\.conv1", ".first.conv"),
    (r"\.bn1", ".first.norm"),
    (r"\.conv2", ".last.conv"),
    (r"\.bn2", ".last.norm"),
    (r"\.shortcut\.0", ".shortcut.conv"),
    (r"\.shortcut\.1", ".shortcut.norm"),
)

_HEAD_PREFIX = "projection."
_CONFIG_NAME = "config.yaml"
_VOXCELEB_LICENCE = "CC-BY-4.0"
_SUPPORTED = {
    "model_args.pooling_func": "TSTP",
    "model_args.config_str": "batchnorm-relu",
    "dataset_args.frontend": "fbank",
    "dataset_args.resample_rate": SAMPLE_RATE,
    "dataset_args.fbank_args.frame_length": 25,
    "dataset_args.fbank_args.frame_shift": 10,
    "dataset_args.cmvn": True,
    "dataset_args.cmvn_args.norm_mean": True,
    "dataset_args.cmvn_args.norm_var": False,
}


class Config(BaseModel):
    """The part of a config.yaml that the weights cannot tell."""

    model_config = ConfigDict(protected_namespaces=())

    model: str | dict[str, Any] = ""
    model_conf: object = None
    train_data: str = ""

    @property
    def is_wespeakers(self) -> bool:
        """3D-Speaker's files give the model as a table or a file's name or, for FunASR, with a `model_conf`."""
        return isinstance(self.model, str) and self.model.startswith(("CAMPPlus", "ResNet")) and not self.model_conf

    @property
    def licence(self) -> str | None:
        """WeSpeaker releases each model under the licence of its training data."""
        return _VOXCELEB_LICENCE if self.is_wespeakers and "vox2_dev" in self.train_data else None


def read_config(source: Source) -> Config | None:
    """That of --config, or the one that WeSpeaker keeps beside the weights or above their models/ folder."""
    folder = source.checkpoint.path.parent
    beside = (folder.parent if folder.name == "models" else folder) / _CONFIG_NAME
    path = source.config or beside
    if not source.config and not beside.is_file():
        return None
    try:
        table = yaml.safe_load(read_text(path))
        config = Config.model_validate(table)
    except (yaml.YAMLError, ValidationError) as error:
        raise WavesmithError(f"{path}: is not a model's settings in plain YAML: {error}") from None
    _refuse_unsupported(path, flatten(table))
    return config


def _refuse_unsupported(path: Path, given: Table) -> None:
    for key, supported in _SUPPORTED.items():
        if given.get(key, supported) != supported:
            raise WavesmithError(f"{path}: {key} is {given[key]}, and only {supported} can be imported.")


def publisher_of(source: Source, config: Config | None) -> str:
    """The two name their weights alike, but read different filter banks."""
    if config:
        return "WeSpeaker" if config.is_wespeakers else "3D-Speaker"
    checkpoint = source.checkpoint
    has_its_head = any(name.startswith(_HEAD_PREFIX) for name in checkpoint.tensors)
    publisher = "WeSpeaker" if has_its_head or checkpoint.path.stem == "avg_model" else "3D-Speaker"
    note(f"There is no config.yaml, so this is taken to read {publisher}'s filter bank. --config names one.")
    return publisher


def without_head(source: Source) -> Tensors:
    tensors = source.checkpoint.tensors
    return Tensors(tensors.path, {name: array for name, array in tensors.items() if not name.startswith(_HEAD_PREFIX)})


def time_first(tensors: Tensors) -> dict[str, np.ndarray]:
    """Their images are bands by time, and ours time by bands."""
    return {name: array.swapaxes(2, 3) if array.ndim == 4 else array for name, array in tensors.items()}


def bands_first(weight: np.ndarray, channels: int, bands: int) -> np.ndarray:
    """A layer's weights (outputs, inputs, ...), for inputs flattened as bands by channels rather than the reverse."""
    return weight.reshape(len(weight), -1, channels, bands, *weight.shape[2:]).swapaxes(2, 3).reshape(weight.shape)
