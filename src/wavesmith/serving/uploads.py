"""An uploaded file as samples."""

from typing import NamedTuple

import numpy as np
from fastapi import UploadFile

from wavesmith.audio.decode import AudioFile
from wavesmith.errors import AudioError

_LONGEST_NAME = 200


class Upload(NamedTuple):
    name: str
    """Only ever shown."""
    content: bytes
    samples: np.ndarray
    warnings: list[str]


def read_upload(file: UploadFile, rate: int, most_seconds: float) -> Upload:
    """Decoding stops at the limit, whatever the header says."""
    name = (file.filename or "file")[:_LONGEST_NAME].encode(errors="replace").decode()
    content = file.file.read()
    audio = AudioFile(content, rate=rate)
    blocks = []
    length = 0
    try:
        for block in audio:
            blocks.append(block)
            length += len(block)
            if length > most_seconds * rate:
                raise AudioError(name, "limit", f"passes the limit of {most_seconds:g} s")
    except AudioError as error:
        raise AudioError(name, error.kind, error.cause) from None
    return Upload(name, content, np.concatenate(blocks), [f"{name}: {audio.warning}."] if audio.warning else [])
