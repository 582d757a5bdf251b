"""Using several cores in one process, with results that do not depend on how many there are.

A network's sums change in their last bits with the number of threads that share them. So each batch gets one thread,
and several batches run side by side.
"""

import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from typing import NamedTuple, TypeVar

T = TypeVar("T")


class Stopped(BaseException):
    """The work in hand is no longer wanted."""


class _Lanes(NamedTuple):
    threads: ThreadPoolExecutor | None
    stop: threading.Event


_LANES = ContextVar[_Lanes | None]("lanes", default=None)
_GPU = threading.Lock()
_torch_threads_before: list[int] = []


@contextmanager
def lanes(count: int, stop: threading.Event) -> Iterator[None]:
    """Within this, `begin` runs `count` calls at once, and `check_stop` raises once `stop` is set."""
    threads = ThreadPoolExecutor(count) if count > 1 else None
    token = _LANES.set(_Lanes(threads, stop))
    try:
        yield
    finally:
        _LANES.reset(token)
        if threads:
            threads.shutdown(cancel_futures=True)


def is_in_lane() -> bool:
    return _LANES.get() is not None


def has_spare_core() -> bool:
    current = _LANES.get()
    return bool(current and current.threads)


def is_on_gpu() -> bool:
    """Whether this process has put a model there."""
    is_initialised = getattr(sys.modules.get("torch.cuda"), "is_initialized", None)
    return bool(is_initialised and is_initialised())


def check_stop() -> None:
    if (current := _LANES.get()) and current.stop.is_set():
        raise Stopped


def stoppable(blocks: Iterable[T]) -> Iterator[T]:
    for block in blocks:
        check_stop()
        yield block


def begin(call: Callable[[], T]) -> Callable[[], T]:
    """Returns a function that waits for the result. Outside `lanes`, the call uses the libraries' own threads."""
    current = _LANES.get()
    if current is None:
        return call
    if current.threads is None:
        return lambda: _on_one_thread(call)
    return current.threads.submit(copy_context().run, _on_one_thread, call).result


def restore_threads() -> None:
    """Give torch back the threads that it had, for the program that called."""
    if _torch_threads_before:
        sys.modules["torch"].set_num_threads(_torch_threads_before[0])
        _torch_threads_before.clear()


def _on_one_thread(call: Callable[[], T]) -> T:
    check_stop()
    torch = sys.modules.get("torch")
    if torch and torch.get_num_threads() > 1:
        _torch_threads_before.append(torch.get_num_threads())
        torch.set_num_threads(1)
    if is_on_gpu():
        with _GPU:  # A batch is sized to have the card to itself.
            return call()
    return call()
