"""Plain spectra, without the network: the baselines of an evaluation, and where in a recording the unusual part is."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

_BANDS = 64
_COLUMNS = 64
_FRAME_SECONDS = 0.064
_MOST_FRAMES = 1500
_TOLERANCE = 3.0
"""In deviations of what parts one normal frame from the next."""
_LEAST_TOLERANCE_DB = 3.0


@dataclass(frozen=True)
class NormalSpectra:
    means: np.ndarray
    """(windows, bands): the mean spectrum of each normal window, in decibels."""
    frames: np.ndarray
    """(frames, bands): short spectra of those windows, less each window's level."""
    owners: np.ndarray
    """For each frame, the number of the part of the training data that it came from."""
    tolerance: np.ndarray
    """For each band, how far a normal frame may be from the nearest one of another part."""

    @classmethod
    def of(cls, windows: Iterable[np.ndarray], parts: np.ndarray, rate: int) -> "NormalSpectra":
        pictures = [spectrogram(window, rate) for window in windows]
        owners = np.repeat(parts, list(map(len, pictures)))
        kept = np.random.default_rng(0).permutation(len(owners))[:_MOST_FRAMES]
        frames = np.vstack([picture - picture.mean() for picture in pictures])[kept]
        gaps = frames - frames[_nearest(frames, frames, owners[kept, None] == owners[kept])]
        tolerance = np.maximum(_TOLERANCE * gaps.std(0), _LEAST_TOLERANCE_DB)
        return cls(np.stack([picture.mean(0) for picture in pictures]), frames, owners[kept], tolerance)

    @classmethod
    def stored_in(cls, extras: Mapping[str, np.ndarray]) -> "NormalSpectra | None":
        """An export may have been deployed without them."""
        arrays = {name.removeprefix("normal_"): array for name, array in extras.items() if name.startswith("normal_")}
        return cls(**arrays) if arrays else None

    @property
    def extras(self) -> dict[str, np.ndarray]:
        return {f"normal_{name}": array for name, array in vars(self).items()}

    def distance(self, samples: np.ndarray, rate: int) -> float:
        """From the mean spectrum to the nearest normal one."""
        return float(np.linalg.norm(self.means - spectrogram(samples, rate).mean(0), axis=1).min())

    def explain(self, samples: np.ndarray, rate: int, own_part: int = -1) -> dict[str, Any]:
        """Each frame beside the nearest normal one. `excess` is the decibels by which it passes the tolerance."""
        picture = spectrogram(samples, rate)
        levels = picture - picture.mean()
        gaps = levels - self.frames[_nearest(levels, self.frames, self.owners[None] == own_part)]
        excess = gaps - gaps.clip(-self.tolerance, self.tolerance)
        return {
            "levels": levels.round().astype(int).tolist(),
            "excess": excess.round().astype(int).tolist(),
            "edges_hz": (_band_edges(rate) * rate / _frame_size(rate)).round(2).tolist(),
            "louder_db": float(picture.mean() - np.median(self.means.mean(1))),
        }


def spectrogram(samples: np.ndarray, rate: int) -> np.ndarray:
    """(columns, bands) in decibels, with at most 64 columns."""
    size = _frame_size(rate)
    centred = samples.astype(np.float32) - samples.mean(dtype=np.float32)
    padded = np.pad(centred, (0, max(size - len(samples), 0)))
    frames = np.lib.stride_tricks.sliding_window_view(padded, size)[:: size // 2]
    edges = _band_edges(rate)
    taper = np.hanning(size).astype(np.float32)
    columns = []
    for part in np.array_split(frames, min(_COLUMNS, len(frames))):
        power = np.add.reduceat(np.abs(np.fft.rfft(part * taper)[:, : edges[-1]]) ** 2, edges[:-1], 1)
        columns.append(np.log10(power + 1e-12).mean(0))
    return (10 * np.array(columns)).astype(np.float32)


def _frame_size(rate: int) -> int:
    return int(np.clip(2 ** round(np.log2(_FRAME_SECONDS * rate)), 64, 2048))


def _band_edges(rate: int) -> np.ndarray:
    """In bins, on a mel scale that is stretched to the rate."""
    shares = np.expm1(np.linspace(0, np.log1p(11 * 0.95), _BANDS + 1)) / 11
    return np.unique(np.maximum(np.round(shares * _frame_size(rate) / 2), 1)).astype(int)


def _nearest(frames: np.ndarray, references: np.ndarray, is_barred: np.ndarray) -> np.ndarray:
    return np.asarray((np.square(references).sum(1) - 2 * frames @ references.T + 1e9 * is_barred).argmin(1))
