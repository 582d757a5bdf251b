"""The size of a model's folder."""

from pathlib import Path

_FITTED_SHARE = 0.12
_FITTED_BYTES = (30_000, 1_000_000)
"""Room for what is fitted after the last step, such as a classifier's refusal, and for model.json."""
_BYTES_A_RECORDING = 40
"""For the digests and the group by which leaks are found."""


def with_extras(megabytes: float, recordings: int) -> float:
    """The size of a model's folder, from that of its network's weights."""
    least, most = _FITTED_BYTES
    return megabytes + (least + min(_FITTED_SHARE * 1e6 * megabytes, most) + _BYTES_A_RECORDING * recordings) / 1e6


def megabytes_in(folder: Path) -> float:
    return sum(file.stat().st_size for file in folder.iterdir() if file.is_file()) / 1e6
