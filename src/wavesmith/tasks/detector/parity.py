"""The work on which an exported detector is compared with its source."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from wavesmith.inference.inputs import synthetic_clips
from wavesmith.inference.loaded_model import options_for_test
from wavesmith.inference.runtime import ParityCheck, Runtime
from wavesmith.metrics.events import Tolerance
from wavesmith.models.store import SavedModel
from wavesmith.tasks.detector.decoding import step_pipeline
from wavesmith.tasks.detector.fitting import found_events, hear
from wavesmith.tasks.detector.model import annotated_corpus, framing_of, rules_of
from wavesmith.tasks.detector.scoring import score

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
    with annotated_corpus(card, data, replace(options_for_test(card), part=None), None) as whole:
        part = whole.first_seconds(_MOST_SECONDS)

        def run(runtime: Runtime) -> float:
            found = found_events(part, hear(part, runtime, framing), rules_of(saved), framing.step_seconds)
            return float(score(part, found, Tolerance(**card.settings["scoring"]))[0]["event_f1"])

        yield ParityCheck("event F1", True, run)
