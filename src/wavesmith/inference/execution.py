"""An operation from its inputs to the user's file: list the items, run those that are new, and write."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from wavesmith.console import note, warn
from wavesmith.data.cache import stamp_of
from wavesmith.data.corpus import describe_problems
from wavesmith.digests import digest, new_hasher
from wavesmith.errors import WavesmithError
from wavesmith.files import remove_abandoned_partials
from wavesmith.inference.runner import run
from wavesmith.inference.store import Store, open_store
from wavesmith.inference.work import Findings, Item, Work
from wavesmith.models.store import SavedModel
from wavesmith.notices import Notice
from wavesmith.outputs import Guard
from wavesmith.text import amount_of


class Written(NamedTuple):
    rows: int
    unit: str
    """What the rows are, such as events."""
    notices: Sequence[Notice] = ()


class Writer(ABC):
    """Makes the user's files from a store."""

    out: Path

    @property
    def store_path(self) -> Path:
        real = Path(os.path.realpath(self.out))
        return real.parent / f".{real.name}.wavesmith"

    def open_store(self, identity: object) -> AbstractContextManager[Store]:
        return open_store(self.store_path, identity)

    def files(self, store: Store) -> Iterable[str | Path]:
        return [self.out]

    def claim(self, store: Store, guard: Guard) -> None:
        """Refuse, before any work, what could not be written after it."""
        for path in self.files(store):
            guard.claim(path)

    @abstractmethod
    def write(self, store: Store, guard: Guard) -> Written: ...


@dataclass
class FileWriter(Writer):
    out: Path
    fill: Callable[[BinaryIO, Store], Written]

    def write(self, store: Store, guard: Guard) -> Written:
        with guard.writing(self.out) as file:
            return self.fill(file, store)


class Plan(NamedTuple):
    work: Work
    settings: Mapping[str, object]
    """All that a result depends on, besides the model and its item, as JSON holds it."""
    items: Callable[[Findings, Store], Iterable[Item]]
    writer: Writer
    unit: str = "recordings"
    prepare: Callable[[Store], None] = lambda store: None
    """May add results to the store or drop them, once the items are listed and the outputs claimed."""


class Execution(NamedTuple):
    store: Store
    findings: Findings
    new: int
    """The items that were worked on. The others were in the store."""
    written: Written


@contextmanager
def executed(
    plan: Plan, model: SavedModel, inputs: Iterable[str | Path | None], options: Mapping[str, Any]
) -> Iterator[Execution]:
    """The store stays open within this. `inputs` are never overwritten, and `options` are all that the caller gave."""
    writer = plan.writer
    remove_abandoned_partials(writer.store_path.parent.glob(".*"))
    findings = Findings()
    with writer.open_store([version("wavesmith"), model_identity(model), plan.settings]) as store:
        store.add(plan.items(findings, store))
        overwrite = bool(options.get("overwrite"))
        files = (item.group for item in store.items()) if overwrite else ()
        guard = Guard(chain(inputs, files), overwrite)
        written = _still_written(store, writer, options)
        if not written:
            writer.claim(store, guard)
        plan.prepare(store)
        new = complete(plan.work, store, findings, options.get("workers"), options.get("cluster"), plan.unit)
        if new and written:
            written = _still_written(store, writer, options)
        if written:
            note(f"{writer.out} is up to date, with {amount_of(written.rows, written.unit)}.")
        else:
            written = writer.write(store, guard)
            if away := store.prune(_is_away):
                text = (
                    f"The folders of {away:,} earlier results are gone or empty, so {writer.out} leaves those out. "
                    f"They stay in {writer.store_path.name}, in case a disk is only unmounted."
                )
                written = written._replace(notices=[*written.notices, Notice("away", text)])
            notices = [(notice.kind, notice.written) for notice in written.notices]
            store.write_note("written", [_state(store, writer, options), written.rows, written.unit, notices])
            note(f"Wrote {amount_of(written.rows, written.unit)} to {writer.out}")
        warn(*written.notices)
        findings.notices += written.notices
        yield Execution(store, findings, new, written)


def complete(
    work: Work,
    store: Store,
    findings: Findings,
    workers: int | None = None,
    cluster: str | None = None,
    unit: str = "recordings",
    after_step: Callable[[], None] = lambda: None,
) -> int:
    """Run what is pending, and report the problems and warnings of all items. Returns how many were pending."""
    new = run(work, store, workers, cluster, unit, after_step)
    problems = store.problems()
    findings.problems += problems
    findings.notices[:] = dict.fromkeys([*findings.notices, *store.notices()])
    warn(*findings.notices)
    if len(problems) == store.count:
        raise WavesmithError(f"No {unit.removesuffix('s')} can be used. {describe_problems(findings.problems)}")
    if findings.problems:
        warn(describe_problems(findings.problems, most=len(findings.problems)))
    return new


def model_identity(model: SavedModel) -> str:
    """Its weights, and its card, which holds its thresholds."""
    return model.fingerprint + digest(ascii(model.card.model_dump()).encode())


def _is_away(file: str) -> bool:
    """Whether its whole folder is gone or empty, as that of an unmounted disk is."""
    try:
        with os.scandir(Path(file).parent) as entries:
            return next(entries, None) is None
    except OSError:
        return True


def _still_written(store: Store, writer: Writer, options: Mapping[str, Any]) -> Written | None:
    """What the last command wrote, if this one would write the same, and the files are untouched."""
    last = store.read_note("written")
    if not last or options.get("overwrite") or last[0] != _state(store, writer, options):
        return None
    return Written(last[1], last[2], [Notice(*notice) for notice in last[3]])


def _state(store: Store, writer: Writer, options: Mapping[str, Any]) -> str:
    switches = sorted(name for name, value in options.items() if value is True and name != "overwrite")
    hasher = new_hasher(f"{store.state} {switches}".encode())
    for path in writer.files(store):
        hasher.update(stamp_of(str(path)).encode())
    return hasher.hexdigest()
