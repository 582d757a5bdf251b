"""Finding where a read's bases start, and bringing its current to the scale that a model was trained on."""

from typing import Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from wavesmith.settings import Section
from wavesmith.tasks.basecaller.reads.chemistry import Chemistry, molecule_of

_MAD_TO_DEVIATION = 1.4826
USUAL_SAMPLE_RATE = 4000
"""In Hz: that of R9.4, assumed where none is stated."""
OF_THE_READS = ("chemistry", "molecule", "sample_rate", "flow_cell", "kit")
"""The signal settings that describe the training reads, and not the network."""
_SPIKE_DEVIATIONS = 12
_PLAUSIBLE_LEVEL_PA = (30, 250)
_PLAUSIBLE_SPREAD_PA = (3, 80)
"""With the level: wide bounds on the current of any known pore, while a strand is in it."""
# A stall is a run of windows whose deviation is under a share of the usual one.
_STALL_WINDOW_SAMPLES = 100
_QUIET_SHARE = 0.25
_LEAST_STALL_WINDOWS = 2
_LEAST_INNER_STALL_WINDOWS = 5
_MOST_NOISY_WINDOWS_IN_STALL = 3
# The adaptor ends in a peak, soon after the stall.
_PEAK_WINDOW_SAMPLES = 40
_PEAK_DEVIATIONS = 2.4
_PEAK_REACH_SAMPLES = 400
_LEAST_TRIM_SAMPLES = 10
# RNA004 follows an adapter of DNA, whose current is lower. Its leader has a peak of its own, which is passed over.
_RNA_LEADER_SAMPLES = 1000
_RNA_SEARCH_SAMPLES = 50_000
_RNA_WINDOW_SAMPLES = 250
_RNA_STEP_SAMPLES = 50
_RNA_RISE_STEPS = 4
_RNA_RISE_PA = 18


class SignalSettings(Section):
    scaling: Literal["auto", "medmad", "quantile", "pa"] = "auto"
    """How the training chunks were scaled, and so how reads will be: medmad (median and MAD), quantile, or pa
    (fixed constants). auto recognises the first two from the chunks."""
    quantiles: tuple[float, float] = (0.2, 0.9)
    """For quantile scaling: the two quantiles of a read's current that set its shift and scale."""
    multipliers: tuple[PositiveFloat, PositiveFloat] = (0.51, 0.53)
    """For quantile scaling: the factors on the quantiles' sum, for the shift, and their difference, for the scale."""
    mean: float = 0.0
    """For pa: the shift, in pA."""
    deviation: PositiveFloat = 1.0
    """For pa: the scale, in pA. With a mean of 0 and a scale of 1, the network reads plain pA."""
    chemistry: Literal["r9.4.1", "r9.5", "r10.3", "r10.4", "r10.4.1", "rna002", "rna004"] | None = None
    """The chemistry of the training reads. Calling warns of reads of another."""
    sample_rate: PositiveInt | None = Field(None, le=100_000)
    """The sample rate of the training reads, in Hz. Calling warns of reads at another."""
    molecule: Literal["dna", "rna"] | None = None
    """Whether the training reads are DNA or RNA. Unset, it follows from the chemistry."""
    flow_cell: str | None = None
    """The product code of the training reads' flow cell, for the record."""
    kit: str | None = None
    """The training reads' sequencing kit, for the record."""

    @property
    def trained_on(self) -> Chemistry:
        molecule = molecule_of(self.chemistry) or self.molecule
        return Chemistry(self.chemistry, molecule, self.sample_rate, self.flow_cell, self.kit)

    @property
    def spike_limit(self) -> float | None:
        """Scaled current beyond this is a spike. None where the network reads plain pA."""
        return None if self.scaling == "pa" and self.deviation < _PLAUSIBLE_SPREAD_PA[0] else _SPIKE_DEVIATIONS

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not 0 <= self.quantiles[0] < self.quantiles[1] <= 1:
            raise ValueError("quantiles must rise, from 0 to 1")
        if self.chemistry and self.molecule not in (None, molecule_of(self.chemistry)):
            raise ValueError(f"the chemistry {self.chemistry} is not for {self.molecule}")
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


def find_scaling(
    current: np.ndarray, settings: SignalSettings, trim: bool = True, chemistry: str | None = None
) -> Scaling:
    """A stall can be half of a short read, and would shrink its MAD, so only the moving signal is measured."""
    if chemistry == "rna004":  # no stall is sought, since a poly(A) tail is as quiet as one
        start = rna_adapter_end(current)
        return Scaling(start if trim else 0, *shift_and_scale(current[start:], settings))
    windows = current[: len(current) // _STALL_WINDOW_SAMPLES * _STALL_WINDOW_SAMPLES].reshape(
        -1, _STALL_WINDOW_SAMPLES
    )
    start = 0
    moving = np.ones(len(windows), bool)
    for first, end in _quiet_runs(windows):
        if first - start <= _MOST_NOISY_WINDOWS_IN_STALL and end - first >= _LEAST_STALL_WINDOWS:
            moving[:end] = False
            start = end
        elif end - first >= _LEAST_INNER_STALL_WINDOWS:
            moving[first:end] = False
    if moving.sum() < 2:
        return Scaling(0, *shift_and_scale(current, settings))
    measured = windows[moving].ravel()
    start = start * _STALL_WINDOW_SAMPLES
    centre, deviation = _median_and_deviation(measured)
    start += _adaptor_peak_end(current[start:], centre + _PEAK_DEVIATIONS * deviation)
    shift, scale = (centre, deviation) if settings.scaling == "medmad" else shift_and_scale(measured, settings)
    return Scaling(start if trim else 0, shift, scale)


def rna_adapter_end(current: np.ndarray) -> int:
    """Where an RNA004 read's running median first rises steeply, or 0."""
    searched = current[_RNA_LEADER_SAMPLES : min(_RNA_SEARCH_SAMPLES, len(current) * 3 // 4 + _RNA_WINDOW_SAMPLES)]
    if len(searched) < _RNA_WINDOW_SAMPLES:
        return 0
    windows = np.lib.stride_tricks.sliding_window_view(searched, _RNA_WINDOW_SAMPLES)[::_RNA_STEP_SAMPLES]
    medians = np.median(windows, 1)
    rises = np.flatnonzero(medians[_RNA_RISE_STEPS:] - medians[:-_RNA_RISE_STEPS] > _RNA_RISE_PA)
    return _RNA_LEADER_SAMPLES + (int(rises[0]) + _RNA_RISE_STEPS) * _RNA_STEP_SAMPLES if len(rises) else 0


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
    for end in range(
        _LEAST_TRIM_SAMPLES + _PEAK_WINDOW_SAMPLES,
        min(_PEAK_REACH_SAMPLES, int(0.3 * len(current))),
        _PEAK_WINDOW_SAMPLES,
    ):
        above = current[end - _PEAK_WINDOW_SAMPLES : end] > threshold
        seen = seen or above.sum() > 3
        if seen and not above[-1]:
            return end
    return _LEAST_TRIM_SAMPLES


def recognise_scaling(chunks: np.ndarray, settings: SignalSettings) -> tuple[list[str], str]:
    """The methods that could have scaled these chunks, and their statistics in words."""
    median, deviation = np.median([_median_and_deviation(chunk) for chunk in chunks], axis=0)
    low, high = np.quantile(chunks, settings.quantiles, axis=1)
    span = np.median(high - low) * settings.multipliers[1]
    middle = np.median(high + low) / 2
    # The quantile shift is a multiple of the current, which is some four to eight scales above zero.
    expected = (0.5 - settings.multipliers[0]) * 12
    fits = {
        "medmad": abs(median) < 0.12 and abs(deviation - 1) < 0.1,
        "quantile": abs(span - 1) < 0.1 and abs(middle - expected) < 0.15,
    }
    level_pa = median * settings.deviation + settings.mean
    fits["pa"] = (
        settings.scaling == "pa"
        and _PLAUSIBLE_LEVEL_PA[0] < level_pa < _PLAUSIBLE_LEVEL_PA[1]
        and _PLAUSIBLE_SPREAD_PA[0] < deviation * settings.deviation < _PLAUSIBLE_SPREAD_PA[1]
    )
    return [name for name, fit in fits.items() if fit], f"median {median:.2f} and scaled MAD {deviation:.2f}"
