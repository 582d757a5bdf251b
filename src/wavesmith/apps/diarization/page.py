"""One page, with its sound inside it, on which the turns can be seen and heard."""

import base64
import io
from dataclasses import dataclass, field

import av
import numpy as np

from wavesmith.apps.diarization.channels import mixed, taped_channels
from wavesmith.apps.diarization.results import Diarization
from wavesmith.audio.clips import Clip
from wavesmith.audio.crosstalk import MOST_CHANNELS_EXAMINED
from wavesmith.audio.decode import SAMPLE_RATE
from wavesmith.audio.tape import Tape
from wavesmith.reports.rendering import render

MAX_SOUND_HOURS = 12
"""About 230 MB of page."""
_BITS_A_SECOND = 32_000
_TARGET_PEAK = 0.7
_MOST_GAIN = 100


@dataclass
class Page:
    results: dict[str, Diarization] = field(default_factory=dict)
    sounds: dict[str, str] = field(default_factory=dict)
    seconds: float = 0.0

    def add(self, name: str, found: Diarization, clip: Clip) -> None:
        self.results[name] = found
        if self.seconds + found.end - found.start <= MAX_SOUND_HOURS * 3600:
            self.seconds += found.end - found.start
            self.sounds[name] = base64.b64encode(_mp3(taped_channels(clip, MOST_CHANNELS_EXAMINED))).decode()

    def html(self, warnings: list[str]) -> str:
        return render(
            "page",
            "diarization.html",
            results=self.results,
            sounds=self.sounds,
            warnings=warnings,
            clock=clock,
            most_hours=MAX_SOUND_HOURS,
        )


def clock(seconds: float) -> str:
    minutes, tenths = divmod(round(seconds * 10), 600)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02d}:{tenths / 10:04.1f}" if hours else f"{minutes}:{tenths / 10:04.1f}"


def _mp3(tapes: list[Tape]) -> bytes:
    """Every browser plays MP3, and seeks exactly in it at a constant bit rate. Quiet sound is raised."""
    peaks = [np.abs(block).max() for block in mixed(tapes)]
    gain = np.float32(_TARGET_PEAK / max(float(np.percentile(peaks, 90)), _TARGET_PEAK / _MOST_GAIN))
    file = io.BytesIO()
    with av.open(file, "w", format="mp3") as container:
        stream = container.add_stream("libmp3lame", rate=SAMPLE_RATE, layout="mono")
        assert isinstance(stream, av.AudioStream)
        stream.codec_context.bit_rate = _BITS_A_SECOND
        for block in mixed(tapes):
            samples = (block.astype(np.float32) * gain).clip(-1, 1)
            frame = av.AudioFrame.from_ndarray(samples[None], format="fltp", layout="mono")
            frame.sample_rate = SAMPLE_RATE
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return file.getvalue()
