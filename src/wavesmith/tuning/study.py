"""A STUDY folder, shared by any number of workers.

A worker holds a lock on its trial. A running trial whose lock is free has lost its worker, and is taken up again.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import optuna
from filelock import FileLock, Timeout
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import TrialState

from wavesmith.console import note
from wavesmith.engine.observer import Observer
from wavesmith.engine.recipe import Metrics, Monitor, Objective
from wavesmith.engine.run_folder import RunFolder
from wavesmith.errors import Diverged, WavesmithError, some_of
from wavesmith.files import read_json, remove_abandoned_partials, write_bytes, write_json, write_rows
from wavesmith.migrations import FORMAT, STUDY_MIGRATIONS, migrated
from wavesmith.models.store import read_model
from wavesmith.output_folders import claim_folder
from wavesmith.outputs import RunGuard
from wavesmith.reports.study_page import study_page
from wavesmith.settings import flatten
from wavesmith.tuning.space import Range

_NAME = "wavesmith"
_IDENTITY = "study.json"
_JOURNAL = "journal.log"
_RANDOM_TRIALS = 5
_STAGES = 4
"""A trial is judged at each quarter of its budget."""
_FIRST_JUDGED_STAGE = 2
"""A high learning rate looks bad until it has decayed."""
_TRIALS_TO_JUDGE_BY = 3


def read_study(folder: Path) -> dict[str, Any] | None:
    """What the study in this folder was started with. None if there is none yet."""
    claim_folder(folder, _IDENTITY)
    path = folder / _IDENTITY
    return migrated(read_json(path), STUDY_MIGRATIONS, path) if path.is_file() else None


class Pruned(WavesmithError):
    """A trial is behind the others."""


class _AlreadyLocked:
    """Optuna's own lock file would outlive a killed worker. Ours dies with it, and is held round every use."""

    def acquire(self) -> bool:
        return True

    def release(self) -> None:
        pass


@dataclass
class Study:
    folder: Path
    config: dict[str, Any]
    """The task, the starting settings and their basis."""
    ranges: dict[str, Range]
    monitor: Monitor
    train: Callable[[dict[str, Any], Path, Observer], Metrics]
    as_config: Callable[[dict[str, Any]], str]

    def run(self, trials: int) -> dict[str, Any]:
        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        try:
            return self._run(trials)
        finally:
            optuna.logging.set_verbosity(verbosity)

    def _run(self, trials: int) -> dict[str, Any]:
        self._check_folder()
        self.lock = FileLock(self.folder / ".lock")
        while claim := self._claim(trials):
            number, values, held = claim
            try:
                self._attempt(number, values)
            finally:
                held.release()
            self._publish()
        return self._publish()

    def open(self, seed: int = 0) -> optuna.Study:
        """With the lock held."""
        journal = self.folder / _JOURNAL
        if journal.is_file() and not (content := journal.read_bytes()).endswith(b"\n"):  # a write cut short
            write_bytes(journal, content[: content.rfind(b"\n") + 1])
        try:
            self._storage = JournalStorage(JournalFileBackend(str(journal), _AlreadyLocked()))  # type: ignore[arg-type]
        except (ValueError, KeyError) as error:
            raise WavesmithError(f"{journal}: is damaged: {error}") from error
        sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=_RANDOM_TRIALS, constant_liar=True)
        direction: Literal["maximize", "minimize"] = "maximize" if self.monitor.higher_is_better else "minimize"
        pruner = optuna.pruners.MedianPruner(_TRIALS_TO_JUDGE_BY, _FIRST_JUDGED_STAGE, n_min_trials=_TRIALS_TO_JUDGE_BY)
        return optuna.create_study(
            storage=self._storage,
            sampler=sampler,
            pruner=pruner,
            study_name=_NAME,
            direction=direction,
            load_if_exists=True,
        )

    def trial(self, study: optuna.Study, number: int) -> optuna.Trial:
        study_id = self._storage.get_study_id_from_name(_NAME)
        return optuna.Trial(study, self._storage.get_trial_id_from_study_id_trial_number(study_id, number))

    def _check_folder(self) -> None:
        asked = json.loads(json.dumps({"format": FORMAT, **self.config, "space": self.ranges}))
        stored = read_study(self.folder)
        if stored is None:
            write_json(self.folder / _IDENTITY, asked)
            return
        remove_abandoned_partials([*self.folder.glob(".*"), *self.folder.glob("model/.*")])
        old = flatten(stored | {"basis": None})
        new = flatten(asked | {"basis": None})
        # A setting that a later release has added is no change.
        changed = [k for k in old | new if old.get(k) != new.get(k) and (k in old or not k.startswith("settings."))]
        if changed:
            raise WavesmithError(f"{self.folder}: was started with other {some_of(changed)}. Choose another --out.")

    def _claim(self, trials: int) -> tuple[int, dict[str, Any], FileLock] | None:
        with self.lock:
            known = self.open().trials
            unfinished = [trial.number for trial in known if trial.state == TrialState.RUNNING]
            new = [len(known)] if len(known) < trials else []
            for number in unfinished + new:
                held = FileLock(self.folder / f"trials/.{number}.lock", blocking=False)
                try:
                    held.acquire()
                except Timeout:
                    continue
                # A seed for each trial, since workers that share one would all draw the same values.
                study = self.open(seed=1000 * self.config["settings"]["training"]["seed"] % 2**31 + number)
                trial = self.trial(study, number) if number < len(known) else study.ask()
                values = {key: searched.draw(key, trial) for key, searched in self.ranges.items()} if number else {}
                trial.set_user_attr("values", values)
                return number, values, held
        return None

    def _attempt(self, number: int, values: dict[str, Any]) -> None:
        """Any other error leaves the trial running, to be taken up once its cause is mended."""
        note(f"Trial {number}: {', '.join(f'{k}={v}' for k, v in values.items()) or 'the starting settings'}")
        metrics: Metrics = {}
        try:
            metrics = self.train(values, self._run_folder(number), _PruningObserver(self, number))
            ending = "complete"
        except (Pruned, Diverged) as stop:
            ending = "diverged" if isinstance(stop, Diverged) else "pruned"
            note(f"Trial {number} is {ending}.")
        with self.lock:
            study = self.open()
            trial = self.trial(study, number)
            trial.set_user_attr("ending", ending)
            trial.set_user_attr("parameters", self._identity(number)["parameters"])
            if metrics:
                trial.set_user_attr("figures", {k: v for k, v in metrics.items() if isinstance(v, int | float)})
            study.tell(trial, metrics.get(self.monitor.name), TrialState.COMPLETE if metrics else TrialState.PRUNED)

    def check_data(self, number: int) -> None:
        """Trials on different data could not be compared."""
        if (self._run_folder(0) / "run.json").is_file():
            first, present = (self._identity(each)["inputs"]["validation data"] for each in (0, number))
            if first != present and not any(key.startswith(("data.", "speech.")) for key in self.ranges):
                raise WavesmithError(
                    f"{self.folder}: was started on other data. Choose another --out, or remove "
                    f"{self._run_folder(number)} and give the first data again."
                )

    def _identity(self, number: int) -> dict[str, Any]:
        return RunFolder(self._run_folder(number)).read_identity()

    def _run_folder(self, number: int) -> Path:
        return self.folder / f"trials/{number:03d}"

    def _publish(self) -> dict[str, Any]:
        with self.lock:
            study = self.open()
            start = flatten(self.config["settings"])
            rows = [
                {
                    "trial": trial.number,
                    "ending": trial.user_attrs.get("ending", "running"),
                    "value": trial.value,
                    "parameters": trial.user_attrs.get("parameters"),
                    "settings": {
                        key: trial.user_attrs.get("values", {}).get(key, start.get(key)) for key in self.ranges
                    },
                    "figures": trial.user_attrs.get("figures", {}),
                }
                for trial in study.trials
            ]
            best = rows[study.best_trial.number] if any(row["ending"] == "complete" for row in rows) else None
            if best:
                replace(read_model(self._run_folder(best["trial"])), folder=self.folder / "model").write()
                RunGuard().write(self.folder / "best.toml", self.as_config(study.best_trial.user_attrs["values"]))
            self._write_table(rows)
            page = study_page(self.folder.resolve().name, self.monitor, self.ranges, rows, best)
            RunGuard().write(self.folder / "report.html", page)
        return {"task": self.config["task"], "monitor": self.monitor.name, "best": best, "trials": rows}

    def _write_table(self, rows: list[dict[str, Any]]) -> None:
        plain = ("trial", "ending", "value", "parameters")
        metrics = list(dict.fromkeys(name for row in rows for name in row["figures"]))
        lines = (
            [*map(row.get, plain), *map(str, row["settings"].values()), *map(row["figures"].get, metrics)]
            for row in rows
        )
        with RunGuard().writing(self.folder / "trials.csv") as file:
            write_rows(file, [*plain, *self.ranges, *metrics], lines)


class _PruningObserver(Observer):
    """Prunes a trial that is worse than the median of the complete ones at the same stage of its budget."""

    def __init__(self, study: Study, number: int) -> None:
        self.study = study
        self.number = number

    def validated(self, step: int, progress: float, metrics: Metrics, objective: Objective) -> None:
        self.study.check_data(self.number)
        stage = round(progress * _STAGES)
        with self.study.lock:
            study = self.study.open()
            trial = self.study.trial(study, self.number)
            if stage not in study.trials[self.number].intermediate_values:
                trial.report(metrics[self.study.monitor.name], stage)
            if stage < _STAGES and trial.should_prune():
                raise Pruned(f"Trial {self.number} is behind the others.")
