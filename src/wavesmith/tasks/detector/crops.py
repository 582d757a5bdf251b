"""Training crops, and what is true at each of their steps."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from wavesmith.audio.decode import SAMPLE_TYPE
from wavesmith.augment.backgrounds import Backgrounds
from wavesmith.metrics.events import EVENT, as_events, overlaps, shifted
from wavesmith.tasks.detector.data import ANY_LABEL, EventCorpus
from wavesmith.tasks.detector.mixing import Example, amplitude
from wavesmith.tasks.detector.settings import BatchSettings

_BACKGROUND_SHARE = 0.25
_OVERLAID_SHARE = 0.2
_OVERLAY_DB = (-30.0, -5.0)
_LOUD_DBFS = (-50.0, -12.0)
"""Half of the generated sounds take such a level, since speech and music are louder than many a training recording."""
_CLIP_GAIN_DB = (-25.0, 0.0)
"""Clips are often chosen for being loud, or made so."""
_FILLED_SHARE = 0.4
_MOST_MIXED = 4
_REDRAWS = 3
_SPEED_SPREAD = (0.02, 0.1)
"""Of a copy's logarithmic speed. A class whose events vary more in length takes more."""
_KEPT_SAMPLES = 2**25
_EDGE_STEPS = 4
"""Each side of a marked event, these steps are surely free of its class."""


class Truth(NamedTuple):
    """Of one crop or recording, in its own seconds."""

    events: np.ndarray
    regions: np.ndarray
    rejected: np.ndarray | None = None
    """The stretches that are surely not their label, if it is partly labelled."""


class CropSampler:
    """Crops of the recordings and of background sound. Examples of events are mixed into some of each."""

    def __init__(
        self, data: EventCorpus, settings: BatchSettings, step_seconds: float, backgrounds: Backgrounds
    ) -> None:
        self.data = data
        self.count = int(settings.size)
        self.length = backgrounds.length
        self.step_seconds = step_seconds
        self.backgrounds = backgrounds
        self.mixed = float(settings.mixed)
        self._events = events = data.all_events
        self._whole = Truth(np.empty(0, EVENT), np.array([[0, np.inf]]))
        rejected = [data.rejected_in(row) for row in range(len(data.corpus))]
        regions = np.concatenate(data.regions)
        by_event = np.bincount(events["label"])[events["label"]] ** -settings.balance
        self._by_event = by_event / by_event.sum()
        lengths = np.log(events["end"] - events["start"])
        spreads = {label: lengths[events["label"] == label].std() for label in np.unique(events["label"])}
        self._speed_spreads = {label: np.clip(spread / 3, *_SPEED_SPREAD) for label, spread in spreads.items()}
        by_region = np.diff(regions)[:, 0]
        # A crop is placed on a moment of one of these spans: the events, the regions, and the rejected stretches.
        refused = np.concatenate(rejected)
        self._spans = np.concatenate([_spans_of(events), regions, _spans_of(refused)])
        self._rows = np.concatenate(
            [np.repeat(range(len(own)), list(map(len, own))) for own in (data.events, data.regions, rejected)]
        )
        on_rejected = np.full(len(refused), settings.events / 2 / max(len(refused), len(events)))
        shares = [settings.events * self._by_event, (1 - settings.events) * by_region / by_region.sum(), on_rejected]
        self._is_tight = np.array([recording.id in data.tight for recording in data.corpus.recordings])[self._rows]
        self._cumulative = (np.concatenate(shares) * ~self._is_tight).cumsum()
        self._example = lru_cache(max(1, _KEPT_SAMPLES // self.length))(self._read_example)

    def draw(self, random: np.random.Generator) -> dict[str, np.ndarray]:
        """`targets` and `known` are as `step_targets` gives them. Partly labelled data adds `unsure`."""
        apart = self._count_apart(random)
        crops, truths = zip(*self._recorded(self.count - apart, random), *self._apart(apart, random), strict=True)
        step = self.step_seconds
        shape = (round(self.length / self.data.corpus.rate / step), len(self.data.names))
        targets, known = zip(*(_targets(truth, shape, step) for truth in truths), strict=True)
        arrays = {"crops": crops, "targets": targets, "known": known}
        if self.data.partial:
            arrays["unsure"] = tuple(_unsure(truth, shape, step) for truth in truths)
        return {name: np.array(rows, np.float32) for name, rows in arrays.items()}

    def _count_apart(self, random: np.random.Generator) -> int:
        """The crops that are not from the recordings."""
        if not self._cumulative[-1]:
            return self.count
        share = _BACKGROUND_SHARE if self.backgrounds else 0
        if self.data.tight:
            share = 0.5
        return int(random.binomial(self.count, share)) if share else 0

    def _recorded(self, count: int, random: np.random.Generator) -> Iterator[tuple[np.ndarray, Truth]]:
        corpus = self.data.corpus
        chosen = np.searchsorted(self._cumulative, random.random(count) * self._cumulative[-1])
        moments = random.uniform(*self._spans[chosen].T) * corpus.rate
        rows = self._rows[chosen]
        latest = np.maximum(corpus.lengths[rows] - self.length, 0)
        firsts = np.clip(moments - random.uniform(0.1, 0.9, count) * self.length, 0, latest).astype(int)
        for row, first in zip(rows.tolist(), firsts.tolist(), strict=True):
            stored = np.zeros(self.length, SAMPLE_TYPE)
            corpus.read_into(stored, row, first)
            crop = stored.astype(np.float32)
            truth = truth_of(self.data, row, first / corpus.rate)
            if self.mixed and random.random() < self.mixed:
                truth = self._mix_into(crop, truth, random)
            # Otherwise the model could learn that no event happens while such a sound is heard.
            if self.backgrounds and random.random() < _OVERLAID_SHARE:
                other = self.backgrounds.draw(1, random)[0]
                crop += other * (crop.std() / max(other.std(), 1e-9) * amplitude(random.uniform(*_OVERLAY_DB)))
            yield crop, truth

    def _apart(self, count: int, random: np.random.Generator) -> Iterator[tuple[np.ndarray, Truth]]:
        """Background sound, alone or with examples in it."""
        backgrounds = self.backgrounds
        for _ in range(count):
            is_mixed = not backgrounds or random.random() < self.mixed * (1 if self.data.tight else 0.5)
            if backgrounds.own and (not len(backgrounds.numbers) or random.random() < 0.5):
                crop = backgrounds.draw_own(1, random)[0]
                yield crop, self._mix_into(crop, self._whole, random) if is_mixed else self._whole
            elif is_mixed:
                yield self._scene(random)
            else:
                crop = self._generated(random)
                if random.random() < 0.5:
                    crop *= amplitude(random.uniform(*_LOUD_DBFS)) / max(crop.std(), 1e-9)
                yield crop, self._whole

    def _generated(self, random: np.random.Generator) -> np.ndarray:
        return self.backgrounds.at_usual_levels(random.choice(self.backgrounds.numbers, 1), random)[0]

    def _scene(self, random: np.random.Generator) -> tuple[np.ndarray, Truth]:
        """Examples in sound that is made to suit the first of them."""
        number = self._choose_example(random)
        other = self._generated(random) if len(self.backgrounds.numbers) else None
        crop = self._example(number).bed(self.length, other, random)
        truth = self._mix_into(crop, self._whole, random, number)
        if self._is_tight[number] and random.random() < 0.5:
            crop *= amplitude(random.uniform(*_CLIP_GAIN_DB))
        return crop, truth

    def _mix_into(self, crop: np.ndarray, truth: Truth, random: np.random.Generator, first: int | None = None) -> Truth:
        """Adds a few examples to the crop, where it has no event. The example `first` keeps its own level."""
        rate = self.data.corpus.rate
        events = truth.events
        bed = crop.copy()
        numbers = [self._choose_example(random) for _ in range(random.integers(_MOST_MIXED) + 1)]
        filled = 0
        for turn, number in enumerate(numbers if first is None else [first, *numbers[1:]]):
            if filled > _FILLED_SHARE * self.length:
                break
            example = self._example(number)
            label = self._events["label"][number]
            samples = example.varied(self._speed_spreads[label], random)
            start = int(random.integers(-(len(samples) // 2), self.length - len(samples) // 2))
            event = as_events([(start / rate, (start + len(samples)) / rate, label, 1)])
            if overlaps(_widened(event, _EDGE_STEPS * self.step_seconds), events, same_label=False)[0]:
                continue
            heard = samples[max(-start, 0) : self.length - start]
            gain = 1 if first is not None and not turn else example.gain_in(bed, random)
            crop[max(start, 0) :][: len(heard)] += gain * heard
            events = np.concatenate([events, event])
            filled += len(heard)
        return truth._replace(events=events)

    def _choose_example(self, random: np.random.Generator) -> int:
        """One that is lost in its own noise would teach that noise, so another of its class is preferred."""
        number = int(random.choice(len(self._events), p=self._by_event))
        for _ in range(_REDRAWS):
            if not self._example(number).stands_out:
                number = int(random.choice(np.flatnonzero(self._events["label"] == self._events["label"][number])))
        return number

    def _read_example(self, number: int) -> Example:
        """Of a long event, the first two crops' length is enough."""
        corpus = self.data.corpus
        samples = corpus.samples(self._rows[number])
        first, end = (self._spans[number] * corpus.rate).round().astype(int)
        first = min(first, len(samples) - 1)
        length = int(np.clip(end - first, 1, 2 * self.length))
        return Example.of(samples[first : first + length], samples[max(first - length, 0) : first + 2 * length])


def truth_of(data: EventCorpus, row: int, start: float) -> Truth:
    """From the second `start` of a recording on."""
    is_partial = data.corpus.recordings[row].id in data.partial
    rejected = shifted(data.rejected_in(row), -start) if is_partial else None
    return Truth(shifted(data.events[row], -start), data.regions[row] - start, rejected)


def step_targets(data: EventCorpus, row: int, start: float, steps: int, step: float) -> tuple[np.ndarray, np.ndarray]:
    """The share of each step that each class fills, (steps, classes), and the share that was annotated, (steps,)."""
    return _targets(truth_of(data, row, start), (steps, len(data.names)), step)


def _targets(truth: Truth, shape: tuple[int, int], step: float) -> tuple[np.ndarray, np.ndarray]:
    targets = _coverage(_spans_of(truth.events) / step, truth.events["label"], *shape)
    return targets, _coverage(truth.regions / step, np.zeros(len(truth.regions), int), shape[0], 1)[:, 0]


def _unsure(truth: Truth, shape: tuple[int, int], step: float) -> np.ndarray:
    """(steps, classes): 1 where an event of that class may be, unmarked. A marked event rules the other classes out."""
    if truth.rejected is None:
        return np.zeros(shape)
    marked = truth.events.copy()
    marked["label"] = ANY_LABEL
    sure = np.concatenate([marked, _widened(truth.events, _EDGE_STEPS * step), truth.rejected])
    columns = _coverage(_spans_of(sure) / step, sure["label"] - ANY_LABEL, shape[0], shape[1] + 1)
    return 1 - np.maximum(columns[:, :1], columns[:, 1:])


def _spans_of(events: np.ndarray) -> np.ndarray:
    return np.column_stack([events["start"], events["end"]])


def _widened(events: np.ndarray, seconds: float) -> np.ndarray:
    wide = events.copy()
    wide["start"] -= seconds
    wide["end"] += seconds
    return wide


def _coverage(spans: np.ndarray, labels: np.ndarray, steps: int, classes: int) -> np.ndarray:
    is_near = (spans[:, 1] > 0) & (spans[:, 0] < steps)
    changes = np.zeros((steps + 2, classes))
    for edges, sign in zip(spans[is_near].clip(0, steps).T, (1, -1), strict=True):
        whole = edges.astype(int)
        np.add.at(changes, (whole, labels[is_near]), sign * (whole + 1 - edges))
        np.add.at(changes, (whole + 1, labels[is_near]), sign * (edges - whole))
    return changes.cumsum(0)[:steps].clip(0, 1)
