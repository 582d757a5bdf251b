"""The demo's synthetic data."""

from pathlib import Path
from typing import Any

from wavesmith.audio.synthetic import write_voices

OWN_DATA = "SPEAKER/[SESSION/]clip folders"


def write(folder: Path) -> tuple[Path, Path, dict[str, Any]]:
    """Returns the training data, the test data, and the options with which to evaluate on it."""
    write_voices(training := folder / "synthetic-train", range(64))
    write_voices(test := folder / "synthetic-test", range(64, 80))
    return training, test, {}
