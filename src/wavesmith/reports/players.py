"""A stretch of a recording that plays in the page."""

import base64

import numpy as np
from markupsafe import Markup

from wavesmith.audio.synthetic import wav_bytes
from wavesmith.reports.rendering import render

_HIGHEST_PLAYED_RATE = 48_000
_SLOWING = 10
_MOST_SAMPLES = 240_000


def player(samples: np.ndarray, rate: int) -> Markup:
    """Ultrasound is played ten times slower, as a bat detector would."""
    loud = samples[:_MOST_SAMPLES].astype(np.float32)
    is_slowed = rate > _HIGHEST_PLAYED_RATE
    content = wav_bytes(0.9 * loud / (np.abs(loud).max(initial=0) + 1e-9), rate // _SLOWING if is_slowed else rate)
    return render("player", content=base64.b64encode(content).decode(), note="ten times slower" if is_slowed else "")
