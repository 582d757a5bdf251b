"""The RUN folder: claiming it, and deciding whether a command may resume it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock, Timeout

from wavesmith.console import note
from wavesmith.engine.settings import EngineSettings
from wavesmith.errors import WavesmithError, some_of
from wavesmith.files import read_json, remove_abandoned_partials, write_bytes, write_errors_named, write_json
from wavesmith.migrations import FORMAT, RUN_MIGRATIONS, migrated
from wavesmith.output_folders import claim_folder, has_identity
from wavesmith.outputs import move_aside
from wavesmith.settings import as_table, check, fill_auto, flatten, merge, nest
from wavesmith.toml_writer import to_toml

_LOCK = ".lock"
_FILES = "files.json"
_FREE_TABLES = ("tracking", "report")
"""They do not bear on the weights, so a resume may change them."""
_REMEDY = "Repeat the first command to resume, choose another --out, or add --restart."

S = TypeVar("S", bound=EngineSettings)


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def config(self) -> Path:
        return self.path / "config.toml"

    @property
    def identity(self) -> Path:
        return self.path / "run.json"

    @property
    def metrics(self) -> Path:
        return self.path / "metrics.jsonl"

    @property
    def details(self) -> Path:
        return self.path / "details.json"

    @property
    def checkpoints(self) -> Path:
        return self.path / "checkpoints"

    @property
    def model(self) -> Path:
        return self.path / "model"

    @property
    def cross_validation(self) -> Path:
        return self.path / "cross_validation.json"

    @property
    def teacher(self) -> Path:
        """With --unlabelled, the teacher's own run."""
        return self.path / "teacher"

    @property
    def teaching(self) -> Path:
        return self.path / "teaching.json"

    @property
    def answers(self) -> Path:
        return self.path / "teaching.safetensors"

    @property
    def is_run(self) -> bool:
        return has_identity(self.path, self.identity.name)

    @property
    def has_work(self) -> bool:
        """A run that has saved nothing yet binds no settings. Its teacher's run binds its own."""
        return self.model.exists() or any(self.teacher not in path.parents for path in self.path.rglob("step-*"))

    @contextmanager
    def claimed(self, restart: bool) -> Iterator[None]:
        """Hold the folder against other commands. The lock dies with the process."""
        # With --restart nothing is replaced, so even a run whose description is damaged may be moved aside.
        if not (restart and self.identity.is_file()):
            claim_folder(self.path, self.identity.name)
        lock = FileLock(self.path / _LOCK, blocking=False)
        with write_errors_named(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire()
            except Timeout:
                message = f"{self.path}: another command is training here. Wait for it, or stop it."
                raise WavesmithError(message) from None
        try:
            if restart and self._entries():
                self._move_aside()
            remove_abandoned_partials(self.path.rglob(".*"))
            yield
        finally:
            lock.release()

    def resumed_settings(self, task: str, asked: S) -> S:
        """The settings to go on with: the stored ones under the new budget. Any other change is refused."""
        if not self.has_work:
            return asked
        identity = self.read_identity()
        if identity["task"] != task:
            raise WavesmithError(f"{self.path}: is a {identity['task']} run. {_REMEDY}")
        free = {name: getattr(asked, name) for name in _FREE_TABLES}
        table = merge(identity["settings"], nest(identity["basis"]["legacy_settings"]))
        stored = check(type(asked), table, self.identity).model_copy(update=free)
        old = flatten(as_table(stored))
        new = flatten(as_table(fill_auto(asked, old))) | {key: old[key] for key in asked.left_to_data() if key in old}
        changed = [key for key in {**old, **new} if old.get(key) != new.get(key) and not key.startswith("budget.")]
        changed += [key for key in old.keys() & new.keys() if key.startswith("budget.") and new[key] < old[key]]
        if changed:
            lines = "".join(f"\n  {key}: {old.get(key, 'unset')} -> {new.get(key, 'unset')}" for key in changed)
            raise WavesmithError(f"{self.path}: was started with other settings:{lines}\n{_REMEDY}")
        return stored.model_copy(update={"budget": asked.budget}) if asked.budget.is_set else stored

    def read_identity(self) -> dict[str, Any]:
        identity = migrated(read_json(self.identity), RUN_MIGRATIONS, self.identity)
        if missing := {"task", "settings", "inputs", "basis"} - identity.keys():
            raise WavesmithError(f"{self.identity}: is damaged: it lacks {some_of(sorted(missing))}.")
        return identity

    def record(self, settings: EngineSettings, inputs: dict[str, str], files: dict[str, str], **facts: Any) -> None:
        """Store the settings and the fingerprints of the inputs. Inputs that changed are refused.

        `files` are digests by id, from which the refusal names what changed.
        """
        if self.has_work:
            stored = self.read_identity()["inputs"]
            if changed := [name for name in {**stored, **inputs} if stored.get(name) != inputs.get(name)]:
                raise WavesmithError(
                    f"{self.path}: was started with other {' and '.join(changed)}.{self._differences(files)}\n"
                    f"Restore that to resume. Or go on from its best model: --init {self.path} with another --out, "
                    "or start again with --restart."
                )
        if self.cross_validation.is_file() and self._stored_budget(settings) != settings.budget:
            move_aside(self.cross_validation)
            note("The run's cross-validation was for its earlier budget, and leaves the report. --folds renews it.")
        identity = {"format": FORMAT, **facts, "inputs": inputs, "settings": as_table(settings)}
        write_json(self.identity, identity)
        write_bytes(self.config, to_toml(settings).encode())
        if not self.has_work:
            write_json(self.path / _FILES, files, indent=None)

    def _stored_budget(self, settings: EngineSettings) -> object:
        return check(type(settings.budget), self.read_identity()["settings"].get("budget", {}), self.identity)

    def _differences(self, files: dict[str, str]) -> str:
        before = read_json(self.path / _FILES) if (self.path / _FILES).is_file() else files
        kinds = {
            "changed": [name for name in files if before.get(name, files[name]) != files[name]],
            "gone or unusable": [name for name in before if name not in files],
            "new": [name for name in files if name not in before],
        }
        return "".join(f"\n  {kind}: {some_of(names)}" for kind, names in kinds.items() if names)

    def known_data(self) -> Path | None:
        """The run's validation data, or else its training data, if this is a run and the data is still there."""
        data = read_json(self.identity).get("data") if self.identity.is_file() else None
        return Path(data) if data and Path(data).exists() else None

    def _entries(self) -> list[Path]:
        return [entry for entry in self.path.iterdir() if not entry.name.startswith(".")]

    def _move_aside(self) -> None:
        path = self.path.resolve()
        aside = next(old for n in count(1) if not (old := path.with_name(f"{path.name}.old-{n}")).exists())
        aside.mkdir()
        # The lock stays where it is. The identity goes last, so that a move cut short can be repeated.
        for entry in sorted(self._entries(), key=lambda entry: entry == self.identity):
            entry.rename(aside / entry.name)
        note(f"Moved the old run to {aside}")
