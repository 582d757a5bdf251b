"""A folder as `transformers` saves it, read as plain data: its configs, its weights and its licence."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from wavesmith.audio.decode import SAMPLE_RATE
from wavesmith.errors import WavesmithError, some_of
from wavesmith.files import read_json, read_text
from wavesmith.importers.frame_model import frame_model
from wavesmith.importers.source import Source, Tensors, read_checkpoint
from wavesmith.models.store import SavedModel
from wavesmith.settings import Table

CONFIG = "config.json"
_PREPROCESSOR = "preprocessor_config.json"
_WEIGHT_FILES = ("model.safetensors", "model-*-of-*.safetensors", "pytorch_model.bin", "pytorch_model-*-of-*.bin")
_LICENCE = re.compile(r"\A---.*?^license: *(\S+).*?^---", re.DOTALL | re.MULTILINE)


@dataclass(frozen=True)
class TransformersFolder:
    path: Path

    @classmethod
    def of(cls, source: Source) -> "TransformersFolder":
        """The folder that was named, or that of the file that was."""
        is_part = source.path.name == CONFIG or any(map(source.path.match, _WEIGHT_FILES))
        return cls(source.path.parent if is_part else source.path)

    @cached_property
    def config(self) -> dict[str, Any]:
        return self._json(CONFIG)

    @property
    def model_type(self) -> object:
        return self.config.get("model_type")

    @cached_property
    def preprocessor(self) -> dict[str, Any]:
        content = self._json(_PREPROCESSOR)
        if content.get("sampling_rate", SAMPLE_RATE) != SAMPLE_RATE:
            raise WavesmithError(f"{self.path}: reads audio at {content['sampling_rate']} Hz, not {SAMPLE_RATE}.")
        return content

    def require(self, supported: dict[str, object]) -> None:
        for key, value in supported.items():
            if self.config.get(key, value) != value:
                raise WavesmithError(f"{self.path / CONFIG}: {key} is {self.config[key]}. Only {value} is supported.")

    def tensors(self, wanted: str) -> Tensors:
        """Those whose names match the pattern, under what its bracket finds. The rest is never read."""
        files = next(filter(None, (sorted(self.path.glob(pattern)) for pattern in _WEIGHT_FILES)), None)
        if files is None:
            raise WavesmithError(f"{self.path}: holds no weights: none of {', '.join(_WEIGHT_FILES)}.")
        arrays = dict(entry for file in files for entry in _read(file, re.compile(wanted)))
        if unusable := [name for name, array in arrays.items() if not np.isfinite(array).all()]:
            raise WavesmithError(f"{self.path}: holds weights that are not finite, in {some_of(unusable, 3)}")
        return Tensors(self.path, arrays)

    def frame_model(self, origin: str, table: Table, weights: Tensors) -> SavedModel:
        named = {f"encoder.{name}": array for name, array in weights.items()}
        return frame_model(self.path, origin, table, named, readme_licence(self.path))

    def _json(self, name: str) -> dict[str, Any]:
        content = read_json(self.path / name) if (self.path / name).is_file() else {}
        return content if isinstance(content, dict) else {}


def readme_licence(folder: Path) -> str | None:
    """The one that a hub repository's README states in its front matter."""
    readme = folder / "README.md"
    licence = _LICENCE.match(read_text(readme)) if readme.is_file() else None
    return licence[1] if licence else None


def join_attention(weights: Tensors) -> None:
    """Each layer's query, key and value become one matrix. Whisper's keys have no bias."""
    for prefix in [name.removesuffix("query.weight") for name in weights if name.endswith(".query.weight")]:
        weights.setdefault(f"{prefix}key.bias", np.zeros_like(weights[f"{prefix}query.bias"]))
        for kind in ("weight", "bias"):
            names = [f"{prefix}{part}.{kind}" for part in ("query", "key", "value")]
            if len({weights[name].shape for name in names}) > 1:
                raise WavesmithError(f"{weights.path}: the shapes of {some_of(names)} differ.")
            weights[f"{prefix}query_key_value.{kind}"] = np.concatenate([weights.pop(name) for name in names])


def _read(file: Path, wanted: re.Pattern[str]) -> Iterator[tuple[str, np.ndarray]]:
    if file.suffix == ".bin":
        tensors = read_checkpoint(file).tensors
        yield from ((found[1], tensors[found[0]]) for found in map(wanted.fullmatch, tensors) if found)
        return
    try:
        with safe_open(file, "pt") as stored:
            for found in filter(None, map(wanted.fullmatch, stored.keys())):
                yield found[1], stored.get_tensor(found[0]).float().numpy()
    except SafetensorError as error:
        raise WavesmithError(f"{file}: is damaged or incomplete: {error}.") from error
