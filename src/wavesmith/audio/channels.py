"""The channels by which a model is tested. They share no code with augmentation, which would flatter it."""

import io
from functools import cache

import av
import numpy as np
from scipy import signal

from wavesmith.audio.decode import SAMPLE_RATE, AudioFile

TELEPHONE_HZ = (300, 3400)
OPUS_BITS_A_SECOND = 12_000
_STOP_BAND_DB = 60
_RIPPLE_DB = 0.5
_OPUS_PEAK = 0.5


def through_telephone_band(samples: np.ndarray) -> np.ndarray:
    return signal.sosfilt(_telephone_filter(), samples)


@cache
def _telephone_filter() -> np.ndarray:
    return signal.ellip(6, _RIPPLE_DB, _STOP_BAND_DB, TELEPHONE_HZ, "bandpass", fs=SAMPLE_RATE, output="sos")


def through_opus(samples: np.ndarray) -> np.ndarray:
    """Encoded at a usual level, as a caller's gain control would bring it to, and decoded again."""
    gain = _OPUS_PEAK / max(float(np.abs(samples).max()), 1e-9)
    frame = av.AudioFrame.from_ndarray((gain * samples).astype(np.float32)[None], "flt", "mono")
    frame.sample_rate = SAMPLE_RATE
    frame.pts = 0
    file = io.BytesIO()
    with av.open(file, "w", "ogg") as container:
        options = {"application": "voip", "compression_level": "2"}
        stream = container.add_stream("libopus", SAMPLE_RATE, options, layout="mono", format="flt")
        stream.codec_context.bit_rate = OPUS_BITS_A_SECOND
        container.mux([*stream.encode(frame), *stream.encode(None)])
    decoded = np.concatenate(list(AudioFile(file.getvalue())), dtype=np.float32)[: len(samples)]
    return np.pad(decoded, (0, len(samples) - len(decoded))) / gain


def with_noise(samples: np.ndarray, noise: np.ndarray, snr_db: float) -> np.ndarray:
    """`noise` is as long as the samples."""
    return samples + noise * (samples.std() / max(noise.std(), 1e-9) * 10 ** (-snr_db / 20))


def in_room(samples: np.ndarray, impulse: np.ndarray) -> np.ndarray:
    """At the level that it had."""
    echoing = signal.oaconvolve(samples, impulse)[: len(samples)]
    return echoing * (samples.std() / max(echoing.std(), 1e-9))
