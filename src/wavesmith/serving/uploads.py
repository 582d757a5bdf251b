"""An uploaded file as a clip."""

from dataclasses import replace

import numpy as np
from fastapi import UploadFile

from wavesmith.audio.clips import Clip, file_clip
from wavesmith.audio.decode import AudioFile
from wavesmith.errors import AudioError
from wavesmith.models.card import Card

_LONGEST_NAME = 200


def read_upload(file: UploadFile, card: Card, most_seconds: float, rate: float | None = None) -> Clip:
    """Its one block holds all its samples. Decoding stops at the limit, whatever the header says.

    `rate` is that of a sensor's file.
    """
    name = (file.filename or "file")[:_LONGEST_NAME].encode(errors="replace").decode()
    source = AudioFile(file.file.read(), None, card.sample_rate, card.least_rate, rate or 0.0, card.sensor_scale)
    clip = file_clip(name, source)
    blocks = []
    length = 0
    try:
        for block in clip.blocks:
            blocks.append(block)
            length += len(block)
            if length > most_seconds * clip.rate:
                raise AudioError(name, "limit", f"passes the limit of {most_seconds:g} s")
    except AudioError as error:
        raise AudioError(name, error.kind, error.cause) from None
    return replace(clip, blocks=[np.concatenate(blocks)])
