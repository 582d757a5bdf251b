"""The built-in encoder `spectrum` as a model, at any sample rate."""

import math
from pathlib import Path

from wavesmith.audio.decode import LOWEST_SOUND_RATE
from wavesmith.models.card import Card
from wavesmith.models.store import SavedModel
from wavesmith.nn.encoders.spectrum import BANDS
from wavesmith.nn.networks import FrameNetworkSettings
from wavesmith.released.catalogue import SPECTRUM
from wavesmith.settings import Table, as_table, check

DESIGN_RATE = 32_000
"""The rate of `spectrum` where no training data chooses one."""
_WINDOW_SAMPLES = 512
_HOP_SAMPLES = 160
_VIBRATION = {"window": 128, "hop": 32, "low_hz": 0.0, "scale": "linear", "edges": "zeros"}
"""A sensor's bands are evenly spaced, and its clips may be too short to reflect."""


def spectrum_features(rate: int) -> Table:
    """High sounds change faster, so frames get shorter as the rate rises: 16 ms at 32 kHz, and 5 ms for a bat."""
    if rate < LOWEST_SOUND_RATE:
        return spectrum_features(DESIGN_RATE) | _VIBRATION | {"sample_rate": rate, "high_hz": rate / 2}
    growth = math.sqrt(rate / DESIGN_RATE)
    return {
        "kind": "mel",
        "sample_rate": rate,
        "bands": BANDS,
        "window": 2 ** math.ceil(math.log2(_WINDOW_SAMPLES * growth)),
        "hop": round(_HOP_SAMPLES * growth),
        "low_hz": rate / 800,
        "high_hz": 0.47 * rate,
        "scale": "htk",
        "floor": 1e-4,
        "unit_level": True,
        "subtract_mean": 0.0,
    }


def spectrum_model(rate: int = DESIGN_RATE) -> SavedModel:
    table = {"features": spectrum_features(rate), "encoder": {"kind": SPECTRUM}}
    settings = check(FrameNetworkSettings, table, SPECTRUM)
    preprocessing = {"sample_rate": rate, "samples_a_frame": settings.samples_a_frame, "least_rate": 0}
    card = Card(task="pretrain", settings=as_table(settings), preprocessing=preprocessing)
    return SavedModel(Path(SPECTRUM), card, {}, {})


def is_spectrum(card: Card) -> bool:
    """Whether it is the encoder alone, which nothing ties to one rate."""
    return card.task == "pretrain" and card.settings.get("encoder", {}).get("kind") == SPECTRUM
