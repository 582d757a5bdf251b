"""The demo's synthetic data."""

from pathlib import Path
from typing import Any

from wavesmith.audio.synthetic import write_words

OWN_DATA = "folder of recordings"


def write(folder: Path) -> tuple[Path, Path, dict[str, Any]]:
    write_words(training := folder / "synthetic-words-train", range(60))
    write_words(test := folder / "synthetic-words-test", range(60, 80))
    return training, test, {"train": training}
