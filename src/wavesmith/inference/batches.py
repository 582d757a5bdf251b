"""The one batcher: a stream of windows in, and each one's output back in the same order."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TypeVar

import numpy as np

from wavesmith.audio.decode import SAMPLE_TYPE
from wavesmith.inference.lanes import begin
from wavesmith.inference.runtime import Runtime, opened
from wavesmith.windows import Window

K = TypeVar("K")
_Begun = list[tuple[list[int], Callable[[], np.ndarray]]]
"""For each batch, its windows' places in their pool, and the function that waits for its outputs."""
_BATCHES_A_POOL = 16
_LEAST_FILL = 0.8
"""A window shares a batch only if it is this long beside the longest, since padding costs as much as sound."""


def outputs_of(
    runtime: Runtime, entries: Iterable[tuple[K, Window]], is_live: bool = False
) -> Iterator[tuple[K, Window, np.ndarray]]:
    """A skipped window's output is empty. With `is_live`, no window waits for a later one."""
    if is_live:
        for entry in entries:
            yield from _finished([entry], _begun(runtime, [entry]))
        return
    in_hand: Iterator[tuple[K, Window, np.ndarray]] = iter(())
    # The network works on one pool while the next is decoded.
    for pool in _pools(runtime, entries):
        earlier = in_hand
        in_hand = _finished(pool, _begun(runtime, pool))
        yield from earlier
    yield from in_hand


def run_pieces(runtime: Runtime, pieces: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """The output for each array of samples."""
    return (output for *_, output in outputs_of(runtime, ((None, Window(0, samples)) for samples in pieces)))


def _pools(runtime: Runtime, entries: Iterable[tuple[K, Window]]) -> Iterator[list[tuple[K, Window]]]:
    pool = []
    held = 0
    for key, window in entries:
        pool.append((key, window))
        held += len(window.samples)
        if held and held >= _BATCHES_A_POOL * runtime.batch_samples:
            yield pool
            pool = []
            held = 0
    yield pool


def _begun(runtime: Runtime, pool: list[tuple[K, Window]]) -> _Begun:
    pieces = {place: window.samples for place, (_, window) in enumerate(pool) if not window.is_skipped}
    batches: list[list[int]] = []
    longest = 0
    for place in sorted(pieces, key=lambda place: -len(pieces[place])):
        has_room = batches and (len(batches[-1]) + 1) * longest <= runtime.batch_samples
        if not has_room or len(pieces[place]) < _LEAST_FILL * longest:
            batches.append([])
            longest = len(pieces[place])
        batches[-1].append(place)
    return [(places, begin(partial(_run, opened(runtime), [pieces[place] for place in places]))) for places in batches]


def _run(runtime: Runtime, pieces: list[np.ndarray]) -> np.ndarray:
    waveforms = np.zeros((len(pieces), len(pieces[0])), SAMPLE_TYPE)
    for row, samples in zip(waveforms, pieces, strict=True):
        row[: len(samples)] = samples
    return runtime(waveforms, np.array([len(samples) for samples in pieces]))


def _finished(pool: list[tuple[K, Window]], begun: _Begun) -> Iterator[tuple[K, Window, np.ndarray]]:
    outputs: dict[int, np.ndarray] = {}
    for places, wait in begun:
        outputs.update(zip(places, wait(), strict=True))
    begun.clear()
    for place, (key, window) in enumerate(pool):
        yield key, window, outputs.pop(place, np.empty(0))
