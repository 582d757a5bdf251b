"""Cutting a stream of samples into windows, in bounded memory."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np


class Window(NamedTuple):
    start: int
    """Its first sample's place in the stream."""
    samples: np.ndarray
    is_remainder: bool = False
    is_skipped: bool = False
    """Whether it keeps its place among the results without being run."""


def sliding_windows(
    blocks: Iterable[np.ndarray],
    size: int,
    hop: int,
    *,
    start: int = 0,
    least_rest: int = 0,
    align_end: bool = False,
    least_hop: int | None = None,
) -> Iterator[Window]:
    """Windows of `size`, `hop` apart, from `start` on. One that starts before 0 is that much shorter.

    A window is cut only if `least_rest` more samples follow it. What then remains is the last window or, with
    `align_end`, is covered by a whole one that ends where the stream does.

    With `least_hop`, no block waits for a whole window: a shorter one is cut, with the same overlap, and a hop that is
    a multiple of that.
    """
    overlap = size - hop
    grain = least_hop or hop
    pending = np.empty(0, np.float16)
    pending_start = 0
    covered = 0
    for block in blocks:
        pending = np.concatenate([pending, block]) if len(pending) else block
        end = pending_start + len(pending)
        while (spare := end - least_rest - overlap - start) >= grain:
            advance = min(spare // grain * grain, hop)
            first = max(start, 0)
            covered = start + overlap + advance
            yield Window(first, pending[first - pending_start : covered - pending_start])
            start += advance
        needed = max(0, end - size if align_end else start)
        pending = pending[needed - pending_start :]
        pending_start = needed
    if len(pending) and (not align_end or covered < pending_start + len(pending)):
        yield Window(pending_start, pending, is_remainder=True)
