"""Starting the trackers that were asked for, and keeping their failures away from the run."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from wavesmith.console import warn
from wavesmith.engine.observer import Observer
from wavesmith.engine.recipe import Metrics, Objective
from wavesmith.engine.run_folder import RunFolder
from wavesmith.engine.settings import EngineSettings
from wavesmith.errors import require_extra
from wavesmith.tracking.base import Tracker
from wavesmith.tracking.mlflow_log import MlflowLog
from wavesmith.tracking.tensorboard_log import TensorBoardLog


class _Guarded(Observer):
    def __init__(self, name: str, start: Callable[[], Tracker]) -> None:
        self.name = name
        self.tracker: Tracker | None = None
        with self._failure_contained():
            self.tracker = start()

    def record(self, record: dict[str, Any]) -> None:
        numbers = {name: value for name, value in record.items() if type(value) in (int, float) and name != "step"}
        if self.tracker:
            with self._failure_contained():
                self.tracker.scalars(record["step"], {f"{record['kind']}/{name}": n for name, n in numbers.items()})

    def validated(self, step: int, progress: float, metrics: Metrics, objective: Objective) -> None:
        if self.tracker:
            with self._failure_contained():
                self.tracker.validated(step, metrics, objective)

    def close(self, status: str) -> None:
        if self.tracker:
            with self._failure_contained():
                self.tracker.close(status)

    @contextmanager
    def _failure_contained(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.tracker = None
            warn(f"{self.name} failed, and is off for the rest of this run; metrics.jsonl has everything: {error}")


@contextmanager
def tracking(folder: RunFolder, settings: EngineSettings, objective: Objective) -> Iterator[Sequence[Observer]]:
    trackers = []
    if settings.tracking.tensorboard:
        require_extra("tensorboard", "tensorboard")
        trackers.append(_Guarded("TensorBoard", lambda: TensorBoardLog(folder)))
    if settings.tracking.mlflow:
        require_extra("mlflow", "mlflow")
        trackers.append(_Guarded("MLflow", lambda: MlflowLog(folder, settings, objective)))
    status = "FAILED"
    try:
        yield trackers
        status = "FINISHED"
    except KeyboardInterrupt:
        status = "KILLED"
        raise
    finally:
        for tracker in trackers:
            tracker.close(status)
