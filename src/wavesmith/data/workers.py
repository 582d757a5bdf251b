"""Processes that decode audio, and end with the one that started them."""

import os
from collections.abc import Collection, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager

from wavesmith.host import exit_with_parent, host_state_kept

_WORTH_A_POOL_BYTES = 4_000_000
_FILES_FOR_A_POOL = 300
_IDLE_SECONDS = 10


def is_worth_a_pool(file_sizes: Collection[int]) -> bool:
    return sum(file_sizes) >= _WORTH_A_POOL_BYTES or len(file_sizes) >= _FILES_FOR_A_POOL


@contextmanager
def decoding_pool(most_workers: int) -> Iterator[tuple[Executor, int]]:
    """The pool, and how many workers it has."""
    # loky, unlike multiprocessing, neither forks torch's threads nor runs the caller's script again.
    with host_state_kept():
        import loky

    workers = min(loky.cpu_count(), most_workers)
    pool = loky.ProcessPoolExecutor(
        workers, timeout=_IDLE_SECONDS, initializer=exit_with_parent, initargs=(os.getpid(),)
    )
    try:
        yield pool, workers
    finally:
        pool.shutdown(kill_workers=True)
