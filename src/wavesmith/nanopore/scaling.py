"""Finding where a read's bases start, and bringing its current to the scale that a model was trained on."""

from typing import Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from wavesmith.settings import Section

_MAD_TO_DEVIATION = 1.4826
_WINDOW, _QUIET_SHARE, _LEAST_STALL, _LEAST_INNER_STALL, _MOST_NOISE_IN_STALL = 100, 0.25, 2, 5, 3
_PEAK_WINDOW, _PEAK_HEIGHT, _PEAK_REACH, _LEAST_TRIM = 40, 2.4, 400, 10


class SignalSettings(Section):
    scaling: Literal["auto", "medmad", "quantile", "pa"] = "auto"
    """How the training chunks were scaled, and so how reads will be: medmad (median and MAD), quantile, or pa
    (fixed constants). auto recognises the first two from the chunks."""
    quantiles: tuple[float, float] = (0.2, 0.9)
    """For quantile: the two quantiles."""
    multipliers: tuple[PositiveFloat, PositiveFloat] = (0.51, 0.53)
    """For quantile: the shift is the first times their sum, and the scale the second times their difference."""
    mean: float = 0.0
    """For pa: the shift, in pA."""
    deviation: PositiveFloat = 1.0
    """For pa: the scale, in pA."""
    chemistry: Literal["r9.4.1", "r9.5", "r10.3", "r10.4", "r10.4.1", "rna002", "rna004"] | None = None
    """That of the training reads. Calling warns of reads of another."""
    sample_rate: PositiveInt | None = Field(None, le=100_000)
    """Likewise, in Hz."""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if not 0 <= self.quantiles[0] < self.quantiles[1] <= 1:
            raise ValueError("quantiles must rise, from 0 to 1")
        return self


class Scaling(NamedTuple):
    start: int
    """The samples trimmed from the read's start."""
    shift: float
    scale: float


def shift_and_scale(current: np.ndarray, settings: SignalSettings) -> tuple[float, float]:
    if settings.scaling == "pa":
        return settings.mean, settings.deviation
    if settings.scaling == "quantile":
        low, high = np.quantile(current, settings.quantiles).tolist()
        return max(10.0, settings.multipliers[0] * (low + high)), max(1.0, settings.multipliers[1] * (high - low))
    return _median_and_deviation(current)


def find_scaling(current: np.ndarray, settings: SignalSettings, trim: bool = True) -> Scaling:
    """A stall can be half of a short read, and would shrink its MAD, so only the moving signal is measured."""
    windows = current[: len(current) // _WINDOW * _WINDOW].reshape(-1, _WINDOW)
    start, moving = 0, np.ones(len(windows), bool)
    for first, end in _quiet_runs(windows):
        if first - start <= _MOST_NOISE_IN_STALL and end - first >= _LEAST_STALL:
            moving[:end], start = False, end
        elif end - first >= _LEAST_INNER_STALL:
            moving[first:end] = False
    if moving.sum() < 2:
        return Scaling(0, *shift_and_scale(current, settings))
    measured, start = windows[moving].ravel(), start * _WINDOW
    centre, deviation = _median_and_deviation(measured)
    start += _adaptor_peak_end(current[start:], centre + _PEAK_HEIGHT * deviation)
    shift, scale = (centre, deviation) if settings.scaling == "medmad" else shift_and_scale(measured, settings)
    return Scaling(start if trim else 0, shift, scale)


def _median_and_deviation(current: np.ndarray) -> tuple[float, float]:
    median = np.median(current)
    return float(median), max(_MAD_TO_DEVIATION * float(np.median(np.abs(current - median))), 1e-3)


def _quiet_runs(windows: np.ndarray) -> list[list[int]]:
    if not len(windows):
        return []
    deviations = windows.std(1)
    typical = np.sort(deviations)[-min(len(windows), max(3, min(len(windows) // 10, 50)))]
    return np.flatnonzero(np.diff(deviations < _QUIET_SHARE * typical, prepend=0, append=0)).reshape(-1, 2).tolist()


def _adaptor_peak_end(current: np.ndarray, threshold: float) -> int:
    """High levels occur among the bases too, so only a peak near the start is taken for the adaptor's."""
    seen = False
    for end in range(_LEAST_TRIM + _PEAK_WINDOW, min(_PEAK_REACH, int(0.3 * len(current))), _PEAK_WINDOW):
        above = current[end - _PEAK_WINDOW : end] > threshold
        seen = seen or above.sum() > 3
        if seen and not above[-1]:
            return end
    return _LEAST_TRIM


def recognise_scaling(chunks: np.ndarray, settings: SignalSettings) -> tuple[list[str], str]:
    """The methods that could have scaled these chunks, and their statistics in words."""
    median, deviation = np.median([_median_and_deviation(chunk) for chunk in chunks], axis=0)
    low, high = np.quantile(chunks, settings.quantiles, axis=1)
    span, middle = np.median(high - low) * settings.multipliers[1], np.median(high + low) / 2
    # The quantile shift is a multiple of the current, which is some four to eight scales above zero.
    expected = (0.5 - settings.multipliers[0]) * 12
    fits = {
        "medmad": abs(median) < 0.12 and abs(deviation - 1) < 0.1,
        "quantile": abs(span - 1) < 0.1 and abs(middle - expected) < 0.15,
    }
    return [name for name, fit in fits.items() if fit], f"median {median:.2f} and scaled MAD {deviation:.2f}"
