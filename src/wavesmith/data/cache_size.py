"""How much disk decoded audio will take, before any is written."""

import shutil
from pathlib import Path

import numpy as np

from wavesmith.audio.decode import SAMPLE_RATE, SAMPLE_TYPE, AudioFile
from wavesmith.errors import WavesmithError

_SAMPLED_FILES = 50


def bytes_needed(sizes: dict[str, int]) -> float:
    """From the headers of a few of the files, and the sizes of all."""
    paths = list(sizes)
    lengths = {path: AudioFile(Path(path)).stated_seconds() for path in paths[:: -(-len(paths) // _SAMPLED_FILES)]}
    known_bytes = sum(sizes[path] for path, seconds in lengths.items() if seconds)
    seconds_a_byte = sum(lengths.values()) / known_bytes if known_bytes else 0.0
    return seconds_a_byte * sum(sizes.values()) * SAMPLE_RATE * np.dtype(SAMPLE_TYPE).itemsize


def check_room(folder: Path, sizes: dict[str, int]) -> str:
    """The need and the free space in words, if the one fits into the other."""
    needed, free = bytes_needed(sizes), shutil.disk_usage(folder).free
    words = f"about {_amount(needed)} of the {_amount(free)} free"
    if needed > free:
        raise WavesmithError(
            f"{folder}: the decoded audio would need {words}. Put WAVESMITH_CACHE or --out on a larger disk, "
            "or train with --stream."
        )
    return words


def _amount(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:,.0f} MB"
