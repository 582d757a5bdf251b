"""A Dask cluster as one worker. Its scheduler shares the jobs out, and repeats those of a worker that is lost."""

import socket
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future

from distributed import Client, KilledWorker
from threadpoolctl import threadpool_limits

from wavesmith.console import note
from wavesmith.errors import WavesmithError
from wavesmith.inference.work import Item, Outcome
from wavesmith.inference.workers import Job, Worker, do_job, unpack

_CONNECT_SECONDS = 10
_RECOUNT_SECONDS = 2
_JOBS_A_THREAD = 2
_UNPACKING = threading.Lock()


class Cluster(Worker):
    deaths = (KilledWorker,)

    def __init__(self, address: str, packed: bytes) -> None:
        super().__init__()
        try:
            self._client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise WavesmithError(f"--cluster {address}: no Dask scheduler answers there ({error}).") from error
        # As a task, and not as scattered data, the model outlives the workers that hold it.
        self._packed = self._client.submit(bytes, packed, pure=False)
        self._executor = self._client.get_executor(pure=False)
        self._address = address
        self._threads = -1
        self._counted = 0.0

    def has_room(self, job: Job) -> bool:
        if time.monotonic() - self._counted > _RECOUNT_SECONDS:
            self._count_threads()
        return len(self.in_hand) < _JOBS_A_THREAD * max(self._threads, 1)

    def submit(self, job: Job, threads: int) -> Future[list[Outcome]]:
        return self._executor.submit(_do_on_cluster, self._packed, [tuple(item) for item in job.items])

    def close(self) -> None:
        self._client.close()

    def _count_threads(self) -> None:
        """Workers come and go, as under Slurm."""
        try:
            threads = sum(self._client.nthreads().values())
        except Exception as error:  # Dask raises a bare Exception once its scheduler is gone.
            raise WavesmithError(
                f"--cluster {self._address}: the scheduler was lost. The same command resumes."
            ) from error
        if self._threads and not threads:
            note(f"Waiting for a worker to join {self._address}.")
        self._threads = threads
        self._counted = time.monotonic()


def _do_on_cluster(packed: bytes, items: Sequence[tuple]) -> list[Outcome]:
    with _UNPACKING:
        work = unpack(packed)
        threadpool_limits(1, "blas")
    outcomes = do_job(work, [Item(*item) for item in items], 1, threading.Event())
    host = socket.gethostname()
    return [own._replace(cause=f"{own.cause}, on {host}") if own.kind == "missing" else own for own in outcomes]
