"""Any audio model as an encoder of windows. Its numbers are joined with `spectrum`'s, since each finds other sounds."""

import math
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from wavesmith.apps.search import spectrum
from wavesmith.apps.search.tight_clips import in_background
from wavesmith.errors import WavesmithError
from wavesmith.inference.loaded_model import LoadedModel
from wavesmith.inference.runtime import LazyRuntime, Runtime, opened
from wavesmith.models.card import Card
from wavesmith.models.store import TRUNK, SavedModel
from wavesmith.tasks.registry import find_task

if TYPE_CHECKING:
    from torch import Tensor

_LEVEL = 0.05
"""The root mean square to which each window is brought, so that quiet field recordings work like loud ones."""
_FLAT = 1e-7
_MODEL_SIZE = 384
"""With the spectrum's, an hour of these takes 2.5 MB."""


@dataclass
class WindowEncoder:
    """A runtime that gives a row of bytes for each window. That of digital silence is all zeros."""

    rate: int
    network: Runtime | None

    @property
    def batch_samples(self) -> int:
        return self.network.batch_samples if self.network else 4 * self.rate

    def __call__(self, waveforms: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        size = spectrum.SIZE + (_MODEL_SIZE + 1 if self.network else 0)
        rows = np.zeros((len(waveforms), size), np.int8)
        for length in set(lengths.tolist()):
            places = np.flatnonzero(lengths == length)
            windows = {place: self._levelled(waveforms[place, :length]) for place in places}
            if heard := {place: window for place, window in windows.items() if window is not None}:
                rows[list(heard)] = self._encoded(list(heard.values()))
        return rows

    def _levelled(self, samples: np.ndarray) -> np.ndarray | None:
        window = samples.astype(np.float32)
        window -= window.mean()
        if len(window) < self.rate // 2:
            window = in_background(window, self.rate)
        level = math.sqrt(window @ window / len(window))
        if level < _FLAT:
            return None
        window *= _LEVEL / level
        return window

    def _encoded(self, windows: list[np.ndarray]) -> np.ndarray:
        parts = [np.stack([spectrum.spectrum_of(window, self.rate) for window in windows])]
        if self.network:
            parts.append(_fitted(self.network(np.stack(windows), np.full(len(windows), len(windows[0])))))
        return np.nan_to_num(np.hstack(parts)).round().clip(-127, 127)


def spectrum_model(rate: int | None) -> LoadedModel:
    """With no rate, an index chooses one."""
    card = Card(task=spectrum.SPECTRUM, settings={}, preprocessing={"sample_rate": rate, "least_rate": 0})
    return LoadedModel(SavedModel(Path(spectrum.SPECTRUM), card, {}, {}), WindowEncoder(card.sample_rate, None))


def window_encoder(model: LoadedModel) -> Runtime:
    saved = model._saved
    if model.task == spectrum.SPECTRUM:
        return model._runtime
    if model.task == "segmentation" or not find_task(model.task).reads_audio:
        raise WavesmithError(
            f"{saved.folder}: is a {model.task} model, which cannot index recordings. "
            "Give an encoder, a classifier, a detector, a speaker model or `spectrum`."
        )
    return LazyRuntime(partial(_open, saved, model._runtime))


def _open(saved: SavedModel, runtime: Runtime) -> WindowEncoder:
    if TRUNK in saved.extras:
        return WindowEncoder(saved.card.sample_rate, _EfficientAtTrunk(saved))
    if saved.graph:  # An export gives only its last outputs.
        return WindowEncoder(saved.card.sample_rate, opened(runtime))
    from wavesmith.inference.torch_runtime import TorchRuntime

    whole: Any = opened(runtime)
    return WindowEncoder(saved.card.sample_rate, TorchRuntime(partial(_before_head, whole.network), whole.device))


def _before_head(network: Any, waveforms: "Tensor", lengths: None) -> "Tensor":
    from wavesmith.nn.networks import ClipNetwork

    if isinstance(network, ClipNetwork):
        return network.embed(waveforms)
    frames: Tensor = network.encoder(*network.features(waveforms))[0]
    return frames


class _EfficientAtTrunk:
    """Its middle layers still know a sound's pitch, and tell calls apart far better than its last.

    The front end is computed here, since importing torch would take each worker longer than many jobs do.
    """

    batch_samples = 1 << 17

    def __init__(self, saved: SavedModel) -> None:
        from wavesmith.inference.onnx_runtime import open_session

        self._bands = saved.card.settings["features"]["bands"]
        try:
            self._session = open_session(saved.extras[TRUNK].tobytes(), 1)
        except Exception as error:  # onnxruntime's errors share no base class
            raise WavesmithError(f"{saved.folder}: is damaged: {error}") from error

    def __call__(self, waveforms: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        name = self._session.get_inputs()[0].name
        rows = []
        for samples in waveforms:
            power = spectrum.band_powers(samples[1:] - 0.97 * samples[:-1], 800, 320, self._bands, 0)
            (planes,) = self._session.run(None, {name: (np.log(power[None, None] + 1e-5) + 4.5) / 5})
            rows.append(planes.mean(-1).ravel())
        return np.stack(rows)


def _fitted(outputs: np.ndarray) -> np.ndarray:
    """Vectors or frames of any size and scale, as _MODEL_SIZE numbers in the range of a byte, and their scale."""
    if outputs.ndim == 3:
        has_room = 2 * outputs.shape[2] <= _MODEL_SIZE
        outputs = np.hstack([outputs.mean(1), outputs.max(1)]) if has_room else outputs.mean(1)
    width = outputs.shape[1]
    # Adding up distant features keeps distances about as well as a random projection does.
    folded = np.pad(outputs, ((0, 0), (0, -width % _MODEL_SIZE))).reshape(len(outputs), -1, _MODEL_SIZE).sum(1)
    scale = np.sqrt(np.square(folded).sum(1, keepdims=True) / min(width, _MODEL_SIZE)) + 1e-12
    return np.hstack([28 * folded / scale, 24 * np.log(scale)])
