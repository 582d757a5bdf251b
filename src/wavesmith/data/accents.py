"""An accented letter can be one character or two. The two spellings look the same, and mean the same here."""

import os
import unicodedata
from collections import Counter
from functools import lru_cache
from pathlib import Path

from wavesmith.data.recording import Recording


def composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def with_one_spelling(recordings: list[Recording]) -> list[Recording]:
    """A name that has only one spelling in the data keeps it, as stored models and runs have it."""
    names = {name for recording in recordings for name in (recording.label, recording.speaker, recording.session)}
    accented = [name for name in names if not name.isascii()]
    spellings = Counter(map(composed, accented))
    merged = {name: composed(name) for name in accented if spellings[composed(name)] > 1}
    if not merged:
        return recordings
    return [
        recording._replace(
            label=merged.get(recording.label, recording.label),
            speaker=merged.get(recording.speaker, recording.speaker),
            session=merged.get(recording.session, recording.session),
        )
        for recording in recordings
    ]


def as_spelled_on_disk(path: str) -> str:
    if path.isascii() or os.path.exists(path):  # noqa: PTH110 (takes any text, and is faster)
        return path
    wanted = Path(path)
    folder = Path(as_spelled_on_disk(str(wanted.parent)))
    try:
        return str(folder / _names_in(folder, folder.stat().st_mtime_ns).get(composed(wanted.name), wanted.name))
    except (OSError, ValueError):
        return path


@lru_cache(16)
def _names_in(folder: Path, changed_at: int) -> dict[str, str]:
    return {composed(entry.name): entry.name for entry in folder.iterdir()}
