"""What every model that `wavesmith.load` returns has in common."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar, TypedDict

from wavesmith.console import warn
from wavesmith.data.corpus import Corpus
from wavesmith.data.groups import with_groups
from wavesmith.data.in_memory import Data, as_source
from wavesmith.data.labels import left_out
from wavesmith.data.name_fields import NO_FIELD
from wavesmith.data.names import rule_for_test
from wavesmith.data.recording import Problem, ReadOptions
from wavesmith.data.scratch import scratch_corpus
from wavesmith.errors import WavesmithError, some_of
from wavesmith.inference.own_output import refuse_own_table
from wavesmith.inference.robustness import WithRobustness
from wavesmith.inference.runtime import Runtime
from wavesmith.metrics.caveats import CONFIRMED_ONLY, with_kinds
from wavesmith.models.card import Card
from wavesmith.models.provenance import USES, Provenance
from wavesmith.models.store import CARD, SavedModel
from wavesmith.notices import as_notice


class LoadedModel:
    """Audio is a file's path, its bytes or a file object; or an array, tensor or list of samples at `sample_rate`."""

    _required_numbers: ClassVar[tuple[str, ...]] = ()
    """What it reads from the card's preprocessing and thresholds."""
    evaluate: Callable[..., Any]

    def __init__(self, saved: SavedModel, runtime: Runtime) -> None:
        numbers = saved.card.preprocessing | saved.card.thresholds
        if missing := [name for name in self._required_numbers if not isinstance(numbers.get(name), int | float)]:
            raise WavesmithError(f"{saved.folder / CARD}: is damaged: it gives no {some_of(missing)}.")
        self.task = saved.card.task
        self._saved = saved
        self._runtime = runtime
        self._rate = saved.card.sample_rate
        self._details: dict[str, Any] = {}
        """What a run's report draws of the last evaluation."""

    @contextmanager
    def _test_corpus(self, data: Data, options: ReadOptions, column: str | None) -> Iterator[Corpus]:
        """`column` is the one that the caller named as the truth."""
        source = as_source(data)
        refuse_own_table(Path(source), column)
        with scratch_corpus(source, options) as corpus:
            yield corpus

    def _evaluation(
        self, corpus: Corpus, metrics: dict[str, Any], warnings: Sequence[str], uses: tuple[str, ...] = USES
    ) -> Any:
        """The plain dictionary that `evaluate` returns. Any leak is added to the warnings, and all are shown."""
        warnings = [*Provenance.of(self._saved).leaks(corpus, "test", uses), *warnings]
        warn(*warnings)
        # Listing the corpus has shown these already.
        warnings += [own for own in corpus.warnings if as_notice(own, "").kind == CONFIRMED_ONLY]
        notes = {"warnings": warnings, "problems": problem_entries(corpus.problems), "left_out": left_out(corpus)}
        return with_kinds({"task": self.task, "recordings": len(corpus), **metrics, **notes})


class ProblemEntry(TypedDict):
    id: str
    kind: str
    cause: str


class Evaluation(WithRobustness):
    task: str
    warnings: list[str]
    warning_kinds: list[str]
    """The kind of each warning, such as leak or no_groups."""
    problems: list[ProblemEntry]
    left_out: list[str]
    """Sentences on the recordings that could not be used, and the classes that went with them."""


def problem_entries(problems: Iterable[Problem]) -> list[ProblemEntry]:
    return [ProblemEntry(id=problem.id, kind=problem.kind, cause=problem.cause) for problem in problems]


def options_for_test(card: Card, label_column: str | None = None, group_column: str | None = None) -> ReadOptions:
    """The columns that are asked for or else, where the data has them, those that the model was trained with."""
    trained = card.settings.get("data", {})
    usual = tuple(trained.get(key) for key in ("label_column", "group_column"))
    label_columns = () if label_column else tuple(trained.get("label_columns", ()))
    optional = tuple(column for column in usual if column not in (label_column, group_column))
    return ReadOptions(
        part="test",
        sample_rate=card.sample_rate,
        least_rate=card.least_rate,
        sensor_scale=card.sensor_scale,
        label_column=label_column or usual[0],
        group_column=group_column or usual[1],
        label_columns=label_columns,
        labels=rule_for_test(trained.get("labels"), card.labels),
        optional_columns=optional + label_columns,
    )


def with_trained_groups(card: Card, corpus: Corpus, group_column: str | None = None) -> Corpus:
    """Grouped as the model's training data was, unless a column is asked for."""
    trained = {} if group_column else card.settings.get("data", {})
    return with_groups(corpus, trained.get("group_pattern"), trained.get("name_field", NO_FIELD), strict=False)
