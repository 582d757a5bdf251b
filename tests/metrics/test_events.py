import itertools
import sys
from types import ModuleType

import numpy as np
import pytest

from wavesmith.metrics.events import Scene, Tolerance, as_events, event_metrics, match, within

NAMES = ["a", "b", "c"]


def scene(seed, count=30):
    """Crowded, so that pairing greedily would go wrong."""
    random = np.random.RandomState(seed)
    starts = random.uniform(0.5, count / 3, count)
    truth = np.column_stack([starts, starts + random.uniform(0.7, 2.5, count), random.randint(3, size=count)])
    found = truth[random.randint(count, size=count + 3)]
    found[:, :2] += random.uniform(-0.3, 0.3, (len(found), 2))
    return Scene(*(as_events([(a, b, int(c), 1) for a, b, c in rows]) for rows in (truth, found)), 36.0, seed)


def sed_eval_figures(scenes, tolerance):
    import sed_eval

    by_event = sed_eval.sound_event.EventBasedMetrics(
        NAMES, t_collar=tolerance.collar, percentage_of_length=0.2, evaluate_offset=not tolerance.onsets_only
    )
    by_segment = sed_eval.sound_event.SegmentBasedMetrics(NAMES, time_resolution=tolerance.segment_seconds)
    for one in scenes:
        lists = [
            [{"onset": a, "offset": b, "event_label": NAMES[c], "filename": "x"} for a, b, c, _ in events.tolist()]
            for events in one[:2]
        ]
        by_event.evaluate(*lists)
        by_segment.evaluate(*lists)
    overall = [metric.results_overall_metrics()["f_measure"]["f_measure"] for metric in (by_event, by_segment)]
    macro = by_event.results_class_wise_average_metrics()["f_measure"]["f_measure"]
    return [*overall, macro, by_event.overall["Nsys"] - by_event.overall["Ntp"]]


def our_figures(scenes, tolerance):
    ours = event_metrics(scenes, NAMES, tolerance)
    return [ours["event_f1"], ours["segment_f1"], ours["macro_event_f1"], ours["false_alarms_per_hour"] * ours["hours"]]


RECORDED = {
    Tolerance(0.2, False, 1.0): [0.47619, 0.897778, 0.477071, 72.0],
    Tolerance(0.1, True, 0.25): [0.349206, 0.873239, 0.339377, 88.0],
}
"""From sed_eval 0.2.1, on the first four scenes."""


@pytest.mark.parametrize("tolerance", RECORDED)
def test_figures_agree_with_those_recorded_from_sed_eval(tolerance):
    assert our_figures(list(map(scene, range(4))), tolerance) == pytest.approx(RECORDED[tolerance], abs=1e-6)


@pytest.mark.parametrize("tolerance", RECORDED)
def test_figures_agree_with_sed_eval(tolerance, monkeypatch):
    # Its dcase_util imports pkg_resources, which setuptools no longer has and the metrics do not use.
    monkeypatch.setitem(sys.modules, "pkg_resources", ModuleType("pkg_resources"))
    scenes = list(map(scene, range(4, 30)))
    assert our_figures(scenes, tolerance) == pytest.approx(sed_eval_figures(scenes, tolerance))


@pytest.mark.parametrize("seed", range(10))
def test_as_many_events_are_paired_as_any_order_could(seed):
    truth, found, *_ = scene(seed, count=4)
    fits = (np.abs(truth["start"][:, None] - found["start"]) <= 0.25) & (truth["label"][:, None] == found["label"])
    most = max(fits[range(4), order].sum() for order in itertools.permutations(range(len(found)), 4))
    assert (match(truth, found, Tolerance(0.25, onsets_only=True)) >= 0).sum() == most


def test_nothing_found_and_nothing_true_are_scored():
    truth = scene(0).truth
    assert our_figures([Scene(truth, truth[:0], 36.0, 0)], Tolerance(0.2)) == [0, 0, 0, 0]
    assert our_figures([Scene(truth[:0], truth, 36.0, 0)], Tolerance(0.2)) == [0, 0, 0, 30]


@pytest.mark.parametrize("seed", range(5))
def test_false_alarms_are_told_apart_as_a_table_of_all_overlaps_does(seed):
    truth = scene(seed, count=12).truth
    found = scene(seed + 10, count=30).found
    meets = (found["start"][:, None] < truth["end"]) & (truth["start"] < found["end"][:, None])
    agrees = meets & (found["label"][:, None] == truth["label"])
    ours = event_metrics([Scene(truth, found, 3600.0, 0)], NAMES, Tolerance(0.2))
    assert ours["hits_on_nothing"] == ours["hits_on_nothing_per_hour"] == (~meets.any(1)).sum() > 0
    assert ours["mislabelled_hits"] == (meets.any(1) & ~agrees.any(1)).sum()
    assert ours["mistimed_hits"] + ours["mislabelled_hits"] + ours["hits_on_nothing"] == ours["false_alarms_per_hour"]
    assert (ours["overlap_precision"], ours["overlap_recall"]) == (agrees.any(1).mean(), agrees.any(0).mean())


def test_an_event_belongs_to_the_region_that_holds_its_middle():
    events = as_events([(0.5, 1.7, 0, 1), (1.8, 2.6, 1, 1), (3, 4, 2, 1)])
    assert within(events, np.array([[1, 2], [3, 5]]))["label"].tolist() == [0, 2]
