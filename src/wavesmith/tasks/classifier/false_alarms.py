"""How often a classifier labels sound that is none of its classes."""

from collections import Counter
from typing import TypedDict

from wavesmith.data.corpus import Corpus
from wavesmith.inference.inputs import clips_of
from wavesmith.tasks.classifier.labelling import Labeller

_SHORTEST_WINDOW = 0.1


class FalseAlarms(TypedDict):
    hours: float
    window_seconds: float
    windows: int
    false_alarms: int
    """The windows that were given a label."""
    false_alarms_per_hour: float
    labels: dict[str, int]
    """How often each label was given."""


def count_false_alarms(labeller: Labeller, background: Corpus) -> FalseAlarms:
    """In windows of the length that the model was trained on, end to end."""
    seconds = max(labeller.card.preprocessing["window_seconds"], _SHORTEST_WINDOW)
    pipeline = labeller.stream({"window": seconds}).then(lambda _, windows: Counter(w.label or "" for w in windows))
    counts = sum(pipeline.run(clips_of(background)), Counter[str]())
    windows = counts.total()
    del counts[""]
    hours = background.seconds / 3600
    return FalseAlarms(
        hours=hours,
        window_seconds=seconds,
        windows=windows,
        false_alarms=counts.total(),
        false_alarms_per_hour=counts.total() / hours,
        labels=dict(counts.most_common()),
    )
