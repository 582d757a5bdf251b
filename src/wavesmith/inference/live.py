"""Audio that is still being recorded: blocks go in, and each result comes out as soon as it is settled."""

import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

import av
import numpy as np

from wavesmith.audio.arrays import as_array, as_frame, as_samples
from wavesmith.audio.clips import Clip
from wavesmith.audio.decode import SAMPLE_TYPE, check_band, check_limits
from wavesmith.errors import AudioError, WavesmithError
from wavesmith.models.card import Card

T = TypeVar("T")
_STREAM = "the stream"


class Listener(Generic[T]):
    """Takes a stream block by block. Its results are those of the same audio in a file, whatever the blocks' sizes.

    >>> listener = detector.listen(sample_rate=48_000)
    >>> for block in microphone:
    ...     for event in listener.feed(block):
    ...         print(event.start, event.label)
    >>> last_events = listener.close()
    """

    def __init__(self, follow: Callable[[Clip], Iterable[T]], card: Card, sample_rate: int) -> None:
        check_limits(_STREAM, sample_rate, 1, 0)
        check_band(_STREAM, sample_rate, card.least_rate)
        self._sample_rate = sample_rate
        self._scale = card.sensor_scale
        self._offset: np.ndarray | None = None
        self._resampler = av.AudioResampler("flt", rate=card.sample_rate)
        self._blocks: SimpleQueue[np.ndarray | Exception | None] = SimpleQueue()
        self._answers: SimpleQueue[list[T] | Exception] = SimpleQueue()
        self._is_open = True
        # The code that reads a file pulls its blocks. On a thread, that same code can wait for them to be pushed.
        arguments = (follow, card.sample_rate, self._blocks, self._answers)
        thread = threading.Thread(target=_follow, args=arguments, daemon=True)
        thread.start()
        weakref.finalize(self, _abandon, thread, self._blocks)
        self._answer()

    def feed(self, samples: Any) -> list[T]:
        """The next samples, as an array, a tensor or a list. Returns the results that they settle."""
        if not self._is_open:
            raise WavesmithError("This stream has ended. Call `listen` for a new one.")
        block = as_array(samples)
        if not block.size:
            return []
        if self._scale:  # A sensor's first sample stands for its offset, since a stream's mean is not yet known.
            if self._offset is None:
                self._offset = block[:1].astype(float)
            block = (block - self._offset) * self._scale
        if block.dtype.kind == "i" and block.itemsize > 2:  # One quiet block cannot show what their full scale is.
            raise AudioError(_STREAM, "broken", f"holds {block.dtype}. Give int16, or floats from -1 to 1")
        if not np.isfinite(as_samples(block)).all():
            raise AudioError(_STREAM, "broken", "holds samples that are not finite")
        return self._push(as_frame(as_samples(block), self._sample_rate))

    def close(self) -> list[T]:
        """End the stream. Returns the results that were waiting for more of it."""
        if not self._is_open:
            return []
        results = self._push(None)
        self._is_open = False
        self._blocks.put(None)
        return results + self._answer()

    def _push(self, frame: av.AudioFrame | None) -> list[T]:
        blocks = [resampled.to_ndarray().ravel() for resampled in self._resampler.resample(frame)]
        if not blocks:
            return []
        self._blocks.put(np.concatenate(blocks).astype(SAMPLE_TYPE))
        return self._answer()

    def _answer(self) -> list[T]:
        answer = self._answers.get()
        if isinstance(answer, Exception):
            self._is_open = False
            raise answer
        return answer


def _abandon(thread: threading.Thread, blocks: SimpleQueue[np.ndarray | Exception | None]) -> None:
    """A thread that is still inside the network when Python exits would abort the process."""
    blocks.put(EOFError())
    if thread is not threading.current_thread():
        thread.join()


def _follow(
    follow: Callable[[Clip], Iterable[T]],
    rate: int,
    blocks: SimpleQueue[np.ndarray | Exception | None],
    answers: SimpleQueue[list[T] | Exception],
) -> None:
    """It answers each time that it needs another block, and once more at the end."""
    settled: list[T] = []

    def pulled() -> Iterator[np.ndarray]:
        while True:
            answers.put(settled.copy())
            settled.clear()
            if (block := blocks.get()) is None:
                return
            if isinstance(block, Exception):
                raise block
            yield block

    try:
        for result in follow(Clip(_STREAM, pulled(), rate=rate)):
            settled.append(result)
    except Exception as error:
        answers.put(error)
    else:
        answers.put(settled)
