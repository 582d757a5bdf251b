"""The figures of a validation or an evaluation, and the excerpts that the report shows of it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from wavesmith.data.splits import group_ids
from wavesmith.metrics.events import Scene, Tolerance, event_counts, event_metrics, match, overlaps, within
from wavesmith.metrics.intervals import resampled_counts
from wavesmith.notices import Notice
from wavesmith.tasks.detector.data import ANY_LABEL, EventCorpus

FEWEST_EVENTS = 10
"""With fewer, counts are shown in place of shares."""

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
    scenes = scenes_of(data, found)
    counts = [event_counts(scene, len(data.names), tolerance).sum(1).tolist() for scene in scenes]
    details = {
        "excerpts": _excerpts(data, scenes, tolerance),
        "data": f"{data.fingerprint} {tolerance}",
        "outcomes": {"groups": [int(scene.group) for scene in scenes], "counts": counts},
    }
    return event_metrics(scenes, data.names, tolerance) | {"partly_labelled": bool(data.partial)}, details


def subgroup_figures(
    data: EventCorpus, found: Sequence[np.ndarray], tolerance: Tolerance, rows: Mapping[str, list[int]]
) -> dict[str, dict[str, Any]]:
    scenes = scenes_of(data, found)
    return {value: event_metrics([scenes[row] for row in own], data.names, tolerance) for value, own in rows.items()}


def scenes_of(data: EventCorpus, found: Sequence[np.ndarray]) -> list[Scene]:
    """In a partly labelled recording, a found event is judged only where something is marked or rejected."""
    scenes = []
    for row, (truth, regions, group) in enumerate(zip(data.events, data.regions, group_ids(data.corpus), strict=True)):
        own = within(found[row], regions)
        is_judged = np.ones(len(own), bool)
        if data.corpus.recordings[row].id in data.partial:
            rejected = data.rejected_in(row)
            certain = np.concatenate([truth, rejected[rejected["label"] == ANY_LABEL]])
            is_judged = overlaps(own, certain, same_label=False) | overlaps(own, rejected)
        scenes.append(Scene(truth, own[is_judged], float(np.diff(regions).sum()), group, int((~is_judged).sum())))
    return scenes


def scoring_warnings(data: EventCorpus) -> list[str]:
    """Of what limits any figure from this data."""
    source = data.corpus.source
    warnings: list[str] = []
    if 0 < (count := len(data.all_events)) < FEWEST_EVENTS:
        warnings.append(Notice("few_events", f"{source}: only {count} event(s) are scored, too few for a figure."))
    if data.partial:
        text = "is partly labelled, so events found in unmarked audio are not judged, and precision is likely too high."
        warnings.append(Notice("partly_labelled", f"{source}: {text}"))
    if data.mixtures:
        text = "its clips are scored in synthetic mixtures. Real recordings may go worse."
        warnings.append(Notice("mixtures", f"{source}: {text}"))
    return warnings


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
        if data.corpus.recordings[row].id in data.mixtures:  # The report would not find it on disk.
            continue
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
