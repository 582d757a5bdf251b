"""An accented letter can be one character or two. The two spellings look the same, and mean the same here."""

import os
import unicodedata
from functools import lru_cache
from pathlib import Path

_NARROW = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}


def narrow(text: str) -> str:
    """East Asian keyboards type Latin letters and digits at full width. NFKC would also turn tʰ into th."""
    return text if text.isascii() else text.translate(_NARROW)


def composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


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
