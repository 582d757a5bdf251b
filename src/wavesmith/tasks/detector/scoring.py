"""The figures of a validation or an evaluation, and the excerpts that the report shows of it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from wavesmith.data.splits import group_ids
from wavesmith.metrics.events import Scene, Tolerance, event_counts, event_metrics, match, within
from wavesmith.metrics.intervals import resampled_counts
from wavesmith.tasks.detector.data import EventCorpus

_SEVERAL_EVENTS = 3
_SAME_TIME = 0.0006
_MISTAKES_OF_A_KIND = 4
_EXAMPLES = 2
_EXCERPT_LENGTHS = 8
"""An excerpt is this many times as long as the event that it shows."""
_EXCERPT_SECONDS = (0.3, 30.0)


def score(
    data: EventCorpus, found: Sequence[np.ndarray], tolerance: Tolerance
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Figures and details. `found` holds each recording's events, of which those in its regions count."""
    scenes = [
        Scene(truth, within(own, regions), float(np.diff(regions).sum()), group)
        for truth, own, regions, group in zip(data.events, found, data.regions, group_ids(data.corpus), strict=True)
    ]
    counts = [event_counts(scene, len(data.names), tolerance).sum(1).tolist() for scene in scenes]
    details = {
        "excerpts": _excerpts(data, scenes, tolerance),
        "data": f"{data.fingerprint} {tolerance}",
        "outcomes": {"groups": [int(scene.group) for scene in scenes], "counts": counts},
    }
    return event_metrics(scenes, data.names, tolerance), details


def found_exactly(data: EventCorpus, found: Sequence[np.ndarray]) -> list[str]:
    """The recordings in which every edge of several events was found to the millisecond."""
    return [
        recording.id
        for recording, truth, own in zip(data.corpus.recordings, data.events, found, strict=True)
        if len(truth) == len(own) >= _SEVERAL_EVENTS
        and all(np.allclose(np.sort(truth[edge]), np.sort(own[edge]), 0, _SAME_TIME) for edge in ("start", "end"))
    ]


def paired_gain(metrics: dict[str, Any], first: dict[str, Any], second: dict[str, Any]) -> list[float]:
    """The interval of the second's event F1 less the first's, when groups are drawn again."""
    if len(first["groups"]) < 2:
        return [-1.0, 1.0]
    weights = resampled_counts(np.array(first["groups"]))
    totals = (weights @ np.array(outcomes["counts"]) for outcomes in (first, second))
    old, new = (2 * total[:, 0] / np.maximum(total[:, 1:].sum(1), 1) for total in totals)
    return list(map(float, np.quantile(new - old, [0.025, 0.975])))


def _excerpts(data: EventCorpus, scenes: Sequence[Scene], tolerance: Tolerance) -> list[dict[str, Any]]:
    """Some events that were found, some that were missed, and the surest false alarms. Each is of another place."""
    kinds: dict[str, list[tuple[int, np.void]]] = {"found": [], "missed": [], "false alarm": []}
    for row, scene in enumerate(scenes):
        partners = match(scene.truth, scene.found, tolerance)
        alarms = np.sort(np.delete(scene.found, partners[partners >= 0]), order="confidence")[::-1]
        for own, events in zip(
            kinds.values(), (scene.truth[partners >= 0], scene.truth[partners < 0], alarms), strict=True
        ):
            own += [(row, event) for event in events[:_MISTAKES_OF_A_KIND]]
    excerpts: list[dict[str, Any]] = []
    for kind, places in kinds.items():
        shuffled = [places[number] for number in np.random.default_rng(0).permutation(len(places))]
        wanted = len(excerpts) + (_EXAMPLES if kind == "found" else _MISTAKES_OF_A_KIND)
        for row, event in sorted(shuffled, key=lambda place: -place[1]["confidence"]):
            name = data.corpus.recordings[row].id
            is_shown = any(
                e["id"] == name and e["start"] <= event["start"] <= e["end"] for e in excerpts if e["kind"] != "found"
            )
            if len(excerpts) < wanted and not is_shown:
                excerpts.append(_excerpt(data, row, scenes[row], event) | {"kind": kind})
    return excerpts


def _excerpt(data: EventCorpus, row: int, scene: Scene, event: np.void) -> dict[str, Any]:
    recording = data.corpus.recordings[row]
    length = float(event["end"] - event["start"])
    seconds = float(np.clip(_EXCERPT_LENGTHS * length, *_EXCERPT_SECONDS))
    start = max(0.0, float(event["start"]) - max(seconds - length, seconds / 2) / 2)
    end = min(start + seconds, data.corpus.lengths[row] / data.corpus.rate)

    def inside(events: np.ndarray) -> list[list[Any]]:
        shown = events[(events["end"] > start) & (events["start"] < end)].tolist()
        return [[round(first, 4), round(last, 4), data.names[label]] for first, last, label, _ in shown]

    place = {"id": recording.id, "path": recording.path, "rate": data.corpus.rate, "start": start, "end": float(end)}
    subject = {"label": data.names[event["label"]], "at": float(event["start"])}
    return place | subject | {"true": inside(scene.truth), "found": inside(scene.found)}
