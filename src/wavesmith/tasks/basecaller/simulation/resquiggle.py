"""Aligning current to the levels that its bases should give."""

import numpy as np

from wavesmith.tasks.basecaller.kernels import compiled, f32, inlined

_LEAST_BAND_BASES = 24
_BASES_A_BAND_BASE = 6
_NEVER = 1e30
_BRIEF_SHARE = 0.04
"""Of bases that last one sample, and again of those that last two."""
_DWELL_SHAPE = 3
"""Of the gamma distribution that dwells are taken to follow: the motor needs several steps to move one base."""
_SWEEPS = 4


def base_starts(signal: np.ndarray, levels: np.ndarray, noise: float) -> np.ndarray:
    """The sample at which each base starts on the likeliest path, then the signal's length."""
    reach = _LEAST_BAND_BASES + len(levels) // _BASES_A_BAND_BASE
    starts: np.ndarray = _viterbi((signal / noise).astype(f32), (levels / noise).astype(f32), reach)
    return starts


def redrawn_starts(
    signal: np.ndarray, levels: np.ndarray, noise: float, starts: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """A typical path near the likeliest. Between two like levels, the likeliest gives one base nearly all the samples,
    and a simulator would copy those dwells."""
    scaled = ((signal / noise).astype(f32), (levels / noise).astype(f32))
    starts = starts.copy()
    for _ in range(_SWEEPS):
        _gibbs_sweep(*scaled, starts, random.random(len(levels)))
    return starts


@inlined
def _misfit(sample: np.float32, level: np.float32) -> np.float32:
    error = abs(sample - level)
    return min(f32(0.5) * error * error, f32(0.5) + error)  # spikes must not bend the path


@compiled
def _gibbs_sweep(signal: np.ndarray, levels: np.ndarray, starts: np.ndarray, uniforms: np.ndarray) -> None:
    """Each start in turn is drawn from its probabilities between the two beside it."""
    costs = np.empty(len(signal))
    totals = np.empty(len(signal))
    for base in range(1, len(levels)):
        before = starts[base - 1]
        after = starts[base + 1]
        cost = 0.0
        least = np.inf
        for time in range(before + 1, after):
            cost += _misfit(signal[time - 1], levels[base - 1]) - _misfit(signal[time - 1], levels[base])
            costs[time] = cost
            least = min(least, cost)
        total = 0.0
        for time in range(before + 1, after):
            total += np.exp(least - costs[time]) * float((time - before) * (after - time)) ** (_DWELL_SHAPE - 1)
            totals[time] = total
        time = before + 1
        while time + 1 < after and totals[time] < total * uniforms[base]:
            time += 1
        starts[base] = time


@compiled
def _viterbi(signal: np.ndarray, levels: np.ndarray, reach: int) -> np.ndarray:
    """A base has three states: its first sample, its second, and the rest. Without them, leaving at once would be
    the likeliest dwell. Every path stays and leaves equally often but for those, so only they are charged."""
    samples = len(signal)
    bases = len(levels)
    brief = f32(max(0.0, -np.log(_BRIEF_SHARE * samples / bases)) + 1.0)
    first = np.full(bases, _NEVER, f32)
    second = first.copy()
    rest = first.copy()
    rest_since = np.zeros(bases, f32)
    leaving = np.full(bases + 1, _NEVER, f32)
    leaving[0] = 0
    since = np.empty((samples, 2 * reach), f32)
    for time in range(samples):
        low = max(0, time * bases // samples - reach)
        high = min(bases, low + 2 * reach)
        entering = leaving[low:high].copy()
        states = (first[low:high], second[low:high], rest[low:high], rest_since[low:high])
        _advance(signal[time], f32(time), brief, levels[low:high], states, entering, leaving[low + 1 :], since[time])
        leaving[low] = _NEVER
    starts = np.full(bases + 1, samples)
    for base in range(bases - 1, -1, -1):
        time = starts[base + 1] - 1
        starts[base] = int(since[time, base - max(0, time * bases // samples - reach)])
    return starts


@compiled
def _advance(
    sample: np.float32,
    time: np.float32,
    brief: np.float32,
    levels: np.ndarray,
    states: tuple[np.ndarray, ...],
    entering: np.ndarray,
    leaving: np.ndarray,
    since: np.ndarray,
) -> None:
    """One sample, for a band of bases. Times are floats, and no step branches, so that the loop vectorises."""
    first, second, rest, rest_since = states
    for base in range(len(levels)):
        cost = _misfit(sample, levels[base])
        earlier = rest_since[base]
        began = time - f32(2) if second[base] < rest[base] else earlier
        one = entering[base] + cost
        two = first[base] + cost
        more = min(second[base], rest[base]) + cost
        first[base] = one
        second[base] = two
        rest[base] = more
        rest_since[base] = began
        briefly = min(one, two) + brief
        lately = time if one < two else time - f32(1)
        leaving[base] = min(more, briefly)
        since[base] = lately if briefly < more else began
