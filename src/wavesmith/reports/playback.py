"""Sound that a person can hear, in the two forms that every browser plays: 16-bit WAV and MP3."""

import io
from collections.abc import Callable, Iterable

import av
import numpy as np

from wavesmith.audio.resampling import resampled
from wavesmith.audio.synthetic import wav_bytes

_SLOWING = 10
"""As a time-expansion bat detector does."""
_ULTRASONIC_RATE = 96_000
"""Above this, recorders are set to hear ultrasound."""
_INFRASONIC_RATE = 1_000
"""Below this, a sensor's signal is too low for loudspeakers."""
_HURRIED_RATE = 4_000
_HIGHEST_HEARD_HZ = 18_000
_PLAYED_RATES = (16_000, 48_000)
_TARGET_PEAK = 0.7
_MOST_GAIN = 10_000
_MP3_BITS_A_SAMPLE = 2
_BLOCK_SAMPLES = 1 << 17
_FRAME = 1024


def slowing_at(rate: int) -> float:
    """How many times as long the sound takes to play, where its sample rate alone says so."""
    if rate < _INFRASONIC_RATE:
        return 1 / round(_HURRIED_RATE / rate)
    return _SLOWING if rate > _ULTRASONIC_RATE else 1


def slowing_of(samples: np.ndarray, rate: int) -> float:
    """Birds and bats are both recorded at 96 kHz, so there it goes by where the sound that stands out lies."""
    if not max(_PLAYED_RATES) < rate <= _ULTRASONIC_RATE or len(samples) < _FRAME:
        return slowing_at(rate)
    frames = samples[: len(samples) // _FRAME * _FRAME].astype(np.float32).reshape(-1, _FRAME)
    power = np.abs(np.fft.rfft(frames * np.hanning(_FRAME).astype(np.float32))) ** 2
    rise = power.max(0) / (np.median(power, 0) + 1e-6 * power.max() + 1e-20)
    return _SLOWING if rise.argmax() * rate / _FRAME > _HIGHEST_HEARD_HZ else 1


def as_wav(samples: np.ndarray, rate: int, focus: slice = slice(None)) -> bytes:
    """The focus is brought to one level, and whatever is louder around it is limited."""
    centred = samples.astype(np.float32) - samples.mean(dtype=np.float32)
    heard = centred[focus] if len(centred[focus]) else centred
    limited = np.tanh(centred * _gain(float(np.percentile(np.abs(heard), 99.9))))
    played_rate = int(np.clip(rate, *_PLAYED_RATES))
    blocks = resampled([_frame(limited, rate)], played_rate, _BLOCK_SAMPLES)
    return wav_bytes(np.concatenate([np.zeros((0, 1)), *blocks])[:, 0], played_rate)


def as_mp3(blocks: Callable[[], Iterable[np.ndarray]], rate: int) -> bytes:
    """For long recordings, which it reads twice. Browsers seek exactly at a constant bit rate."""
    gain = _gain(float(np.percentile([np.abs(block).max() for block in blocks()], 90)))
    played_rate = next((own for own in (16_000, 32_000) if rate <= own), 48_000)
    file = io.BytesIO()
    with av.open(file, "w", format="mp3") as container:
        stream = container.add_stream("libmp3lame", rate=played_rate, layout="mono")
        assert isinstance(stream, av.AudioStream)
        stream.codec_context.bit_rate = _MP3_BITS_A_SAMPLE * played_rate
        for block in blocks():
            container.mux(stream.encode(_frame(np.tanh(block.astype(np.float32) * gain), rate)))
        container.mux(stream.encode(None))
    return file.getvalue()


def _gain(peak: float) -> np.float32:
    return np.float32(_TARGET_PEAK / max(peak, _TARGET_PEAK / _MOST_GAIN))


def _frame(samples: np.ndarray, rate: int) -> av.AudioFrame:
    frame = av.AudioFrame.from_ndarray(samples[None], format="fltp", layout="mono")
    frame.sample_rate = rate
    return frame
