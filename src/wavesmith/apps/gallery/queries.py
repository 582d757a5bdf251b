"""From a recording to the vector that is enrolled or matched."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from wavesmith.audio.clips import Clip
from wavesmith.inference.pipeline import Outputs, Pipeline
from wavesmith.inference.vad import speech_segments
from wavesmith.windows import Window


class Query(NamedTuple):
    vector: np.ndarray
    has_speech: bool


def query_pipeline(embedding: Pipeline[np.ndarray]) -> Pipeline[Query]:
    """Noise has an embedding too, which may lie near anyone's."""

    def reduce(clip: Clip, outputs: Outputs) -> Query:
        has_speech = False

        def listened() -> Iterator[tuple[Window, np.ndarray]]:
            nonlocal has_speech
            for window, output in outputs:
                has_speech = has_speech or bool(speech_segments([window.samples]))
                yield window, output

        vector = embedding.reduce(clip, listened())
        return Query(vector, has_speech)

    return Pipeline(embedding.runtime, embedding.cut, reduce, embedding.rate)
