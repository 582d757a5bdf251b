"""The work on which an exported detector is compared with its source."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from wavesmith.inference.inputs import synthetic_clips
from wavesmith.inference.parity_check import Outcomes, ParityCheck, options_for_export
from wavesmith.inference.runtime import Runtime
from wavesmith.metrics.events import Tolerance, match, within
from wavesmith.models.store import SavedModel
from wavesmith.tasks.detector.data import EventCorpus
from wavesmith.tasks.detector.decoding import step_pipeline
from wavesmith.tasks.detector.fitting import found_events, hear
from wavesmith.tasks.detector.model import annotated_corpus, framing_of, rules_of

_MOST_SECONDS = 1800


@contextmanager
def parity_check(saved: SavedModel, data: Path | None) -> Iterator[ParityCheck]:
    card = saved.card
    framing = framing_of(card)
    if data is None:

        def run_synthetic(runtime: Runtime) -> None:
            step_pipeline(runtime, framing, list).run(synthetic_clips()[-2:])

        yield ParityCheck("event F1", True, run_synthetic)
        return
    with annotated_corpus(card, data, options_for_export(card), None) as whole:
        part = whole.first_seconds(_MOST_SECONDS)

        def run(runtime: Runtime) -> Outcomes | None:
            found = found_events(part, hear(part, runtime, framing), rules_of(saved), framing.step_seconds)
            return _outcomes(part, found, Tolerance(**card.settings["scoring"]))

        yield ParityCheck("event F1", True, run, part.corpus)


def _outcomes(data: EventCorpus, found: Sequence[np.ndarray], tolerance: Tolerance) -> Outcomes | None:
    """A unit is a true event, with the false alarms before it. A recording's last unit has only those that follow."""
    hits: list[bool] = []
    alarms: list[int] = []
    for truth, own, regions in zip(data.events, found, data.regions, strict=True):
        own = within(own, regions)
        partners = match(truth, own, tolerance)
        places = np.searchsorted(truth["start"], np.delete(own, partners[partners >= 0])["start"])
        hits += [*(partners >= 0), False]
        alarms += list(np.bincount(places, minlength=len(truth) + 1))
    is_event = np.concatenate([np.arange(len(truth) + 1) < len(truth) for truth in data.events])
    is_hit = np.array(hits, int)
    events = is_event + is_hit + alarms
    if not is_event.any():
        return None
    return Outcomes(len(hits), lambda counts: float(2 * (counts @ is_hit) / max(counts @ events, 1)))
