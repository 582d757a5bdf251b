"""Bytes that may be too many for memory."""

import tempfile
import weakref
from collections.abc import Iterable, Iterator

from wavesmith.errors import WavesmithError

_MOST_BYTES_IN_MEMORY = 4 << 20
_PART_BYTES = 4 << 20


class Spool:
    """Past a size, they go into a file that has no name, and so vanishes however the process ends."""

    def __init__(self, parts: Iterable[bytes]) -> None:
        self._file = tempfile.SpooledTemporaryFile(_MOST_BYTES_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self.size = 0
        for part in parts:
            try:
                self.size += self._file.write(part)
            except OSError as error:
                raise WavesmithError(f"{tempfile.gettempdir()}: cannot be written: {error.strerror}.") from error

    def __reduce__(self) -> tuple[type, tuple[list[bytes]]]:
        return Spool, (list(self),)

    def __iter__(self) -> Iterator[bytes]:
        return (self.read(first, _PART_BYTES) for first in range(0, self.size, _PART_BYTES))

    def read(self, first: int, count: int) -> bytes:
        self._file.seek(first)
        return self._file.read(count)
