"""From a recording of one person to the vector that is verified, enrolled or identified."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from wavesmith.audio.arrays import at_16_khz
from wavesmith.audio.clips import Clip
from wavesmith.audio.decode import SAMPLE_TYPE
from wavesmith.digests import new_hasher
from wavesmith.errors import AudioError
from wavesmith.inference.pipeline import Outputs, Pipeline
from wavesmith.inference.vad import speech_segments
from wavesmith.tasks.speaker.several_voices import Pieces, has_several_voices, speaking_channels
from wavesmith.windows import Window

SEVERAL_VOICES = "several_voices"


class Heard(NamedTuple):
    vector: np.ndarray
    seconds: float
    """Of speech. Noise has a vector too, which may lie near anyone's."""
    digest: str
    """Of the samples."""
    samples: int


def hearing_pipeline(embedding: Pipeline[np.ndarray], one_voice: bool = False) -> Pipeline[Heard]:
    """It refuses a recording in which several people speak, unless the caller vouches for `one_voice`."""

    def cut(clip: Clip) -> Iterable[Window]:
        if not one_voice and len(channels := speaking_channels(clip)) > 1:
            cause = (
                f"has different voices on channels {' and '.join(map(str, channels))}. "
                "Choose one with --channel, or find who speaks when with `wavesmith diarize`"
            )
            raise AudioError(clip.name, SEVERAL_VOICES, cause)
        return embedding.cut(clip)

    def embed(pieces: Sequence[np.ndarray]) -> np.ndarray:
        clips = (
            Clip("a piece", [piece.astype(SAMPLE_TYPE)], is_accepted=True, rate=embedding.rate) for piece in pieces
        )
        return np.array(embedding.run(clips))

    def reduce(clip: Clip, outputs: Outputs) -> Heard:
        pieces = Pieces(clip.rate)
        hasher = new_hasher()
        seconds = 0.0
        samples = 0

        def listened() -> Iterator[tuple[Window, np.ndarray]]:
            nonlocal seconds, samples
            for window, output in outputs:
                speech = speech_segments([at_16_khz(window.samples, clip.rate)])
                pieces.add(window.samples, speech)
                hasher.update(window.samples.tobytes())
                seconds += sum(end - start for start, end in speech)
                samples += len(window.samples)
                yield window, output

        vector = embedding.reduce(clip, listened())
        if not one_voice and has_several_voices(pieces.kept, clip.rate, embed):
            cause = (
                "holds several voices. Find who speaks when with `wavesmith diarize`, or cut out one person's speech. "
                "If it is one person after all, give --one-voice"
            )
            raise AudioError(clip.name, SEVERAL_VOICES, cause)
        return Heard(vector, seconds, hasher.hexdigest(), samples)

    return Pipeline(embedding.runtime, cut, reduce, embedding.rate)
