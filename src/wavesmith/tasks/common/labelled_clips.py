"""Labelled clips for a run: loaded, grouped, and divided into training and validation."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Generic, NamedTuple

from wavesmith.data.corpus import Corpus
from wavesmith.data.groups import choose_field, with_groups
from wavesmith.data.labels import with_labels
from wavesmith.data.numbers import with_numbers
from wavesmith.data.recording import Part
from wavesmith.data.splits import LabelKind, hold_out
from wavesmith.settings import fill_auto
from wavesmith.tasks.common.training_spec import Job, S


class LabelledClips(NamedTuple, Generic[S]):
    job: Job[S]
    """Its settings say which field of the names gives the groups."""
    corpus: Corpus
    kind: LabelKind

    def divided(self) -> tuple[Corpus, Corpus]:
        """Validation takes the clips that the job has chosen, else those that the user has, else some groups."""
        job: Job[Any] = self.job
        data = job.settings.data
        if job.held_out:
            return self.corpus, job.held_out
        if source := job.validation_source(self.corpus):
            validation = _load(job, source, "valid", self.kind, self.corpus.least_rate)
            return self.corpus, with_groups(validation, data.group_pattern, data.name_field)
        return hold_out(self.corpus, data.validation_share, self.kind)


def load_clips(job: Job[Any], kind: LabelKind) -> LabelledClips[Any]:
    """The job's [data] are `GroupedDataSettings`."""
    if job.corpus:
        return LabelledClips(job, job.corpus, kind)
    data = job.settings.data
    corpus = _load(job, job.data, "train", kind)
    field = choose_field(corpus, data.group_pattern, data.name_field, are_classes=kind in ("classes", "several"))
    job = replace(job, settings=fill_auto(job.settings, {"data.name_field": field}))
    return LabelledClips(job, with_groups(corpus, data.group_pattern, field), kind)


def _load(job: Job[Any], source: Path, part: Part, kind: LabelKind, least_rate: int | None = None) -> Corpus:
    options = replace(job.settings.data.read_options(part), least_rate=least_rate or 0)
    corpus = job.load(source, options)
    return with_numbers(corpus) if kind == "numbers" else with_labels(corpus, kind == "several")
