"""Metrics, settings, the model's description, its parameter count, a name and tags."""

import logging
import os
import time

from wavesmith.engine.recipe import Objective
from wavesmith.engine.run_folder import RunFolder
from wavesmith.engine.settings import EngineSettings
from wavesmith.files import read_json, write_json
from wavesmith.settings import as_table, flatten
from wavesmith.tracking.base import Tracker

# By default MLflow reports its use to its makers, and retries a dead server for minutes.
_ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "10",
}
_LONGEST_VALUE = 5000
_SECONDS_BETWEEN_WRITES = 5


class MlflowLog(Tracker):
    def __init__(self, folder: RunFolder, settings: EngineSettings, objective: Objective) -> None:
        os.environ.update(_ENVIRONMENT | dict(os.environ))
        from mlflow import MlflowClient
        from mlflow.entities import Metric, Param, RunTag

        logging.getLogger("mlflow").setLevel(logging.WARNING)
        tracking = settings.tracking
        path = folder.path.resolve()
        identity = folder.read_identity()
        is_local = tracking.mlflow == "local"
        link = path / "mlflow.json"
        client = MlflowClient(f"sqlite:///{path / 'mlflow.db'}" if is_local else tracking.mlflow)
        self._client = client
        self._waiting: list[Metric] = []
        self._written_at = time.monotonic()
        runs = read_json(link) if link.is_file() else {}
        place = tracking.mlflow.rpartition("@")[2] if tracking.mlflow else ""
        if place not in runs:
            found = client.get_experiment_by_name(tracking.experiment)
            artifacts = (path / "mlflow-artifacts").as_uri() if is_local else None
            experiment = found.experiment_id if found else client.create_experiment(tracking.experiment, artifacts)
            runs[place] = client.create_run(experiment).info.run_id
            fixed = {k: v for k, v in flatten(as_table(settings)).items() if not k.startswith(("budget.", "tracking."))}
            fixed |= {"task": identity["task"], "parameters": identity["parameters"]}
            client.log_batch(runs[place], params=[Param(k, str(v)[:_LONGEST_VALUE]) for k, v in fixed.items()])
            write_json(link, runs)
        self._run = runs[place]
        description = f"```\n{str(objective.model)[:_LONGEST_VALUE]}\n```"
        tags = dict(tag.partition("=")[::2] for tag in tracking.tags) | {"budget": str(settings.budget)}
        tags |= {"mlflow.note.content": description, "mlflow.runName": tracking.name or path.name}
        client.log_batch(self._run, tags=[RunTag(key, value) for key, value in tags.items()])
        client.update_run(self._run, "RUNNING")

    def scalars(self, step: int, values: dict[str, float]) -> None:
        from mlflow.entities import Metric

        self._waiting += [Metric(name, value, int(1000 * time.time()), step) for name, value in values.items()]
        if time.monotonic() - self._written_at > _SECONDS_BETWEEN_WRITES:
            self._write()

    def close(self, status: str) -> None:
        self._write()
        self._client.update_run(self._run, status)

    def _write(self) -> None:
        self._client.log_batch(self._run, metrics=self._waiting)
        self._waiting = []
        self._written_at = time.monotonic()
