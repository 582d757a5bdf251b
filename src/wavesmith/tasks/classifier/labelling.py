"""From a classifier's outputs to labels: one for a recording, or one for each window of it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import Any, NamedTuple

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
from wavesmith.inference.unfamiliar import unfamiliar_notices
from wavesmith.inference.windowed import Stretch, each_window
from wavesmith.inference.work import as_json
from wavesmith.models.card import Card
from wavesmith.notices import Notice
from wavesmith.options import check_options
from wavesmith.tasks.classifier.assessment import confidences
from wavesmith.timed import Annotation

UNSURE = "unsure"
REFUSAL = "refusal"
"""The key of a card's `calibration` that a model has if it refuses."""


@dataclass(frozen=True)
class Prediction:
    label: str
    """The likeliest class. It is empty for sound that is none of the classes."""
    confidence: float
    """The probability of the likeliest label, calibrated on validation data."""
    probabilities: dict[str, float]
    """That of each class."""
    labels: tuple[str, ...] = ()
    """Of a multi-label model, those that reach their thresholds. `label` joins them, and `confidence` is that of the
    least sure decision."""
    nearest: str = ""
    """The likeliest class, even where no label is given."""
    unfamiliar: bool = False
    """Whether the sound is none of the classes. It is refused, unless `always_label` is set."""


class Verdict(NamedTuple):
    probabilities: np.ndarray
    """For each of the card's labels, supposing that the sound is of the kind that the model knows."""
    is_unfamiliar: bool


@dataclass(frozen=True, slots=True)
class LabelledWindow(Annotation):
    prediction: Prediction | None = None
    """None where the window is silent, like its label and score."""


def probability_pipeline(card: Card, runtime: Runtime) -> Pipeline[np.ndarray]:
    """For each clip, a probability for each of the card's labels."""
    return verdict_pipeline(card, runtime).then(lambda _, verdict: verdict.probabilities)


def verdict_pipeline(card: Card, runtime: Runtime) -> Pipeline[Verdict]:
    cut = partial(sounding_windows, seconds=card.preprocessing["window_seconds"])
    return Pipeline(runtime, cut, partial(verdict_of, card), card.sample_rate)


def refusal_of(card: Card) -> dict[str, Any] | None:
    """What is known of how the model refuses, if it does."""
    return (card.calibration or {}).get(REFUSAL)


def split_output(card: Card, output: np.ndarray) -> tuple[np.ndarray, float]:
    """A window's logits and its strangeness, which is above 0 for sound that is none of the classes.

    A softmax ignores the mean of its logits, so that carries it. With several labels, it takes a last column.
    """
    if not refusal_of(card):
        return output, -1.0
    if has_several_labels(card):
        return output[:-1], float(output[-1])
    return output, -float(output.mean())


def least_strangeness(windows: Sequence[float] | np.ndarray) -> float:
    """A recording's, from its windows'. One familiar window is enough, but the more there are, the surer it must be."""
    return float(np.log(len(windows)) - np.logaddexp.reduce(np.negative(windows), dtype=float))


def thresholds_of(card: Card) -> np.ndarray | None:
    """None if a clip has one label."""
    return np.array([card.thresholds.get(label, 0.5) for label in card.labels]) if has_several_labels(card) else None


def has_several_labels(card: Card) -> bool:
    return bool(card.settings.get("output", {}).get("multi_label"))


def verdict_of(card: Card, clip: Clip, outputs: Outputs) -> Verdict:
    strangeness = []

    def logits() -> Outputs:
        for window, output in outputs:
            own, strange = split_output(card, output)
            strangeness.append(strange)
            yield window, own

    squash = scipy.special.expit if has_several_labels(card) else scipy.special.softmax
    return Verdict(squash(mean_output(clip, logits()).astype(np.float64)), least_strangeness(strangeness) > 0)


def _review(predictions: Iterable[Prediction]) -> list[Notice]:
    return unfamiliar_notices(prediction.unfamiliar for prediction in predictions)


def _review_windows(recordings: Iterable[list[LabelledWindow]]) -> list[Notice]:
    return unfamiliar_notices(all(w.prediction.unfamiliar for w in own if w.prediction) for own in recordings)


class Labeller:
    def __init__(self, card: Card, runtime: Runtime) -> None:
        self.card = card
        self.verdicts = verdict_pipeline(card, runtime)
        self.thresholds = thresholds_of(card)

    def recordings(self, options: ClassifyOptions) -> AudioWork[Prediction]:
        check_options(ClassifyOptions, options)
        self._check_unsure(options)
        pipeline = self.verdicts.then(lambda _, verdict: self._prediction(verdict, options))
        return AudioWork(self.card, pipeline, as_json(Prediction), options, review=_review)

    def windows(self, options: WindowOptions) -> AudioWork[list[LabelledWindow]]:
        pipeline = self.stream(options).then(_all_windows)
        return AudioWork(self.card, pipeline, as_json(list[LabelledWindow]), options, review=_review_windows)

    def stream(self, options: WindowOptions) -> Pipeline[Iterator[LabelledWindow]]:
        check_options(WindowOptions, options)
        self._check_unsure(options)
        return each_window(self.verdicts, options).then(partial(self._label_windows, options))

    def _check_unsure(self, options: ClassifyOptions) -> None:
        if options.get("unsure_below") and UNSURE in self.card.labels:
            raise WavesmithError(
                f'--unsure-below: "{UNSURE}" is one of this model\'s labels. Filter by confidence instead.'
            )

    def _prediction(self, verdict: Verdict, options: ClassifyOptions) -> Prediction:
        row = verdict.probabilities
        labels = self.card.labels
        probabilities = dict(zip(labels, row.tolist(), strict=True))
        if self.thresholds is None:
            best = Prediction(labels[row.argmax()], float(row.max()), probabilities, (labels[row.argmax()],))
        else:
            is_found = row >= self.thresholds
            found = tuple(compress(labels, is_found))
            best = Prediction(LABEL_SEPARATOR.join(found), float(confidences(row, is_found)), probabilities, found)
        best = replace(best, nearest=labels[row.argmax()], unfamiliar=verdict.is_unfamiliar)
        if best.unfamiliar and not options.get("always_label"):
            return replace(best, label="", labels=())
        return replace(best, label=UNSURE, labels=()) if best.confidence < (options.get("unsure_below") or 0) else best

    def _label_windows(
        self, options: ClassifyOptions, clip: Clip, stretches: Iterator[Stretch[Verdict]]
    ) -> Iterator[LabelledWindow]:
        for start, end, verdict in stretches:
            labelled = LabelledWindow(start, end, recording=clip.name, channel=clip.channel, origin="classify")
            if verdict:
                best = self._prediction(verdict, options)
                labelled = replace(labelled, label=best.label, score=best.confidence, prediction=best)
            yield labelled


def _all_windows(clip: Clip, stream: Iterator[LabelledWindow]) -> list[LabelledWindow]:
    windows = list(stream)
    if windows[-1].end - clip.start < MIN_SECONDS:
        raise AudioError(clip.name, "short", f"is shorter than {MIN_SECONDS} s")
    if not any(window.prediction for window in windows):
        raise AudioError(clip.name, "silent", "is silent")
    return windows
