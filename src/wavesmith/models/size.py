"""The size of a model's folder."""

from pathlib import Path

from wavesmith.models.store import SavedModel

_FITTED_SHARE = 0.12
_FITTED_BYTES = (30_000, 1_000_000)
"""Room for what is fitted after the last step, such as a classifier's refusal, and for model.json."""
_BYTES_A_RECORDING = 40
"""For the digests and the group by which leaks are found."""


def with_extras(megabytes: float, recordings: int) -> float:
    """The size of a model's folder, from that of its network's weights."""
    least, most = _FITTED_BYTES
    return megabytes + (least + min(_FITTED_SHARE * 1e6 * megabytes, most) + _BYTES_A_RECORDING * recordings) / 1e6


def expected_megabytes(start: SavedModel) -> float:
    """Of a model that is built on this one."""
    return with_extras(sum(array.nbytes for array in start.weights.values()) / 1e6, 0)


def megabytes_in(folder: Path) -> float:
    return sum(file.stat().st_size for file in folder.iterdir() if file.is_file()) / 1e6
