"""Training crops, and what is true at each of their steps."""

import numpy as np

from wavesmith.audio.decode import SAMPLE_TYPE
from wavesmith.tasks.detector.data import EventCorpus
from wavesmith.tasks.detector.settings import BatchSettings


class CropSampler:
    def __init__(self, data: EventCorpus, settings: BatchSettings, step_seconds: float) -> None:
        self.data = data
        self.count = int(settings.size)
        self.length = round(float(settings.crop_seconds) * data.corpus.rate)
        self.step_seconds = step_seconds
        events = data.all_events
        regions = np.concatenate(data.regions)
        by_event = np.bincount(events["label"])[events["label"]] ** -settings.balance
        by_region = np.diff(regions)[:, 0]
        # A crop is placed on a moment of one of these spans: first the events, then the regions.
        self._spans = np.concatenate([np.column_stack([events["start"], events["end"]]), regions])
        self._rows = np.concatenate(
            [np.repeat(range(len(own)), list(map(len, own))) for own in (data.events, data.regions)]
        )
        shares = [settings.events * by_event / by_event.sum(), (1 - settings.events) * by_region / by_region.sum()]
        self._cumulative = np.concatenate(shares).cumsum()

    def draw(self, random: np.random.Generator) -> dict[str, np.ndarray]:
        corpus = self.data.corpus
        steps = round(self.length / corpus.rate / self.step_seconds)
        chosen = np.searchsorted(self._cumulative, random.random(self.count) * self._cumulative[-1])
        moments = random.uniform(*self._spans[chosen].T) * corpus.rate
        rows = self._rows[chosen]
        latest = np.maximum(corpus.lengths[rows] - self.length, 0)
        firsts = np.clip(moments - random.uniform(0.1, 0.9, self.count) * self.length, 0, latest).astype(int)
        crops = np.zeros((self.count, self.length), SAMPLE_TYPE)
        targets = np.empty((self.count, steps, len(self.data.names)), np.float32)
        known = np.empty((self.count, steps), np.float32)
        for index, (row, first) in enumerate(zip(rows.tolist(), firsts.tolist(), strict=True)):
            corpus.read_into(crops[index], row, first)
            targets[index], known[index] = step_targets(self.data, row, first / corpus.rate, steps, self.step_seconds)
        return {"crops": crops, "targets": targets, "known": known}


def step_targets(data: EventCorpus, row: int, start: float, steps: int, step: float) -> tuple[np.ndarray, np.ndarray]:
    """The share of each step that each class fills, (steps, classes), and the share that was annotated, (steps,)."""
    events = data.events[row]
    regions = data.regions[row]
    spans = (np.column_stack([events["start"], events["end"]]) - start) / step
    targets = _coverage(spans, events["label"], steps, len(data.names))
    return targets, _coverage((regions - start) / step, np.zeros(len(regions), int), steps, 1)[:, 0]


def _coverage(spans: np.ndarray, labels: np.ndarray, steps: int, classes: int) -> np.ndarray:
    is_near = (spans[:, 1] > 0) & (spans[:, 0] < steps)
    changes = np.zeros((steps + 2, classes))
    for edges, sign in zip(spans[is_near].clip(0, steps).T, (1, -1), strict=True):
        whole = edges.astype(int)
        np.add.at(changes, (whole, labels[is_near]), sign * (whole + 1 - edges))
        np.add.at(changes, (whole + 1, labels[is_near]), sign * (edges - whole))
    return changes.cumsum(0)[:steps].clip(0, 1)
