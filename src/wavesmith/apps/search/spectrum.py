"""`spectrum`, the built-in encoder: statistics of a levelled spectrogram."""

from pathlib import Path

import numpy as np

from wavesmith.inference.loaded_model import LoadedModel
from wavesmith.models.card import Card
from wavesmith.models.store import SavedModel

SPECTRUM = "spectrum"


class SpectrumRuntime:
    batch_samples = 1 << 19

    def __call__(self, waveforms: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        frames = np.lib.stride_tricks.sliding_window_view(waveforms.astype(np.float32), 256, axis=1)[:, ::128]
        bands = np.log(np.abs(np.fft.rfft(frames * np.hanning(256)))[..., 1:] + 1e-9)
        return bands.max(1) - np.median(bands, 1)


def spectrum_model(rate: int | None) -> LoadedModel:
    """With no rate, an index chooses one."""
    card = Card(task=SPECTRUM, settings={}, preprocessing={"sample_rate": rate, "least_rate": 0})
    return LoadedModel(SavedModel(Path(SPECTRUM), card, {}, {}), SpectrumRuntime())
