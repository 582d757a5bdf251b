"""Where jobs are done: on a thread of this process, in a child process, or on a Dask cluster."""

import os
import signal
import sys
import threading
from abc import ABC, abstractmethod
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor, Future, ThreadPoolExecutor
from contextlib import ExitStack
from contextvars import copy_context
from dataclasses import dataclass
from functools import lru_cache
from importlib.metadata import version

from threadpoolctl import threadpool_limits

from wavesmith import plugins
from wavesmith.errors import WavesmithError
from wavesmith.host import exit_with_parent, freed_memory_kept, host_state_kept
from wavesmith.inference.lanes import lanes, restore_threads
from wavesmith.inference.work import Item, Outcome, Work

_QUICK_COST = 2


@dataclass(frozen=True)
class Job:
    items: Sequence[Item]
    deaths: int = 0
    """How many workers died with it in hand."""

    @property
    def cost(self) -> float:
        return sum(item.cost for item in self.items)

    @property
    def may_queue(self) -> bool:
        """A long job would leave other workers idle, and a suspect one must be alone to be known as the cause."""
        return self.cost <= _QUICK_COST and not self.deaths


class Worker(ABC):
    deaths: tuple[type[Exception], ...] = ()
    """The errors which say that the worker died, and not that the job failed."""

    def __init__(self) -> None:
        self.in_hand: dict[Future[list[Outcome]], Job] = {}

    def has_room(self, job: Job) -> bool:
        """A second job waits behind a quick one, so that the worker never waits for the command."""
        return not self.in_hand or (len(self.in_hand) == 1 and all(j.may_queue for j in (job, *self.in_hand.values())))

    @abstractmethod
    def submit(self, job: Job, threads: int) -> Future[list[Outcome]]: ...

    @abstractmethod
    def close(self) -> None:
        """Drop the jobs in hand."""


class ThisProcess(Worker):
    """The main thread only waits and writes, so Ctrl-C reaches it at once, and no decoder can swallow it."""

    def __init__(self, work: Work) -> None:
        super().__init__()
        self._work = work
        self._stop = threading.Event()
        self._held = ExitStack()
        self._held.callback(restore_threads)
        self._held.enter_context(threadpool_limits(1, "blas"))
        self._held.enter_context(freed_memory_kept())
        self._thread = ThreadPoolExecutor(1)

    def has_room(self, job: Job) -> bool:
        return not job.deaths and super().has_room(job)

    def submit(self, job: Job, threads: int) -> Future[list[Outcome]]:
        return self._thread.submit(copy_context().run, do_job, self._work, job.items, threads, self._stop)

    def close(self) -> None:
        self._stop.set()
        with self._held:
            self._thread.shutdown(cancel_futures=True)


class ChildProcess(Worker):
    """It takes no job until it has loaded the model, so that the command never waits for it to start."""

    deaths = (BrokenExecutor,)

    def __init__(self, packed: bytes) -> None:
        super().__init__()
        # loky, unlike multiprocessing, neither forks torch's threads nor runs the caller's script again.
        with host_state_kept():
            import loky
        one_thread = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
        self._pool = loky.ProcessPoolExecutor(
            1, initializer=_set_up_child, initargs=(os.getpid(), packed), env=one_thread
        )
        self._started: Future[list[Outcome]] = self._pool.submit(_do_in_child, [], 1)

    @property
    def failure(self) -> BaseException | None:
        """What kept it from starting."""
        return self._started.exception() if self._started.done() else None

    def has_room(self, job: Job) -> bool:
        return self._started.done() and not self.failure and super().has_room(job)

    def submit(self, job: Job, threads: int) -> Future[list[Outcome]]:
        try:
            return self._pool.submit(_do_in_child, job.items, threads)
        except BrokenExecutor as error:
            failed: Future[list[Outcome]] = Future()
            failed.set_exception(error)
            return failed

    def close(self) -> None:
        self._pool.shutdown(kill_workers=True)


def do_job(work: Work, items: Sequence[Item], threads: int, stop: threading.Event) -> list[Outcome]:
    """An unforeseen error costs only the item that causes it."""
    try:
        with lanes(threads, stop):
            return list(work.outcomes(items))
    except (WavesmithError, ImportError):
        raise
    except Exception as error:
        if len(items) == 1:
            return [Outcome(kind="failed", cause=f"could not be processed: {type(error).__name__}: {error}")]
    return [outcome for item in items for outcome in do_job(work, [item], threads, stop)]


def pack(work: Work) -> bytes:
    """With the model's weights, so that a worker needs no copy, and cannot meet a model that has changed since."""
    import cloudpickle

    return cloudpickle.dumps((version("wavesmith"), plugins.ENCODERS, plugins.TASKS, cloudpickle.dumps(work)))


@lru_cache(maxsize=1)
def unpack(packed: bytes) -> Work:
    import cloudpickle

    sender, encoders, tasks, content = cloudpickle.loads(packed)
    if sender != version("wavesmith"):
        raise WavesmithError(f"A worker has Wavesmith {version('wavesmith')}. Install {sender}, as this host has.")
    plugins.ENCODERS.update(encoders)
    plugins.TASKS.update(tasks)
    work: Work = cloudpickle.loads(content)
    work.open()
    return work


_child_work: list[bytes] = []
_child_holds = ExitStack()


def _set_up_child(parent: int, packed: bytes) -> None:
    from loky import process_executor

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    exit_with_parent(parent)
    # loky would take a network's buffers for a leak, and start this process again and again.
    process_executor._MAX_MEMORY_LEAK_SIZE = sys.maxsize
    _child_holds.enter_context(freed_memory_kept())
    _child_work.append(packed)


def _do_in_child(items: Sequence[Item], threads: int) -> list[Outcome]:
    return do_job(unpack(_child_work[0]), items, threads, threading.Event())
