"""What `inspect` reports about DATA."""

from collections import Counter, defaultdict
from typing import TypedDict

import numpy as np

from wavesmith.data.corpus import Corpus


class CorpusSummary(TypedDict):
    kind: str
    """`corpus`."""
    task: str
    """The task for which it was read: classifier, regressor, speaker or detector."""
    training_rate: int
    """The sample rate that `train` would take for that task."""
    recordings: int
    """The number that can be used."""
    hours: float
    """Their length in all."""
    speakers: int
    """The number of speakers or groups. A recording with neither counts under its label."""
    speakers_with_several_sessions: int
    """The number of those who were recorded on more than one occasion."""
    labels: dict[str, int]
    """The number of recordings with each label."""
    events: dict[str, int]
    """The number of events with each label, where the recordings have label files."""
    unlabelled: int
    """The number of recordings with neither a label nor a speaker."""
    seconds: dict[str, float]
    """The `min`, `median` and `max` of the recordings' lengths."""
    sample_rates: dict[str, int]
    """The number of files at each rate."""
    channels: dict[str, int]
    """The number of files with each count of channels."""
    problems: list[dict[str, str]]
    """The recordings that cannot be used, each with its `id`, `kind`, `cause` and `label`."""
    parts: dict[str, int]
    """The number of recordings in `train`, `valid` and `test`, if the data comes divided."""
    warnings: list[str]
    duplicates: list[list[str]]
    """The ids in each set of identical recordings."""


def summarise(corpus: Corpus, task: str) -> CorpusSummary:
    sessions = defaultdict(set)
    for recording in corpus.recordings:
        if speaker := recording.speaker or recording.label:
            sessions[speaker].add(recording.session)
    lengths = np.quantile(corpus.lengths / corpus.rate, [0, 0.5, 1]).tolist() if len(corpus) else [0.0] * 3
    return {
        "kind": "corpus",
        "task": task,
        "training_rate": corpus.rate,
        "recordings": len(corpus),
        "hours": corpus.seconds / 3600,
        "speakers": len(sessions),
        "speakers_with_several_sessions": sum(len(names) > 1 for names in sessions.values()),
        "labels": dict(Counter(r.label for r in corpus.recordings if r.label).most_common()),
        "events": {},
        "unlabelled": sum(not (r.speaker or r.label) for r in corpus.recordings),
        "seconds": dict(zip(("min", "median", "max"), lengths, strict=True)),
        "sample_rates": dict(Counter(str(file.source_rate) for file in corpus.files).most_common()),
        "channels": dict(Counter(str(file.source_channels) for file in corpus.files).most_common()),
        "problems": [problem._asdict() for problem in corpus.problems],
        "parts": dict(Counter(recording.part for recording in corpus.recordings if recording.part)),
        "warnings": list(corpus.warnings),
        "duplicates": [[corpus.recordings[index].id for index in indices] for indices in corpus.duplicates()],
    }


def amounts(corpora: list[Corpus], groups: str = "speakers") -> dict[str, float]:
    speakers = {recording.speaker for corpus in corpora for recording in corpus.recordings} - {""}
    hours = round(sum(corpus.seconds for corpus in corpora) / 3600, 2)
    return {"recordings": sum(map(len, corpora)), "hours": hours} | ({groups: len(speakers)} if speakers else {})
