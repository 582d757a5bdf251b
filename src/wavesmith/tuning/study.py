"""A STUDY folder, shared by any number of workers.

A worker holds a lock on its trial. A running trial whose lock is free has lost its worker, and is taken up again.
"""

import json
import statistics
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import optuna
from filelock import FileLock, Timeout
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import TrialState
from torch import nn

from wavesmith.console import note
from wavesmith.engine.observer import Observer
from wavesmith.engine.recipe import Figures, Monitor
from wavesmith.engine.run_folder import RunFolder
from wavesmith.errors import Diverged, WavesmithError, some_of
from wavesmith.files import read_json, write_bytes, write_csv, write_json
from wavesmith.inference.saved_model import read_model
from wavesmith.reports.study_page import study_page
from wavesmith.settings import flatten
from wavesmith.tuning.space import Range

STUDY_FORMAT = 1
_NAME, _IDENTITY, _JOURNAL = "wavesmith", "study.json", "journal.log"
_RANDOM_TRIALS, _STAGES = 5, 4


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
    question: dict[str, Any]
    """The task and the starting settings."""
    ranges: dict[str, Range]
    monitor: Monitor
    train: Callable[[dict[str, Any], Path, Observer], Figures]
    as_config: Callable[[dict[str, Any]], str]

    def run(self, trials: int) -> dict[str, Any]:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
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
        return optuna.create_study(
            storage=self._storage, sampler=sampler, study_name=_NAME, direction=direction, load_if_exists=True
        )

    def trial(self, study: optuna.Study, number: int) -> optuna.Trial:
        own = self._storage.get_study_id_from_name(_NAME)
        return optuna.Trial(study, self._storage.get_trial_id_from_study_id_trial_number(own, number))

    def _check_folder(self) -> None:
        path, asked = self.folder / _IDENTITY, json.loads(json.dumps(self.question | {"space": self.ranges}))
        if not path.is_file():
            if self.folder.is_file() or any(entry.name != _IDENTITY for entry in self.folder.glob("[!.]*")):
                raise WavesmithError(f"{self.folder}: exists and is not a study. Choose a new or empty folder.")
            write_json(path, {"format": STUDY_FORMAT, **asked})
        stored = read_json(path)
        if not isinstance(stored, dict) or stored.pop("format", STUDY_FORMAT) > STUDY_FORMAT:
            raise WavesmithError(f"{path}: is damaged, or was made by a newer Wavesmith.")
        old, new = flatten(stored), flatten(asked)
        # A setting that a later release has added is no change.
        if changed := [
            k for k in old | new if old.get(k) != new.get(k) and (k in old or not k.startswith("settings."))
        ]:
            raise WavesmithError(f"{self.folder}: was started with other {some_of(changed)}. Choose another --out.")

    def _claim(self, trials: int) -> tuple[int, dict[str, Any], FileLock] | None:
        with self.lock:
            known = self.open().trials
            unfinished = [trial.number for trial in known if trial.state == TrialState.RUNNING]
            for number in [*unfinished, *[len(known)] * (len(known) < trials)]:
                try:
                    (held := FileLock(self.folder / f"trials/.{number}.lock", blocking=False)).acquire()
                except Timeout:
                    continue
                # A seed for each trial, since workers that share one would all draw the same values.
                study = self.open(seed=1000 * self.question["settings"]["training"]["seed"] % 2**31 + number)
                trial = self.trial(study, number) if number < len(known) else study.ask()
                values = {key: own.draw(key, trial) for key, own in self.ranges.items()} if number else {}
                trial.set_user_attr("values", values)
                return number, values, held
        return None

    def _attempt(self, number: int, values: dict[str, Any]) -> None:
        """Any other error leaves the trial running, to be taken up once its cause is mended."""
        note(f"Trial {number}: {', '.join(f'{k}={v}' for k, v in values.items()) or 'the starting settings'}")
        figures: Figures = {}
        try:
            figures, ending = self.train(values, self._run_folder(number), _Judge(self, number)), "complete"
        except (Pruned, Diverged) as stop:
            ending = "diverged" if isinstance(stop, Diverged) else "pruned"
            note(f"Trial {number} is {ending}.")
        with self.lock:
            trial = self.trial(study := self.open(), number)
            trial.set_user_attr("ending", ending)
            trial.set_user_attr("parameters", self._identity(number)["parameters"])
            if figures:
                trial.set_user_attr("figures", {k: v for k, v in figures.items() if isinstance(v, int | float)})
            study.tell(trial, figures.get(self.monitor.name), TrialState.COMPLETE if figures else TrialState.PRUNED)

    def check_data(self, number: int) -> None:
        """Trials on different data could not be compared."""
        if (self._run_folder(0) / "run.json").is_file():
            first, own = (self._identity(each)["inputs"]["validation data"] for each in (0, number))
            if first != own and not any(key.startswith(("data.", "speech.")) for key in self.ranges):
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
            study, start = self.open(), flatten(self.question["settings"])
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
                write_bytes(self.folder / "best.toml", self.as_config(study.best_trial.user_attrs["values"]).encode())
            self._write_table(rows)
            page = study_page(self.folder.resolve().name, self.monitor, self.ranges, rows, best)
            write_bytes(self.folder / "report.html", page.encode(errors="replace"))
        return {"task": self.question["task"], "monitor": self.monitor.name, "best": best, "trials": rows}

    def _write_table(self, rows: list[dict[str, Any]]) -> None:
        plain, figures = (
            ("trial", "ending", "value", "parameters"),
            list({n: 0 for row in rows for n in row["figures"]}),
        )
        lines = (
            [*map(row.get, plain), *map(str, row["settings"].values()), *map(row["figures"].get, figures)]
            for row in rows
        )
        write_csv(self.folder / "trials.csv", [*plain, *self.ranges, *figures], lines)


class _Judge(Observer):
    """Prunes a trial that is worse than the median of the complete ones at the same stage of its budget."""

    def __init__(self, study: Study, number: int) -> None:
        self.study, self.number = study, number

    def validated(self, step: int, progress: float, figures: Figures, objective: nn.Module) -> None:
        self.study.check_data(self.number)
        stage, monitor = round(progress * _STAGES), self.study.monitor
        with self.study.lock:
            study = self.study.open()
            if stage not in study.trials[self.number].intermediate_values:
                self.study.trial(study, self.number).report(figures[monitor.name], stage)
            complete = study.get_trials(states=[TrialState.COMPLETE])
        others = [trial.intermediate_values[stage] for trial in complete if stage in trial.intermediate_values]
        # A high rate looks bad until it has decayed, so the first stage is never judged.
        if (
            2 <= stage < _STAGES
            and len(others) >= 3
            and monitor.improves({monitor.name: statistics.median(others)}, figures)
        ):
            raise Pruned(f"Trial {self.number} is behind the others.")
