"""How well timed events were found, by the rules of DCASE's sed_eval. Times are in seconds."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from wavesmith.metrics.intervals import resampled_counts, resampled_interval

EVENT = np.dtype([("start", float), ("end", float), ("label", np.int32), ("confidence", np.float32)])
"""Events are arrays of this, in the order of their starts. A label is a number that indexes some list of names."""

_END_SHARE = 0.2
"""Of its length, by which the end of a long event may be off."""
_ROUNDING = 1e-9


class Tolerance(NamedTuple):
    collar: float
    onsets_only: bool = False
    segment_seconds: float = 1.0


class Scene(NamedTuple):
    """The annotated part of one recording."""

    truth: np.ndarray
    found: np.ndarray
    seconds: float
    group: int
    unjudged: int = 0
    """Found events that are left out of `found`, since nobody has said what is there."""


def as_events(rows: Sequence[tuple[float, float, int, float]] | np.ndarray) -> np.ndarray:
    return np.sort(np.array(rows, EVENT), order="start")


def within(events: np.ndarray, regions: np.ndarray) -> np.ndarray:
    """Those whose middle lies in one of the regions, (count, 2), which are in order and apart."""
    return events[np.searchsorted(regions.ravel(), (events["start"] + events["end"]) / 2, "right") % 2 == 1]


def shifted(events: np.ndarray, seconds: float) -> np.ndarray:
    moved = events.copy()
    moved["start"] += seconds
    moved["end"] += seconds
    return moved


def match(truth: np.ndarray, found: np.ndarray, tolerance: Tolerance) -> np.ndarray:
    """For each true event, the found one that it is paired with, or -1. As many are paired as can be."""
    from scipy.sparse import csr_array  # Detecting needs none of this, and it is slow to import.
    from scipy.sparse.csgraph import maximum_bipartite_matching

    collar = tolerance.collar + _ROUNDING
    first = np.searchsorted(found["start"], truth["start"] - collar)
    counts = np.searchsorted(found["start"], truth["start"] + collar, "right") - first
    rows = np.repeat(np.arange(len(truth)), counts)
    columns = np.arange(len(rows)) + np.repeat(first - (counts.cumsum() - counts), counts)
    fits = truth["label"][rows] == found["label"][columns]
    if not tolerance.onsets_only:
        allowed = np.maximum(collar, _END_SHARE * (truth["end"] - truth["start"]))
        fits &= np.abs(truth["end"][rows] - found["end"][columns]) <= allowed[rows]
    if not fits.any():
        return np.full(len(truth), -1)
    pairs = csr_array((fits[fits], (rows[fits], columns[fits])), shape=(len(truth), len(found)))
    return maximum_bipartite_matching(pairs, perm_type="column")


def overlaps(events: np.ndarray, others: np.ndarray, same_label: bool = True) -> np.ndarray:
    """For each event, whether it shares any time with one of the others."""
    if same_label:
        is_met = np.zeros(len(events), bool)
        for label in np.unique(events["label"]):
            is_own = events["label"] == label
            is_met[is_own] = overlaps(events[is_own], others[others["label"] == label], False)
        return is_met
    begun = np.searchsorted(np.sort(others["start"]), events["end"] - _ROUNDING)
    ended = np.searchsorted(np.sort(others["end"]), events["start"] + _ROUNDING, "right")
    return begun > ended


def event_counts(scene: Scene, classes: int, tolerance: Tolerance) -> np.ndarray:
    """(3, classes): the events that were paired, that are true, and that were found."""
    paired = scene.truth[match(scene.truth, scene.found, tolerance) >= 0]
    return np.array([np.bincount(events["label"], minlength=classes) for events in (paired, scene.truth, scene.found)])


def event_metrics(scenes: Sequence[Scene], names: list[str], tolerance: Tolerance) -> dict[str, Any]:
    """F1 pools all classes. A found event that is paired with none is a false alarm, even if only its time is off."""
    groups = np.array([scene.group for scene in scenes])
    hours = sum(scene.seconds for scene in scenes) / 3600
    by_event = np.array([event_counts(scene, len(names), tolerance) for scene in scenes])
    by_segment = np.array([_segment_counts(scene, len(names), tolerance.segment_seconds) for scene in scenes])
    counts = by_event.sum(0)
    by_overlap = np.sum([_overlap_counts(scene, len(names), tolerance) for scene in scenes], 0)
    return {
        **_scores(counts.sum(1), by_segment.sum((0, 2)), by_overlap.sum(1), hours),
        "unjudged_hits": sum(scene.unjudged for scene in scenes),
        "event_f1_interval": _f1_interval(by_event.sum(2), groups),
        "recall_interval": _recall_interval(by_event.sum(2), groups),
        "segment_f1_interval": _f1_interval(by_segment.sum(2), groups),
        "macro_event_f1": float(_f1(counts)[counts[1] > 0].mean()) if counts[1].any() else 0.0,
        "classes": {
            name: _scores(counts[:, index], by_segment[:, :, index].sum(0), by_overlap[:, index], hours)
            for index, name in enumerate(names)
        },
        "tolerance": tolerance._asdict(),
        "hours": hours,
        "recordings": len(scenes),
        "groups": len(set(groups)),
    }


def _scores(by_event: np.ndarray, by_segment: np.ndarray, by_overlap: np.ndarray, hours: float) -> dict[str, Any]:
    paired, true, found = by_event.tolist()
    met, mistimed, on_nothing = by_overlap.tolist()
    return {
        "event_f1": float(_f1(by_event)),
        "segment_f1": float(_f1(by_segment)),
        "precision": paired / max(found, 1),
        "recall": paired / max(true, 1),
        "false_alarms_per_hour": (found - paired) / hours,
        "overlap_precision": (paired + mistimed) / max(found, 1),
        "overlap_recall": met / max(true, 1),
        "mistimed_hits": mistimed,
        "mislabelled_hits": found - paired - mistimed - on_nothing,
        "hits_on_nothing": on_nothing,
        "hits_on_nothing_per_hour": on_nothing / hours,
        "events": true,
    }


def _overlap_counts(scene: Scene, classes: int, tolerance: Tolerance) -> np.ndarray:
    """(3, classes): true events that were paired or overlapped, mistimed hits, and hits on nothing."""
    partners = match(scene.truth, scene.found, tolerance)
    met = scene.truth[(partners >= 0) | overlaps(scene.truth, scene.found)]
    unpaired = np.delete(scene.found, partners[partners >= 0])
    mistimed = unpaired[overlaps(unpaired, scene.truth)]
    on_nothing = unpaired[~overlaps(unpaired, scene.truth, same_label=False)]
    return np.array([np.bincount(events["label"], minlength=classes) for events in (met, mistimed, on_nothing)])


def _f1(counts: np.ndarray) -> np.ndarray:
    return 2 * counts[0] / np.maximum(counts[1] + counts[2], 1)


def _f1_interval(counts: np.ndarray, groups: np.ndarray) -> list[float]:
    totals = counts.sum(0)
    resamples = _f1((resampled_counts(groups) @ counts).T)
    return resampled_interval(
        float(_f1(totals)), resamples, max(totals[1] + totals[2] - totals[0], 1), len(set(groups))
    )


def _recall_interval(counts: np.ndarray, groups: np.ndarray) -> list[float]:
    paired, true, _ = counts.sum(0)
    drawn = resampled_counts(groups) @ counts
    resamples = drawn[:, 0] / np.maximum(drawn[:, 1], 1)
    return resampled_interval(float(paired / max(true, 1)), resamples, max(true, 1), len(set(groups)))


def _segment_counts(scene: Scene, classes: int, seconds: float) -> np.ndarray:
    count = int(max(events["end"].max(initial=0) for events in (scene.truth, scene.found)) / seconds) + 2
    rolls = []
    for events in (scene.truth, scene.found):
        changes = np.zeros((count + 1, classes), np.int32)
        np.add.at(changes, (np.floor(events["start"] / seconds).astype(int), events["label"]), 1)
        np.add.at(changes, (np.ceil(events["end"] / seconds).astype(int), events["label"]), -1)
        rolls.append(changes.cumsum(0) > 0)
    return np.array([roll.sum(0) for roll in (rolls[0] & rolls[1], *rolls)])
