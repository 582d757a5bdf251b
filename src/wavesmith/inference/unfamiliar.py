"""The warning that much of a folder is unlike a model's training audio."""

from collections import Counter
from collections.abc import Iterable

from wavesmith.notices import Notice

_MUCH = 0.25
_FEWEST_UNFAMILIAR = 3


def unfamiliar_notices(unfamiliar: Iterable[bool]) -> list[Notice]:
    """A warning, if many of these recordings are unlike the training audio."""
    counts = Counter(unfamiliar)
    if counts[True] < max(_FEWEST_UNFAMILIAR, _MUCH * counts.total()):
        return []
    text = (
        f"{counts[True]:,} of {counts.total():,} recordings are unlike the training audio. They may hold other sounds, "
        "or come from another microphone or place. If they are of the model's classes, train with some like them."
    )
    return [Notice("unfamiliar", text)]
