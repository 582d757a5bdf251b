"""Leaving the calling program as it was, and leaving no process behind."""

import ctypes
import mmap
import os
import platform
import random
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_PARENT_POLL_SECONDS = 0.25
# mallopt's parameters, from malloc.h
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_M_MMAP_MAX = -4
_USUAL_MMAP_MAX = 65_536
_SETTLED_MMAP_BYTES = 32 << 20
"""Where glibc's own threshold ends up once large blocks have been freed. Any mallopt call stops it adapting."""
_HUGE_HEAP_BYTES = 1 << 30


@contextmanager
def host_state_kept() -> Iterator[None]:
    """Libraries set environment variables as they load, and draw on the global generators."""
    import numpy as np

    environment = dict(os.environ)
    python_state = random.getstate()
    numpy_state = np.random.get_state()
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
        for name in os.environ.keys() - environment.keys():
            del os.environ[name]
        os.environ.update({name: value for name, value in environment.items() if os.environ.get(name) != value})


def exit_with_parent(parent: int) -> None:
    """End this process once that one is gone, even if it was killed and could not say so."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(_PARENT_POLL_SECONDS)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def usable_cores() -> int:
    """Within any limit of a container or a batch system."""
    with host_state_kept():
        import loky
    return int(loky.cpu_count())


def is_first_process() -> bool:
    """False in all but one of the processes that torchrun starts."""
    return int(os.environ.get("WORLD_SIZE", 1)) == 1 or os.environ.get("RANK", "0") == "0"


@contextmanager
def freed_memory_kept() -> Iterator[None]:
    """Stop glibc from returning each large tensor to the kernel, to be faulted in again on the next step."""
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    mallopt = libc.mallopt
    mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
    mallopt(_M_MMAP_MAX, 0)
    _grow_in_huge_pages(libc)
    try:
        yield
    finally:
        mallopt(_M_TRIM_THRESHOLD, 2 * _SETTLED_MMAP_BYTES)
        mallopt(_M_MMAP_THRESHOLD, _SETTLED_MMAP_BYTES)
        mallopt(_M_MMAP_MAX, _USUAL_MMAP_MAX)


def _grow_in_huge_pages(libc: ctypes.CDLL) -> None:
    """A step walks through more small pages than a processor can keep the addresses of, above all in a virtual machine.

    The block is freed untouched, so it takes no memory until the heap grows into it.
    """
    libc.malloc.restype = ctypes.c_void_p
    if start := libc.malloc(ctypes.c_size_t(_HUGE_HEAP_BYTES)):
        first_page = ctypes.c_void_p(start + -start % mmap.PAGESIZE)
        libc.madvise(first_page, ctypes.c_size_t(_HUGE_HEAP_BYTES - mmap.PAGESIZE), mmap.MADV_HUGEPAGE)
        libc.free(ctypes.c_void_p(start))
