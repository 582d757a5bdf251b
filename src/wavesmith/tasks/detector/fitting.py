"""Each class's threshold and smoothing, fitted to validation recordings."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy  # Its submodules load when they are first used, which a command with nothing to do never does.

from wavesmith.inference.runtime import Runtime
from wavesmith.metrics.events import Tolerance, match, overlaps, shifted, within
from wavesmith.metrics.thresholds import upper_bound
from wavesmith.tasks.detector.data import EventCorpus
from wavesmith.tasks.detector.decoding import Framing, Rule, decode, smoothed, step_pipeline

_THRESHOLDS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98)
_ROUNDS = 2
_LEAST_GAIN = 2
"""Errors that a change must remove. One is as likely luck."""
_MOST_SMOOTHING_SECONDS = 5.0
_LOST_SHARE = 0.01
_PEAK_SLACK = 0.7
"""Of the logit that nearly all true hits reach, the share that is asked for. New recordings are often noisier."""
_HIGHEST_PEAK = 0.9999
_FEWEST_HITS = 5


class Stretch(NamedTuple):
    row: int
    start: float
    probabilities: np.ndarray


class Habits(NamedTuple):
    """Of one class's training events, in seconds."""

    short: float
    """The length that nine in ten exceed."""
    pause: float
    """The pause between two that nine in ten exceed."""

    @property
    def smoothing(self) -> float:
        """The widest moving mean worth trying."""
        return min(self.pause, _MOST_SMOOTHING_SECONDS)

    @property
    def rule(self) -> Rule:
        """The one to use until validation shows a better."""
        return Rule(0.5, self.smoothing / 2, self.pause / 4, self.short / 2)


def habits_of(training: EventCorpus) -> list[Habits]:
    found = []
    for label in range(len(training.names)):
        own = [events[events["label"] == label] for events in training.events]
        lengths = np.concatenate([events["end"] - events["start"] for events in own])
        pauses = np.concatenate([events["start"][1:] - events["end"][:-1] for events in own])
        short = float(np.quantile(lengths, 0.1))
        found.append(Habits(short, min(short, float(np.quantile(pauses.clip(min=0), 0.1))) if len(pauses) else short))
    return found


def hear(data: EventCorpus, runtime: Runtime, framing: Framing) -> list[Stretch]:
    places = list(data.stretches(framing.margin_seconds))
    pipeline = step_pipeline(runtime, framing, lambda blocks: np.concatenate(list(blocks)))
    heard = pipeline.run(clip for *_, clip in places)
    return [Stretch(row, start, np.nan_to_num(own)) for (row, start, _), own in zip(places, heard, strict=True)]


def found_events(data: EventCorpus, heard: Sequence[Stretch], rules: Sequence[Rule], step: float) -> list[np.ndarray]:
    """For each recording."""
    found = [[events[:0]] for events in data.events]
    for row, start, probabilities in heard:
        found[row].append(shifted(decode([probabilities], rules, step), start))
    return [np.concatenate(parts) for parts in found]


def fit_rules(
    data: EventCorpus, heard: Sequence[Stretch], habits: Sequence[Habits], step: float, tolerance: Tolerance
) -> list[Rule]:
    """One value at a time, from those that the training events suggest. The stretches are laid end to end for it."""
    silence = round(2 * max(habit.short for habit in habits) / step) + 1
    parts = []
    truths = []
    spans = []
    passed = 0
    for row, start, probabilities in heard:
        own = data.regions[row].clip(start, start + len(probabilities) * step)
        shift = passed * step - start
        parts.append(np.pad(probabilities, ((0, min(silence, len(probabilities))), (0, 0))))
        truths.append(shifted(within(data.events[row], own), shift))
        spans.append(own + shift)
        passed += len(parts[-1])
    tape = np.concatenate(parts)
    truth = np.concatenate(truths)
    regions = np.concatenate(spans)
    rules = []
    for label, habit in enumerate(habits):
        wanted = truth[truth["label"] == label]
        wanted["label"] = 0
        rules.append(_fit_rule(tape[:, [label]], wanted, regions, habit, step, tolerance))
    return rules


def with_least_peaks(data: EventCorpus, heard: Sequence[Stretch], rules: Sequence[Rule], step: float) -> list[Rule]:
    """Where a class's true hits are all very sure, a doubtful hit is far likelier to be some other sound."""
    peaks: list[list[float]] = [[] for _ in rules]
    for row, start, probabilities in heard:
        found = decode([probabilities], rules, step)
        smooth = [smoothed(column, rule, step) for column, rule in zip(probabilities.T, rules, strict=True)]
        for first, end, label, _ in found[overlaps(shifted(found, start), data.events[row])].tolist():
            peaks[label].append(min(float(smooth[label][round(first / step) : round(end / step)].max()), _HIGHEST_PEAK))
    fitted = list(rules)
    for label, own in enumerate(peaks):
        if len(own) >= _FEWEST_HITS:
            least = -upper_bound(-scipy.special.logit(own), _LOST_SHARE)
            if least > 0:
                fitted[label] = rules[label]._replace(least_peak=float(scipy.special.expit(_PEAK_SLACK * least)))
    return fitted


def _fit_rule(
    tape: np.ndarray, truth: np.ndarray, regions: np.ndarray, habit: Habits, step: float, tolerance: Tolerance
) -> Rule:
    def judge(rule: Rule) -> tuple[float, int]:
        """F1, and the count of errors."""
        found = within(decode([tape], [rule], step), regions)
        paired = int((match(truth, found, tolerance) >= 0).sum())
        return 2 * paired / max(len(truth) + len(found), 1), len(truth) + len(found) - 2 * paired

    choices = {
        "threshold": sorted(_THRESHOLDS, key=lambda threshold: abs(threshold - 0.5)),
        "shortest_seconds": [share * habit.short for share in (0.25, 0.5, 0.75, 0.9)],
        "gap_seconds": [share * habit.pause for share in (0, 0.25, 0.5, 0.9)],
        "smoothing_seconds": [share * habit.smoothing for share in (0, 0.25, 0.5, 1)],
    }
    best = habit.rule
    if not len(truth):
        return best
    f1, errors = judge(best)
    for _ in range(_ROUNDS):
        before = best
        for name, values in choices.items():
            for rule in [best._replace(**{name: value}) for value in values] if errors >= _LEAST_GAIN else ():
                new_f1, new_errors = judge(rule)
                if (new_f1 - f1) * (2 * len(truth) + errors) > _LEAST_GAIN - 0.5:
                    best = rule
                    f1 = new_f1
                    errors = new_errors
        if best == before:
            break
    return best
