"""Going on without a candidate that cannot be fetched, cannot hear the sounds, or does not fit in memory."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from wavesmith.apps.selection.clock import Clock
from wavesmith.console import warn
from wavesmith.data.corpus import Corpus
from wavesmith.errors import WavesmithError
from wavesmith.models.size import expected_megabytes
from wavesmith.models.store import SavedModel
from wavesmith.nn.devices import DeviceMemoryError, memory_explained
from wavesmith.notices import Notice
from wavesmith.released.catalogue import RELEASED
from wavesmith.tasks.common.built_in import is_spectrum

Fetch = Callable[[str], SavedModel]
"""Reads a MODEL, which may be a released one's name."""
TOO_SLOW = "too slow for the budget"


def gigaflops_of(name: str) -> float:
    """For a second of audio. 0 if it is not known."""
    known = RELEASED.get(name)
    return (known and known.gigaflops) or 0.0


def fetched(
    name: str, fetch: Fetch, corpus: Corpus, clock: Clock, not_tried: dict[str, str], most_megabytes: float
) -> SavedModel | None:
    """None if it cannot be used, and `not_tried` then says why."""
    too_large = f"larger than the {most_megabytes:.3g} MB that this run can use"
    if name in RELEASED and RELEASED[name].megabytes > most_megabytes:
        not_tried[name] = too_large
        return None
    try:
        with clock.stopped():
            model = fetch(name)
    except WavesmithError as error:
        warn(Notice("left_out", f"Going on without {name}, which could not be fetched or read. {error}"))
        not_tried[name] = "could not be fetched or read"
        return None
    if not is_spectrum(model.card) and model.card.sample_rate < (corpus.least_rate or 0):
        not_tried[name] = "its sample rate is too low for these sounds"
        return None
    if expected_megabytes(model) > most_megabytes:
        not_tried[name] = too_large
        return None
    return model


@contextmanager
def if_it_fits(name: str, not_tried: dict[str, str]) -> Iterator[None]:
    try:
        with memory_explained(""):
            yield
    except DeviceMemoryError:
        warn(Notice("left_out", f"{name} is left out, because the device has too little memory for it."))
        not_tried[name] = "too large for the device's memory"


def no_candidate(data: Path, not_tried: dict[str, str]) -> WavesmithError:
    reasons = "".join(f"\n  {name}: {reason}" for name, reason in not_tried.items())
    return WavesmithError(f"{data}: no candidate could be tried. Name one with --init.{reasons}")
