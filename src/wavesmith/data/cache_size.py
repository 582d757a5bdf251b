"""How much disk decoded audio will take, before any is written."""

import math
import shutil
from pathlib import Path

import numpy as np

from wavesmith.audio.decode import MAX_HOURS, SAMPLE_RATE, SAMPLE_TYPE
from wavesmith.data.recording import open_track
from wavesmith.errors import WavesmithError
from wavesmith.text import amount_of_bytes

_SAMPLED_FILES = 50


def bytes_needed(sizes: dict[str, int], rate: int = SAMPLE_RATE) -> float:
    """From the headers of a few of the files, and the sizes of all."""
    paths = list(sizes)
    sampled = paths[:: math.ceil(len(paths) / _SAMPLED_FILES)]
    lengths = {path: min(open_track(path).header().seconds, MAX_HOURS * 3600) for path in sampled}
    known_bytes = sum(sizes[path] for path, seconds in lengths.items() if seconds)
    seconds_a_byte = sum(lengths.values()) / known_bytes if known_bytes else 0.0
    return seconds_a_byte * sum(sizes.values()) * rate * np.dtype(SAMPLE_TYPE).itemsize


def check_room(folder: Path, sizes: dict[str, int], rate: int) -> str:
    """The need and the free space in words, if the one fits into the other."""
    needed = bytes_needed(sizes, rate)
    free = shutil.disk_usage(folder).free
    words = f"about {amount_of_bytes(needed)} of the {amount_of_bytes(free)} free"
    if needed > free:
        raise WavesmithError(
            f"{folder}: the decoded audio would need {words}. Put WAVESMITH_CACHE or --out on a larger disk, "
            "make room with `wavesmith cache --prune`, or train with --stream."
        )
    return words
