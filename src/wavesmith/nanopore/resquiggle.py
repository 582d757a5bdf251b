"""Aligning current to the levels that its bases should give."""

import numpy as np

from wavesmith.nanopore.kernels import compiled, f32

_LEAST_BAND_BASES = 24
_BASES_A_BAND_BASE = 6
_BRIEF_SHARE = 0.04
"""Of bases that last one sample, and again of those that last two."""


def base_starts(signal: np.ndarray, levels: np.ndarray, noise: float) -> np.ndarray:
    """The sample at which each base starts on the likeliest path, then the signal's length."""
    reach = _LEAST_BAND_BASES + len(levels) // _BASES_A_BAND_BASE
    starts: np.ndarray = _viterbi((signal / noise).astype(f32), (levels / noise).astype(f32), reach)
    return starts


@compiled
def _viterbi(signal: np.ndarray, levels: np.ndarray, reach: int) -> np.ndarray:
    """A base has three states: its first sample, its second, and the rest. Without them, leaving at once would be
    the likeliest dwell. Every path stays and leaves equally often but for those, so only they are charged."""
    samples = len(signal)
    bases = len(levels)
    brief = f32(max(0.0, -np.log(_BRIEF_SHARE * samples / bases)) + 1.0)
    first = np.full(bases, 1e30, f32)
    second = first.copy()
    rest = first.copy()
    rest_since = np.zeros(bases, np.int32)
    entering = np.full(bases + 1, 1e30, f32)
    entering[0] = 0
    since = np.zeros((samples, 2 * reach), np.int32)
    for time in range(samples):
        low = max(0, time * bases // samples - reach)
        for base in range(min(bases, low + 2 * reach) - 1, low - 1, -1):
            error = abs(signal[time] - levels[base])
            cost = min(f32(0.5) * error * error, f32(0.5) + error)  # spikes must not bend the path
            if second[base] < rest[base]:
                rest_since[base] = time - 2
            rest[base] = min(second[base], rest[base]) + cost
            second[base] = first[base] + cost
            first[base] = entering[base] + cost
            best = rest[base]
            began = rest_since[base]
            if second[base] + brief < best:
                best = second[base] + brief
                began = time - 1
            if first[base] + brief < best:
                best = first[base] + brief
                began = time
            entering[base + 1] = best
            since[time, base - low] = began
        entering[low] = 1e30
    starts = np.full(bases + 1, samples)
    for base in range(bases - 1, -1, -1):
        time = starts[base + 1] - 1
        starts[base] = since[time, base - max(0, time * bases // samples - reach)]
    return starts
