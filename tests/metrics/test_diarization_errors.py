from itertools import permutations

import numpy as np

from wavesmith.metrics.diarization import diarization_errors
from wavesmith.timed import Annotation

TICKS = 120
"""Tenths of a second."""


def draw(seed):
    random = np.random.default_rng(seed)

    def turns(names):
        """A speaker's own turns never overlap, as pyannote.metrics would count those twice."""
        drawn = []
        for name in names[: random.integers(len(names) + 1)]:
            edges = np.sort(random.choice(np.arange(10, TICKS - 10), 2 * random.integers(1, 4), replace=False)) / 10
            drawn += [Annotation(start, end, name) for start, end in edges.reshape(-1, 2).tolist()]
        return drawn

    scored = [(0.5, 4.0), (5.5, 10.0)] if seed % 2 else [(0.0, TICKS / 10)]
    return turns("abcd"), turns("wxyz"), [Annotation(*span) for span in scored], (0.0, 0.0, 0.2)[seed % 3]


def by_brute_force(reference, found, scored, collar):
    times = [
        time
        for time in (np.arange(TICKS) + 0.5) / 10
        if any(start < time < end for start, end in scored)
        and not any(abs(time - edge) < collar for turn in reference for edge in (turn.start, turn.end))
    ]
    pairs = [[{t.speaker for t in turns if t.start < time < t.end} for turns in (reference, found)] for time in times]
    mappings = [dict(zip("wxyz", order, strict=True)) for order in permutations("abcd")]
    correct = max(sum(mapping[name] in truth for truth, guess in pairs for name in guess) for mapping in mappings)
    counts = np.array([(len(truth), len(guess)) for truth, guess in pairs])
    surplus = counts[:, 0] - counts[:, 1]
    parts = [counts[:, 0].sum(), surplus.clip(min=0).sum(), (-surplus).clip(min=0).sum(), counts.min(1).sum() - correct]
    return np.array(parts) / 10


def test_it_agrees_with_brute_force():
    for seed in range(60):
        np.testing.assert_allclose(diarization_errors(*draw(seed)), by_brute_force(*draw(seed)), atol=1e-9)


def test_it_agrees_with_pyannote_metrics():
    from pyannote import core
    from pyannote.metrics import diarization as metrics

    for seed in range(60):
        reference, found, scored, collar = draw(seed)
        annotations = [core.Annotation(), core.Annotation()]
        for annotation, turns in zip(annotations, (reference, found), strict=True):
            for start, end, speaker in turns:
                annotation[core.Segment(start, end), speaker] = speaker
        regions = core.Timeline([core.Segment(*span) for span in scored])
        theirs = metrics.DiarizationErrorRate(collar=2 * collar)(*annotations, uem=regions, detailed=True)
        ours = diarization_errors(reference, found, scored, collar)
        names = ("total", "missed detection", "false alarm", "confusion", "diarization error rate")
        np.testing.assert_allclose([*ours, ours.rate], [theirs[name] for name in names], atol=1e-6)


def test_a_speaker_who_overlaps_themselves_counts_once():
    assert diarization_errors([Annotation(0, 2, "a"), Annotation(1, 3, "a")], [Annotation(0, 3, "x")]) == (3, 0, 0, 0)
