"""From a recording to a probability for each step and class, and from those to events. Both work on streams."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
import scipy  # Its submodules load when they are first used, which a command with nothing to do never does.

from wavesmith.audio.clips import Clip
from wavesmith.audio.decode import MIN_SECONDS, SAMPLE_TYPE
from wavesmith.errors import AudioError
from wavesmith.inference.pipeline import Outputs, Pipeline
from wavesmith.inference.runtime import Runtime
from wavesmith.metrics.events import EVENT
from wavesmith.windows import Window, sliding_windows

T = TypeVar("T")

_STEPS_AT_ONCE = 1 << 15
_LIVE_HOP_SECONDS = 0.1
_TRIAL_HOPS = 100
_SAME_LOGIT = 2e-3


class Framing(NamedTuple):
    """How audio is given to the network. Windows overlap by two margins, whose outputs are dropped."""

    sample_rate: int
    window_seconds: float
    margin_seconds: float
    step_seconds: float


class Rule(NamedTuple):
    """How one class's probabilities become events."""

    threshold: float = 0.5
    smoothing_seconds: float = 0.0
    """The width of a moving mean."""
    gap_seconds: float = 0.0
    """A shorter pause is bridged."""
    shortest_seconds: float = 0.0
    """A shorter event is dropped."""
    least_peak: float = 0.0
    """An event whose probability never reaches this is dropped."""


def step_pipeline(
    runtime: Runtime, framing: Framing, reduce: Callable[[Iterator[np.ndarray]], T], least_hop: int | None = None
) -> Pipeline[T]:
    """`reduce` gets a recording's probabilities in blocks of (steps, classes). `least_hop` is for a live stream."""
    rate = framing.sample_rate
    size = round(framing.window_seconds * rate)
    margin = round(framing.margin_seconds * rate)
    step = framing.step_seconds * rate

    def cut(clip: Clip) -> Iterator[Window]:
        is_empty = True
        for window in sliding_windows(clip.blocks, size, size - 2 * margin, start=-margin, least_hop=least_hop):
            if window.start + len(window.samples) >= MIN_SECONDS * rate or not window.is_remainder:
                is_empty = False
                yield window
        if is_empty:
            raise AudioError(clip.name, "short", f"is shorter than {MIN_SECONDS} s")

    def blocks(outputs: Outputs) -> Iterator[np.ndarray]:
        done = 0
        for window, logits in outputs:
            end = round((window.start + len(window.samples) - (0 if window.is_remainder else margin)) / step)
            # Some encoders give a frame too few at the very end.
            rows = (np.arange(done, end) - round(window.start / step)).clip(max=len(logits) - 1)
            done = end
            yield scipy.special.expit(logits[rows])

    return Pipeline(runtime, cut, lambda clip, outputs: reduce(blocks(outputs)), rate)


def live_hop(runtime: Runtime, framing: Framing, frame_samples: int) -> int | None:
    """The hop of the short windows in which a live stream can be heard, if they give what a file's long ones do.

    They do not for a network that looks further than its margins, as a transformer does. One trial shows which it is.
    """
    hop = max(1, round(_LIVE_HOP_SECONDS * framing.sample_rate / frame_samples)) * frame_samples
    random = np.random.default_rng(0)
    count = min(round((framing.window_seconds + framing.margin_seconds) * framing.sample_rate / hop), _TRIAL_HOPS)
    noise = [(10 ** random.uniform(-4, -0.5) * random.standard_normal(hop)).astype(SAMPLE_TYPE) for _ in range(count)]
    clip = Clip("noise", noise, rate=framing.sample_rate)
    short, whole = (step_pipeline(runtime, framing, _logits, least_hop).run([clip])[0] for least_hop in (hop, None))
    return hop if short.shape == whole.shape and np.allclose(short, whole, atol=_SAME_LOGIT) else None


def _logits(blocks: Iterator[np.ndarray]) -> np.ndarray:
    return scipy.special.logit(np.concatenate(list(blocks)).astype(float).clip(1e-30, 0.999))


def decode(blocks: Iterable[np.ndarray], rules: Sequence[Rule], step_seconds: float) -> np.ndarray:
    """The events of a stream of probabilities, in the order of their starts."""
    events = np.concatenate([np.empty(0, EVENT), *settled_events(blocks, rules, step_seconds)])
    return events[np.lexsort((events["label"], events["start"]))]


def settled_events(
    blocks: Iterable[np.ndarray], rules: Sequence[Rule], step_seconds: float, is_live: bool = False
) -> Iterator[np.ndarray]:
    """Events, as soon as no later step can change them. A confidence is the mean probability above the threshold."""
    margin = max(_reach(rule, step_seconds) for rule in rules)
    open_runs = [np.empty((0, 5)) for _ in rules]
    done = 0
    size = _STEPS_AT_ONCE + 2 * margin
    for window in sliding_windows(blocks, size, _STEPS_AT_ONCE, start=-margin, least_hop=1 if is_live else None):
        kept = slice(done - window.start, len(window.samples) - (0 if window.is_remainder else margin))
        for label, (rule, column) in enumerate(zip(rules, window.samples.T, strict=True)):
            if not len(open_runs[label]) and column.max() < rule.threshold:
                continue
            smooth = smoothed(column, rule, step_seconds)[kept]
            gap = max(rule.gap_seconds / step_seconds, 0.5)
            runs = _bridged(np.concatenate([open_runs[label], _runs(smooth, rule.threshold, done)]), gap)
            is_over = window.start + kept.stop - runs[:, 1] >= gap
            open_runs[label] = runs[~is_over]
            if is_over.any():
                yield _as_events(runs[is_over], label, rule, step_seconds)
        done = window.start + kept.stop
    for label, rule in enumerate(rules):
        if len(open_runs[label]):
            yield _as_events(open_runs[label], label, rule, step_seconds)


def smoothed(probabilities: np.ndarray, rule: Rule, step_seconds: float) -> np.ndarray:
    return scipy.ndimage.uniform_filter1d(probabilities, 2 * _reach(rule, step_seconds) + 1, mode="nearest")


def _reach(rule: Rule, step_seconds: float) -> int:
    return round(rule.smoothing_seconds / step_seconds / 2)


def _runs(probabilities: np.ndarray, threshold: float, offset: int) -> np.ndarray:
    """A row for each: its first step, its end, the sum of its probabilities, their count, and the highest."""
    first, end = np.flatnonzero(np.diff(probabilities >= threshold, prepend=False, append=False)).reshape(-1, 2).T
    sums = np.concatenate([[0], probabilities.cumsum(dtype=float)])
    peaks = np.maximum.reduceat(probabilities, first)
    return np.column_stack([first + offset, end + offset, sums[end] - sums[first], end - first, peaks])


def _bridged(runs: np.ndarray, gap_steps: float) -> np.ndarray:
    if not len(runs):
        return runs
    starts = np.flatnonzero(np.concatenate([[True], runs[1:, 0] - runs[:-1, 1] >= gap_steps]))
    ends, peaks = np.maximum.reduceat(runs[:, [1, 4]], starts).T
    return np.column_stack([runs[starts, 0], ends, np.add.reduceat(runs[:, 2:4], starts), peaks])


def _as_events(runs: np.ndarray, label: int, rule: Rule, step_seconds: float) -> np.ndarray:
    is_long = (runs[:, 1] - runs[:, 0]) * step_seconds >= rule.shortest_seconds
    first, end, total, steps, _ = runs[is_long & (runs[:, 4] >= rule.least_peak)].T
    events = np.empty(len(first), EVENT)
    events["start"] = first * step_seconds
    events["end"] = end * step_seconds
    events["label"] = label
    events["confidence"] = total / steps
    return events
