"""Whether one person speaks in two recordings, and how sure that is."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import islice
from typing import Any

import numpy as np

from wavesmith.audio.arrays import at_16_khz
from wavesmith.audio.clips import Clip, one_channel
from wavesmith.audio.decode import MIN_SECONDS
from wavesmith.console import warn
from wavesmith.errors import AudioError, WavesmithError
from wavesmith.inference.options import VerifyOptions
from wavesmith.inference.pipeline import Pipeline
from wavesmith.inference.vad import speech_segments
from wavesmith.models.card import Card
from wavesmith.notices import Notice
from wavesmith.tasks.speaker.calibration.acoustics import measure
from wavesmith.tasks.speaker.calibration.calibrated import Calibration
from wavesmith.tasks.speaker.calibration.conditions import unlike
from wavesmith.tasks.speaker.hearing import hearing_pipeline
from wavesmith.tasks.speaker.scoring import check_operating_point
from wavesmith.timed import Annotation

_REMEDY = "wavesmith calibrate MODEL YOUR_VOICES --out NEW"
_MOST_WINDOWS_HEARD = 4


@dataclass(frozen=True)
class Verdict:
    score: float
    """The cosine of the two embeddings."""
    probability: float | None
    """That one person speaks in both, if that was as likely as not beforehand. None if the model is not calibrated,
    or was calibrated on audio unlike this."""
    same: bool | None
    """Whether the score reaches `threshold` or, without one, the probability is over a half. None if neither holds."""
    speech: tuple[tuple[Annotation, ...], ...] = ()
    """Where the voice detector found speech in each recording, in seconds."""
    warnings: tuple[Notice, ...] = ()
    threshold: float | None = None
    """The one that was given, or that holds the false-accept rate."""

    def as_json(self) -> dict[str, Any]:
        """In plain types. Each span of speech is its start and its end."""
        return asdict(self) | {"speech": [list(map(list, spans)) for spans in self.speech]}


def verify(
    clips: Sequence[Clip],
    pipeline: Pipeline[np.ndarray],
    card: Card,
    calibration: Calibration | None,
    options: VerifyOptions,
) -> Verdict:
    false_accept = options.get("false_accept")
    threshold = options.get("threshold")
    check_operating_point(false_accept, threshold)
    if false_accept is not None:
        if calibration is None:
            raise WavesmithError(f"--false-accept needs a calibration that this model lacks. Run: {_REMEDY}")
        calibration.check_rate(false_accept)
    clips = _on_channel(clips, options.get("channel"))
    speech = tuple(map(require_speech, clips))
    first, second = hearing_pipeline(pipeline, bool(options.get("one_voice"))).run(clips)
    score = float(np.dot(first.vector, second.vector).clip(-1, 1))
    if calibration is None:
        probability = _plain_probability(card, score)
        warnings = [Notice("calibration", _lack_of_calibration(card))]
    else:
        seconds = [sum(end - start for start, end in spans) for spans in speech]
        warnings = _departures(clips, seconds, pipeline, calibration)
        probability = (
            None if warnings else calibration.odds.probabilities(np.array([score]), np.array([seconds])).item()
        )
        if false_accept is not None and not warnings:
            threshold = calibration.threshold(false_accept, seconds)
    warn(*warnings)
    warnings += [warning for clip in clips for warning in clip.warnings]
    is_likely = None if probability is None else probability > 0.5
    same = is_likely if threshold is None else score >= threshold
    return Verdict(score, probability, same, speech, tuple(warnings), threshold)


def require_speech(clip: Clip) -> tuple[Annotation, ...]:
    segments = speech_segments(at_16_khz(block, clip.rate) for block in clip.blocks)
    if segments:
        return tuple(segments)
    if sum(map(len, clip.blocks)) < MIN_SECONDS * clip.rate:
        raise AudioError(clip.name, "short", f"is shorter than {MIN_SECONDS} s")
    raise AudioError(clip.name, "silent", "holds no speech, only silence or other sound. Record it again.")


def _on_channel(clips: Sequence[Clip], channel: int | None) -> list[Clip]:
    """A mono recording may be compared with one channel of a call."""
    if channel is None:
        return list(clips)
    mixes = [clip for clip in clips if len(clip.split()) > 1] or clips
    return [one_channel(clip, channel) if clip in mixes else clip for clip in clips]


def _departures(
    clips: Sequence[Clip], seconds: Sequence[float], pipeline: Pipeline[np.ndarray], calibration: Calibration
) -> list[Notice]:
    acoustics = [_acoustics(clip, pipeline) for clip in clips]
    departures = list(map(calibration.departure, acoustics, seconds))
    sides = zip(clips, departures, unlike(*departures), strict=True)
    named = [f"{clip.name} (most in {departure.aspect})" for clip, departure, is_unlike in sides if is_unlike]
    if not named:
        return []
    warning = (
        f"Unlike the audio that this model was calibrated on: {' and '.join(named)}. There, strangers can score as "
        f"high as one person, so no probability is given. Calibrate it on such recordings: {_REMEDY}"
    )
    return [Notice("conditions", warning)]


def _acoustics(clip: Clip, pipeline: Pipeline[np.ndarray]) -> np.ndarray:
    """Of the first windows with speech, as the model hears them."""
    windows = (at_16_khz(window.samples, clip.rate) for window in pipeline.cut(clip))
    heard = ((samples, speech_segments([samples])) for samples in windows)
    found = list(islice((window for window in heard if window[1]), _MOST_WINDOWS_HEARD))
    if not found:
        return measure(at_16_khz(next(iter(pipeline.cut(clip))).samples, clip.rate), [])
    weights = [sum(end - start for start, end in speech) for _, speech in found]
    return np.average([measure(samples, speech) for samples, speech in found], axis=0, weights=weights)


def _plain_probability(card: Card, score: float) -> float | None:
    if not card.thresholds:
        return None
    return (1 + math.tanh((card.thresholds["slope"] * score + card.thresholds["offset"]) / 2)) / 2


def _lack_of_calibration(card: Card) -> str:
    if not card.thresholds:
        state = "is not calibrated"
    elif card.imported and not card.figures:
        state = "was calibrated on English audiobooks only"
    else:
        state = "cannot tell audio unlike its calibration's, nor allow for short speech, so it may be far too sure"
    return f"This model {state}. To calibrate it on your recordings: {_REMEDY}"
