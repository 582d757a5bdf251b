"""The one runner: it shares a store's pending items among workers, and saves each job's outcomes as they come."""

import sqlite3
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import groupby, islice

from wavesmith.console import note, progress
from wavesmith.errors import WavesmithError, require_extra
from wavesmith.host import usable_cores
from wavesmith.inference.lanes import is_on_gpu
from wavesmith.inference.store import Store
from wavesmith.inference.work import Item, Outcome, ThreadedWork, Work
from wavesmith.inference.workers import ChildProcess, Job, ThisProcess, Worker, pack

_POLL_SECONDS = 0.1
_WORTH_A_PROCESS_SECONDS = 5
"""A child process takes a second or two to load a model, so one starts only if this much work seems to be left."""
_TRIAL_SECONDS = 0.5
_MOST_DEATHS = 2
_IN_HAND = "in hand"
_PROCESSES_A_GPU = 2
"""Each holds the model and a batch on the card."""


def run(
    work: Work,
    store: Store,
    workers: int | None = None,
    cluster: str | None = None,
    unit: str = "recordings",
    after_step: Callable[[], None] = lambda: None,
) -> int:
    """Do the listed items that have no result. Returns how many those were.

    `after_step` is called whenever more results may be in the store.
    """
    if workers and cluster is not None:
        raise WavesmithError("Give --workers or --cluster, not both. A cluster's own workers do the work.")
    count, cost = store.find_pending()
    if not count:
        return 0
    if count < store.count:
        note(f"{store.count - count:,} of {store.count:,} {unit} are done already.")
    job_cost = work.job_cost() if isinstance(work, ThreadedWork) and cluster is None else 1
    runner = _Runner(work, store, cost, workers, job_cost)
    try:
        if cluster is None:
            runner.start_here()
        else:
            runner.workers.append(_connect(cluster, runner.packed))
        with progress(unit.capitalize(), store.count) as show:
            while runner.step():
                after_step()
                show(store.count - count + runner.done)
    finally:
        for worker in reversed(runner.workers):  # Each puts back the thread limits that it found.
            worker.close()
        with suppress(sqlite3.Error):  # A full disk must not hide the error that stopped the work.
            store.write_note(_IN_HAND, [])
    return count


def jobs_of(pending: Iterable[tuple[bool, Item]], job_cost: float = 1) -> Iterator[Job]:
    """A resumed command cuts what is left into the same jobs, so each recording meets the same batch as before."""
    for _, entries in groupby(pending, lambda entry: entry[0]):
        items: list[Item] = []
        cost = 0.0
        for _, group in groupby((item for _, item in entries), lambda item: item.group):
            for item in group:
                items.append(item)
                cost += item.cost
            if cost >= job_cost:
                yield Job(items)
                items = []
                cost = 0.0
        if items:
            yield Job(items)


def _connect(address: str, packed: bytes) -> Worker:
    require_extra("cluster", "distributed")
    from wavesmith.inference.cluster import Cluster

    return Cluster(address, packed)


class _Runner:
    def __init__(self, work: Work, store: Store, cost: float, cores: int | None, job_cost: float) -> None:
        self.workers: list[Worker] = []
        self.done = 0
        self._work = work
        self._store = store
        self._asked_cores = cores
        self._cores = cores or usable_cores()
        # What this process held when it last died may be what killed it, so a child gets that.
        suspects = () if isinstance(work, ThreadedWork) else store.read_note(_IN_HAND) or ()
        jobs = jobs_of(store.pending(), job_cost)
        self._jobs = (replace(job, deaths=int(job.items[0].id in suspects)) for job in jobs)
        self._waiting: deque[Job] = deque()
        self._cost_waiting = cost
        self._pace = _Pace()
        self._is_cold = "torch" not in sys.modules
        self._failed_starts = 0

    @cached_property
    def packed(self) -> bytes:
        return pack(self._work)

    def start_here(self) -> None:
        self._waiting.extend(islice(self._jobs, self._cores))
        count = len(self._waiting) if isinstance(self._work, ThreadedWork) else 1
        self.workers += [ThisProcess(self._work) for _ in range(count)]

    def step(self) -> bool:
        """Returns whether any work is left."""
        self._hand_out()
        self._add_processes()
        in_hand = {future: worker for worker in self.workers for future in worker.in_hand}
        if not in_hand:
            time.sleep(_POLL_SECONDS * bool(self._waiting))
            return bool(self._waiting)
        for future in wait(in_hand, _POLL_SECONDS, FIRST_COMPLETED).done:
            self._take_back(in_hand[future], future)
        return True

    def _hand_out(self) -> None:
        while True:
            while len(self._waiting) <= self._cores and (job := next(self._jobs, None)):
                self._waiting.append(job)
            usable = self.workers[-self._cores :]
            free = [worker for worker in usable if self._waiting and worker.has_room(self._waiting[0])]
            if not free:
                return
            worker = min(free, key=lambda worker: len(worker.in_hand))
            job = self._waiting.popleft()
            self._cost_waiting -= job.cost
            if isinstance(worker, ThisProcess):
                self._store.write_note(_IN_HAND, [held.items[0].id for held in (job, *worker.in_hand.values())])
            worker.in_hand[worker.submit(job, self._threads())] = job

    def _threads(self) -> int:
        """A process takes the cores that no other has, and near the end, those that others are about to leave."""
        is_ending = len(self._waiting) < len(self.workers)
        return min(max(self._cores // len(self.workers), 2 if is_ending else 1), self._cores)

    def _add_processes(self) -> None:
        if isinstance(self._work, ThreadedWork) or not (self._waiting and isinstance(self.workers[0], ThisProcess)):
            return
        for worker in self.workers.copy():
            if isinstance(worker, ChildProcess) and worker.failure:
                self._drop(worker)
                self._failed_starts += 1
                if self._failed_starts > self._cores:
                    raise WavesmithError(f"Workers cannot start. Give fewer --workers. The cause: {worker.failure}")
        # While this process loads the model, a second one can do so on a core that would be idle.
        is_loading = self._is_cold and self._cores > 1
        wanted = 1 + (is_loading or any(job.deaths for job in self._waiting))
        if self._pace.seconds_for(self._cost_waiting, self.workers[0]) > _WORTH_A_PROCESS_SECONDS:
            most = self._asked_cores or (_PROCESSES_A_GPU if is_on_gpu() else self._cores)
            wanted = max(wanted, min(most, self._cores, 1 + len(self._waiting)))
        self.workers += [ChildProcess(self.packed) for _ in range(wanted - len(self.workers))]

    def _drop(self, worker: Worker) -> None:
        self.workers.remove(worker)
        worker.close()

    def _take_back(self, worker: Worker, future: Future[list[Outcome]]) -> None:
        job = worker.in_hand.pop(future)
        try:
            outcomes = future.result()
        except worker.deaths:
            self._after_death(worker, job)
            return
        except CancelledError:
            raise WavesmithError("The cluster's scheduler was lost. The same command goes on from here.") from None
        self._store.save(zip(job.items, outcomes, strict=True))
        self.done += len(job.items)
        self._pace.count(job.cost)

    def _after_death(self, worker: Worker, job: Job) -> None:
        """The job is tried again whole, and then item by item, which finds the one that kills its worker."""
        if isinstance(worker, ChildProcess) and not worker.in_hand:
            self._drop(worker)
        if job.deaths + 1 < _MOST_DEATHS:
            again = [replace(job, deaths=job.deaths + 1)]
        elif len(job.items) > 1:
            again = [Job([item], job.deaths) for item in job.items]
        else:
            cause = "its worker died each time that it was tried. Memory may be short"
            self._store.save([(job.items[0], Outcome(kind="failed", cause=cause))])
            self.done += 1
            return
        self._waiting.extendleft(again)
        self._cost_waiting += job.cost


class _Pace:
    """How long work takes. The first job is left out, since it loads the model."""

    def __init__(self) -> None:
        self._started = time.monotonic()
        self._cost: float | None = None

    def count(self, cost: float) -> None:
        if self._cost is None:
            self._started = time.monotonic()
            self._cost = 0.0
        else:
            self._cost += cost

    def seconds_for(self, cost: float, worker: Worker) -> float:
        """The least that this much more will take: as if the jobs in hand were about to end."""
        elapsed = time.monotonic() - self._started
        begun = (self._cost or 0.0) + sum(job.cost for job in worker.in_hand.values())
        is_known = elapsed > (_TRIAL_SECONDS if self._cost is not None else _WORTH_A_PROCESS_SECONDS)
        return cost * elapsed / begun if is_known and begun else 0.0
