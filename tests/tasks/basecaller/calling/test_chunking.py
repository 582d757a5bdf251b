import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from wavesmith.tasks.basecaller.calling.chunking import Chunking, run_chunked


@given(st.lists(st.integers(1, 90), min_size=1, max_size=6), st.integers(1, 5), st.integers(0, 4), st.integers(1, 4))
def test_stitching_gives_each_frame_once_and_in_order(frames, stride, overlap, batch):
    signals = [1000 * index + np.arange(count * stride, dtype=np.float32) for index, count in enumerate(frames)]
    chunking = Chunking.rounded(20 * stride, 2 * overlap * stride, stride)
    results = list(run_chunked(enumerate(signals), chunking, batch, lambda chunks: list(chunks[:, ::stride, None])))
    assert [key for key, _ in results] == list(range(len(frames)))
    for key, stitched in results:
        assert stitched[:, 0].tolist() == signals[key][::stride].tolist()
        assert chunking.count(len(signals[key])) == len(list(chunking.cut(signals[key])))
