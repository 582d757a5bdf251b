"""From a classifier's outputs to labels: one for a recording, or one for each window of it."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress

import numpy as np
import scipy  # Its submodules load when they are first used, which a command with nothing to do never does.

from wavesmith.audio.clips import Clip
from wavesmith.audio.decode import MIN_SECONDS
from wavesmith.data.recording import LABEL_SEPARATOR
from wavesmith.errors import AudioError, WavesmithError
from wavesmith.inference.audio_work import AudioWork
from wavesmith.inference.options import ClassifyOptions, WindowOptions
from wavesmith.inference.pipeline import Outputs, Pipeline, mean_output, sounding_windows
from wavesmith.inference.runtime import Runtime
from wavesmith.inference.work import as_json
from wavesmith.models.card import Card
from wavesmith.options import check_options
from wavesmith.tasks.classifier.assessment import confidences
from wavesmith.timed import Annotation
from wavesmith.windows import Window, sliding_windows

UNSURE = "unsure"


@dataclass(frozen=True)
class Prediction:
    label: str
    """The likeliest class."""
    confidence: float
    """The probability of the likeliest label, calibrated on validation data."""
    probabilities: dict[str, float]
    """That of each class."""
    labels: tuple[str, ...] = ()
    """Of a multi-label model, those that reach their thresholds. `label` joins them, and `confidence` is that of the
    least sure decision."""


@dataclass(frozen=True, slots=True)
class LabelledWindow(Annotation):
    prediction: Prediction | None = None
    """None where the window is silent, like its label and score."""


def probability_pipeline(card: Card, runtime: Runtime) -> Pipeline[np.ndarray]:
    """For each clip, a probability for each of the card's labels."""
    cut = partial(sounding_windows, seconds=card.preprocessing["window_seconds"])
    return Pipeline(runtime, cut, partial(_probabilities, has_several_labels(card)), card.sample_rate)


def thresholds_of(card: Card) -> np.ndarray | None:
    """None if a clip has one label."""
    return np.array([card.thresholds.get(label, 0.5) for label in card.labels]) if has_several_labels(card) else None


def has_several_labels(card: Card) -> bool:
    return bool(card.settings.get("output", {}).get("multi_label"))


def _probabilities(is_multi_label: bool, clip: Clip, outputs: Outputs) -> np.ndarray:
    squash = scipy.special.expit if is_multi_label else scipy.special.softmax
    return squash(mean_output(clip, outputs).astype(np.float64))


class Labeller:
    def __init__(self, card: Card, runtime: Runtime) -> None:
        self.card = card
        self.probabilities = probability_pipeline(card, runtime)
        self.thresholds = thresholds_of(card)

    def recordings(self, options: ClassifyOptions) -> AudioWork[Prediction]:
        check_options(ClassifyOptions, options)
        least = self._least_confidence(options)
        pipeline = self.probabilities.then(lambda _, row: self._prediction(row, least))
        return AudioWork(self.card, pipeline, as_json(Prediction), options)

    def windows(self, options: WindowOptions) -> AudioWork[list[LabelledWindow]]:
        return AudioWork(self.card, self.stream(options).then(_all_windows), as_json(list[LabelledWindow]), options)

    def stream(self, options: WindowOptions) -> Pipeline[Iterator[LabelledWindow]]:
        check_options(WindowOptions, options)
        seconds = options.get("window")
        if seconds is None:
            raise WavesmithError("A stream has no end to wait for. Give --window, in seconds.")
        hop = options.get("hop") or seconds
        if hop > seconds:
            raise WavesmithError(f"--hop {hop:g}: expected no more than the window, {seconds:g} s.")
        rate = self.card.sample_rate
        cut = partial(self._cut_windows, size=round(seconds * rate), hop=round(hop * rate))
        label = partial(self._label_windows, self._least_confidence(options))
        return Pipeline(self.probabilities.runtime, cut, label, rate)

    def _least_confidence(self, options: ClassifyOptions) -> float:
        least = options.get("unsure_below") or 0.0
        if least and UNSURE in self.card.labels:
            raise WavesmithError(
                f'--unsure-below: "{UNSURE}" is one of this model\'s labels. Filter by confidence instead.'
            )
        return least

    def _prediction(self, row: np.ndarray, least_confidence: float) -> Prediction:
        labels = self.card.labels
        probabilities = dict(zip(labels, row.tolist(), strict=True))
        if self.thresholds is None:
            best = Prediction(labels[row.argmax()], float(row.max()), probabilities, (labels[row.argmax()],))
        else:
            is_found = row >= self.thresholds
            found = tuple(compress(labels, is_found))
            best = Prediction(LABEL_SEPARATOR.join(found), float(confidences(row, is_found)), probabilities, found)
        return replace(best, label=UNSURE, labels=()) if best.confidence < least_confidence else best

    def _cut_windows(self, clip: Clip, size: int, hop: int) -> Iterator[Window]:
        """For each window, the pieces of it that the network is to see, and then the window itself, as skipped."""
        is_empty = True
        for window in sliding_windows(clip.blocks, size, hop, align_end=True):
            is_empty = False
            with suppress(AudioError):
                yield from self.probabilities.cut(Clip(clip.name, [window.samples], rate=clip.rate))
            yield window._replace(is_skipped=True)
        if is_empty:
            raise AudioError(clip.name, "empty", "holds no samples")

    def _label_windows(self, least_confidence: float, clip: Clip, outputs: Outputs) -> Iterator[LabelledWindow]:
        pieces = []
        for window, output in outputs:
            if not window.is_skipped:
                pieces.append((window, output))
                continue
            start = clip.start + window.start / clip.rate
            end = clip.start + (window.start + len(window.samples)) / clip.rate
            labelled = LabelledWindow(start, end, recording=clip.name, channel=clip.channel, origin="classify")
            if pieces:
                best = self._prediction(self.probabilities.reduce(clip, iter(pieces)), least_confidence)
                labelled = replace(labelled, label=best.label, score=best.confidence, prediction=best)
            pieces = []
            yield labelled


def _all_windows(clip: Clip, stream: Iterator[LabelledWindow]) -> list[LabelledWindow]:
    windows = list(stream)
    if windows[-1].end - clip.start < MIN_SECONDS:
        raise AudioError(clip.name, "short", f"is shorter than {MIN_SECONDS} s")
    if not any(window.prediction for window in windows):
        raise AudioError(clip.name, "silent", "is silent")
    return windows
