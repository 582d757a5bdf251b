"""From a recording to a probability for each step and class, and from those to events. Both work on streams."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.special import expit

from wavesmith.audio.clips import Clip
from wavesmith.audio.decode import MIN_SECONDS
from wavesmith.errors import AudioError
from wavesmith.inference.pipeline import Outputs, Pipeline
from wavesmith.inference.runtime import Runtime
from wavesmith.metrics.events import EVENT
from wavesmith.windows import Window, sliding_windows

T = TypeVar("T")

_STEPS_AT_ONCE = 1 << 15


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


def step_pipeline(runtime: Runtime, framing: Framing, reduce: Callable[[Iterator[np.ndarray]], T]) -> Pipeline[T]:
    """`reduce` gets a recording's probabilities in blocks of (steps, classes)."""
    rate = framing.sample_rate
    size = round(framing.window_seconds * rate)
    margin = round(framing.margin_seconds * rate)
    step = framing.step_seconds * rate

    def cut(clip: Clip) -> Iterator[Window]:
        is_empty = True
        for window in sliding_windows(clip.blocks, size, size - 2 * margin, start=-margin):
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
            yield expit(logits[rows])

    return Pipeline(runtime, cut, lambda clip, outputs: reduce(blocks(outputs)), rate)


def decode(blocks: Iterable[np.ndarray], rules: Sequence[Rule], step_seconds: float) -> np.ndarray:
    """The events of a stream of probabilities. An event's confidence is their mean while it is above the threshold."""
    reaches = [round(rule.smoothing_seconds / step_seconds / 2) for rule in rules]
    margin = max(reaches)
    runs = [[np.empty((0, 4))] for _ in rules]
    done = 0
    for window in sliding_windows(blocks, _STEPS_AT_ONCE + 2 * margin, _STEPS_AT_ONCE, start=-margin):
        kept = slice(done - window.start, len(window.samples) - (0 if window.is_remainder else margin))
        for own, rule, reach, column in zip(runs, rules, reaches, window.samples.T, strict=True):
            smooth = uniform_filter1d(column, 2 * reach + 1, mode="nearest")[kept]
            gap = max(rule.gap_seconds / step_seconds, 0.5)
            # The last run so far may go on in this window.
            joined = _bridged(np.concatenate([own.pop(), _runs(smooth, rule.threshold, done)]), gap)
            own += [_long_enough(joined[:-1], rule, step_seconds), joined[-1:]]
        done = window.start + kept.stop
    events = []
    for label, (own, rule) in enumerate(zip(runs, rules, strict=True)):
        first, end, total, steps = _long_enough(np.concatenate(own), rule, step_seconds).T
        columns = [first * step_seconds, end * step_seconds, np.full(len(first), label), total / steps]
        events.append(np.rec.fromarrays(columns, dtype=EVENT).view(np.ndarray).astype(EVENT))
    everything = np.concatenate(events)
    return everything[np.argsort(everything["start"], kind="stable")]


def _runs(probabilities: np.ndarray, threshold: float, offset: int) -> np.ndarray:
    """A row for each: its first step, its end, the sum of its probabilities, and their count."""
    first, end = np.flatnonzero(np.diff(probabilities >= threshold, prepend=False, append=False)).reshape(-1, 2).T
    sums = np.concatenate([[0], probabilities.cumsum(dtype=float)])
    return np.column_stack([first + offset, end + offset, sums[end] - sums[first], end - first])


def _bridged(runs: np.ndarray, gap_steps: float) -> np.ndarray:
    if not len(runs):
        return runs
    starts = np.flatnonzero(np.concatenate([[True], runs[1:, 0] - runs[:-1, 1] >= gap_steps]))
    ends = np.maximum.reduceat(runs[:, 1], starts)
    return np.column_stack([runs[starts, 0], ends, np.add.reduceat(runs[:, 2:], starts)])


def _long_enough(runs: np.ndarray, rule: Rule, step_seconds: float) -> np.ndarray:
    return runs[(runs[:, 1] - runs[:, 0]) * step_seconds >= rule.shortest_seconds]
