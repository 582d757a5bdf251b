"""What a run's folder says of it, finished or not."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from wavesmith.engine.run_folder import RunFolder
from wavesmith.errors import WavesmithError
from wavesmith.files import read_json, read_text
from wavesmith.metrics.caveats import is_leaked
from wavesmith.models.store import read_model

EVALUATIONS = "evaluations.json"
PHASES = {"data": "Waiting for data", "forward": "Forward", "backward": "Backward", "update": "Update"}

Record = dict[str, Any]


class Judged(NamedTuple):
    """One set of a run's figures."""

    where: str
    figures: Record
    details: Record
    data: str
    """Equal where two runs were judged alike, on the same data."""

    @property
    def is_leaked(self) -> bool:
        return is_leaked(self.figures)


@dataclass(frozen=True)
class History:
    folder: Path
    identity: Record
    training: list[Record]
    validations: list[Record]
    details: Record
    """Of the best validation."""
    evaluations: list[Record]
    """Those of the present best model, oldest first."""
    cross_validation: Record | None

    @property
    def task(self) -> str:
        return str(self.identity["task"])

    @property
    def settings(self) -> Record:
        return dict(self.identity["settings"])

    @property
    def best(self) -> Record | None:
        return next((record for record in reversed(self.validations) if record["best"]), None)

    @property
    def results(self) -> list[Judged]:
        """Validation, cross-validation, and evaluations from the oldest."""
        found = []
        inputs = self.identity["inputs"]
        if self.best and self.best.get("at_once"):
            where = "On the held-out recordings that set the threshold"
            found.append(Judged(where, self.best, self.details, f"training {inputs.get('training data')}"))
        elif self.best:
            where = "On validation data, which also chose the model"
            if "refitted" in self.best:
                where = "On held-out clips, which took no part in the choice"
            if self.best.get("refitted"):
                where += ", before the saved model was fitted to them too"
            found.append(Judged(where, self.best, self.details, f"validation {inputs.get('validation data')}"))
        if crossed := self.cross_validation:
            details = crossed.get("details", {})
            folds = len(crossed.get("fold_accuracies") or crossed["fold_maes"])
            data = f"{folds} folds {details.get('data', self.folder)}"
            found.append(Judged("Cross-validated", crossed, details, data))
        for evaluation in self.evaluations:
            details = evaluation.get("details", {})
            data = details.get("data") or " ".join([evaluation["data"], *evaluation["options"].values()])
            found.append(Judged(f"Evaluated on {evaluation['data']}", evaluation["figures"], details, f"test {data}"))
        return found

    @property
    def headline(self) -> Judged | None:
        """The most trustworthy figures that there are. Leaked ones lead only where all are."""
        results = self.results
        return next((judged for judged in reversed(results) if not judged.is_leaked), results[-1] if results else None)

    @property
    def start(self) -> Record | None:
        """The validation of an --init model, if steps followed it."""
        return self.validations[0] if len(self.validations) > 1 and self.validations[0]["step"] == 0 else None

    @property
    def last(self) -> Record:
        nothing = {"step": 0, "seconds": 0.0, "epoch": 0.0}
        return max([nothing, *self.training[-1:], *self.validations[-1:]], key=lambda record: record["seconds"])

    @property
    def is_selection(self) -> bool:
        """Whether the run chose among models. Those that were trained have runs of their own."""
        return bool(self.best and "candidates" in self.best)

    @property
    def has_steps(self) -> bool:
        return not (self.is_selection or (self.best and self.best.get("at_once")))

    @property
    def is_finished(self) -> bool:
        return bool(self.last.get("last"))

    @property
    def seconds_by_phase(self) -> dict[str, float]:
        times = {name: sum(record[f"{phase}_seconds"] for record in self.training) for phase, name in PHASES.items()}
        times["Validation"] = sum(record["validation_seconds"] for record in self.validations)
        rest = "Frozen features, saving and other" if self.start or not self.training else "Saving and other"
        return times | {rest: max(0.0, self.last["seconds"] - sum(times.values()))}


def read_history(path: Path) -> History:
    folder = RunFolder(path)
    if not folder.identity.is_file():
        raise WavesmithError(f"{path}: is not a run folder: it holds no {folder.identity.name}.")
    identity = folder.read_identity()
    crossed = folder.cross_validation
    try:  # a run that is still going may be in the middle of a line
        records = (
            [json.loads(line) for line in read_text(folder.metrics).split("\n")[:-1]] if folder.metrics.exists() else []
        )
        training, validations = ([r for r in records if r["kind"] == kind] for kind in ("train", "validation"))
    except (ValueError, KeyError, TypeError) as error:
        raise WavesmithError(f"{folder.metrics}: is damaged: {error}.") from error
    if evaluations := read_evaluations(path):
        present = read_model(path).fingerprint
        evaluations = [evaluation for evaluation in evaluations if evaluation["model"] == present]
    details = read_json(folder.details) if folder.details.is_file() else {}
    return History(
        path, identity, training, validations, details, evaluations, read_json(crossed) if crossed.is_file() else None
    )


def read_evaluations(run: Path) -> list[Record]:
    return list(read_json(run / EVALUATIONS)) if (run / EVALUATIONS).is_file() else []
