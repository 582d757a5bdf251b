"""Metrics, settings, the model's description, its parameter count, a name and tags."""

import logging
import os
import time

from torch import nn

from wavesmith.engine.run_folder import RunFolder
from wavesmith.engine.settings import EngineSettings
from wavesmith.files import read_json, write_json
from wavesmith.settings import as_table, flatten

# By default MLflow reports its use to its makers, and retries a dead server for minutes.
_ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "10",
}
_LONGEST_VALUE, _SECONDS_BETWEEN_WRITES = 5000, 5


class MlflowLog:
    def __init__(self, folder: RunFolder, settings: EngineSettings, objective: nn.Module) -> None:
        os.environ.update(_ENVIRONMENT | dict(os.environ))
        from mlflow import MlflowClient
        from mlflow.entities import Metric, Param, RunTag

        logging.getLogger("mlflow").setLevel(logging.WARNING)
        own, path, identity = settings.tracking, folder.path.resolve(), folder.read_identity()
        is_local, link = own.mlflow == "local", path / "mlflow.json"
        self._client = client = MlflowClient(f"sqlite:///{path / 'mlflow.db'}" if is_local else own.mlflow)
        self._waiting: list[Metric] = []
        self._written_at = time.monotonic()
        runs = read_json(link) if link.is_file() else {}
        if (place := own.mlflow.rpartition("@")[2] if own.mlflow else "") not in runs:
            found = client.get_experiment_by_name(own.experiment)
            artifacts = (path / "mlflow-artifacts").as_uri() if is_local else None
            experiment = found.experiment_id if found else client.create_experiment(own.experiment, artifacts)
            runs[place] = client.create_run(experiment).info.run_id
            fixed = {k: v for k, v in flatten(as_table(settings)).items() if not k.startswith(("budget.", "tracking."))}
            fixed |= {"task": identity["task"], "parameters": identity["parameters"]}
            client.log_batch(runs[place], params=[Param(k, str(v)[:_LONGEST_VALUE]) for k, v in fixed.items()])
            write_json(link, runs)
        self._run = runs[place]
        description = f"```\n{str(objective.get_submodule('model'))[:_LONGEST_VALUE]}\n```"
        tags = dict(tag.partition("=")[::2] for tag in own.tags) | {"budget": str(settings.budget)}
        tags |= {"mlflow.note.content": description, "mlflow.runName": own.name or path.name}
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
        self._waiting, self._written_at = [], time.monotonic()
