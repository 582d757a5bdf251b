import threading

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from wavesmith.inference.batches import run_pieces
from wavesmith.inference.lanes import lanes
from wavesmith.windows import sliding_windows


class Summing:
    batch_samples = 100

    def __init__(self):
        self.batches = []

    def __call__(self, waveforms, lengths):
        self.batches.append(lengths.tolist())
        return np.column_stack([waveforms.sum(1, dtype=float), lengths])


@given(st.lists(st.integers(1, 150), max_size=80), st.integers(1, 3))
def test_outputs_keep_their_order_and_batches_hold_little_padding(lengths, threads):
    runtime = Summing()
    pieces = [np.full(length, number % 7, np.float16) for number, length in enumerate(lengths)]
    with lanes(threads, threading.Event()):
        outputs = [output.tolist() for output in run_pieces(runtime, pieces)]
    assert outputs == [[number % 7 * length, length] for number, length in enumerate(lengths)]
    for batch in runtime.batches:
        assert min(batch) >= 0.8 * max(batch) and (len(batch) == 1 or len(batch) * max(batch) <= 100)


@given(st.lists(st.integers(1, 40), min_size=1, max_size=30), st.integers(0, 5), st.integers(1, 4))
def test_live_windows_cover_the_stream_once_and_never_lag(sizes, margin, grain):
    stream = np.arange(sum(sizes))
    fed = 0
    kept = []

    def blocks():
        nonlocal fed
        for size in sizes:
            assert fed - len(kept) < margin + grain
            fed += size
            yield stream[fed - size : fed]

    for window in sliding_windows(blocks(), 2 * margin + 6 * grain, 6 * grain, start=-margin, least_hop=grain):
        assert len(kept) % grain == 0 and window.start == max(len(kept) - margin, 0)
        kept += window.samples[
            len(kept) - window.start : None if window.is_remainder or not margin else -margin
        ].tolist()
    assert kept == stream.tolist()
