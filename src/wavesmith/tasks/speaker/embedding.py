"""From a recording to its unit vector."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from wavesmith.audio.clips import Clip
from wavesmith.audio.decode import MIN_SECONDS, SAMPLE_RATE, SAMPLE_TYPE
from wavesmith.inference.pipeline import Pipeline, mean_output, sounding_windows
from wavesmith.inference.runtime import Runtime
from wavesmith.models.card import Card
from wavesmith.tasks.speaker.scoring import unit_length
from wavesmith.windows import Window

WINDOW_SECONDS = 30


def preprocessing(trim: bool, rate: int = SAMPLE_RATE) -> dict[str, Any]:
    return {"sample_rate": rate, "window_seconds": WINDOW_SECONDS, "trim_pauses": trim}


def embedding_pipeline(card: Card, runtime: Runtime) -> Pipeline[np.ndarray]:
    def cut(clip: Clip) -> Iterator[Window]:
        if card.preprocessing["trim_pauses"]:
            clip = Clip(clip.name, _speech_blocks(clip), is_accepted=True)
        return sounding_windows(clip, card.preprocessing["window_seconds"])

    return Pipeline(runtime, cut, lambda clip, outputs: unit_length(mean_output(clip, outputs)), card.sample_rate)


def speech_samples(samples: np.ndarray) -> np.ndarray:
    return np.concatenate(list(_speech_blocks(Clip("a recording", [samples], is_accepted=True))))


def _speech_blocks(clip: Clip) -> Iterator[np.ndarray]:
    """GE2E's preprocessing, a window at a time. A clip in which it finds no speech keeps its first window."""
    from wavesmith.audio.trimming import keep_speech, raise_level

    first = None
    has_speech = False
    for window in sounding_windows(clip, WINDOW_SECONDS):
        first = first or window
        speech = keep_speech(window.samples)
        if len(speech) >= MIN_SECONDS * SAMPLE_RATE:
            has_speech = True
            yield speech
    if not has_speech and first is not None:
        yield raise_level(first.samples).astype(SAMPLE_TYPE)
