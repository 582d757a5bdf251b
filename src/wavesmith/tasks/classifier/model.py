"""A trained classifier: classifying and evaluating."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, cast

import numpy as np
from scipy.special import softmax

from wavesmith.audio.clips import Audio, Clip
from wavesmith.audio.decode import MIN_SECONDS, SAMPLE_RATE
from wavesmith.console import warn
from wavesmith.data.labels import group_warnings, number_labels, with_groups
from wavesmith.data.scratch import scratch_corpus
from wavesmith.data.splits import group_ids
from wavesmith.errors import AudioError, WavesmithError
from wavesmith.inference.inputs import Results, clips_of, run_inputs
from wavesmith.inference.loaded_model import LoadedModel, ProblemEntry, options_for_test, problem_entries
from wavesmith.inference.pipeline import Outputs, Pipeline, mean_output, sounding_windows
from wavesmith.inference.robustness import Robustness, WithRobustness
from wavesmith.inference.runtime import Runtime
from wavesmith.metrics.classification import ClassificationMetrics, classification_metrics
from wavesmith.models.card import Card
from wavesmith.models.provenance import Provenance
from wavesmith.models.store import SavedModel
from wavesmith.windows import Window, sliding_windows

_LONGEST_WINDOW_SECONDS = 600


@dataclass(frozen=True)
class Prediction:
    label: str
    confidence: float
    """The probability of `label`, calibrated on validation data."""
    probabilities: dict[str, float]


@dataclass(frozen=True)
class LabelledWindow:
    start: float
    """Seconds from the start of the recording."""
    end: float
    prediction: Prediction | None
    """None where the window is silent."""


class ClassifierEvaluation(ClassificationMetrics, WithRobustness):
    task: str
    warnings: list[str]
    problems: list[ProblemEntry]


def probability_pipeline(card: Card, runtime: Runtime) -> Pipeline[np.ndarray]:
    """For each clip, a probability for each of the card's labels."""
    cut = partial(sounding_windows, seconds=card.preprocessing["window_seconds"])
    return Pipeline(runtime, cut, _probabilities, card.sample_rate)


def _probabilities(clip: Clip, outputs: Outputs) -> np.ndarray:
    return softmax(mean_output(clip, outputs).astype(np.float64))


class ClassifierModel(LoadedModel):
    _required_numbers = ("window_seconds",)

    def __init__(self, saved: SavedModel, runtime: Runtime) -> None:
        super().__init__(saved, runtime)
        self._probabilities = probability_pipeline(saved.card, runtime)
        self._predictions = Pipeline(runtime, self._probabilities.cut, self._prediction, self._rate)

    @property
    def labels(self) -> list[str]:
        return list(self._saved.card.labels)

    def classify(self, audio: Audio, *, sample_rate: int = SAMPLE_RATE) -> Prediction:
        return self._predictions.run_one(audio, sample_rate)

    def classify_all(self, *inputs: str | Path) -> Results[Prediction]:
        """Predictions by id, for files, folders and manifests. Unusable recordings are reported and left out."""
        return run_inputs(inputs, self._predictions)

    def classify_windows(
        self, *inputs: str | Path, seconds: float, hop: float | None = None
    ) -> Results[list[LabelledWindow]]:
        """Like `classify_all`, with a prediction for each window. Windows start `hop` apart, or end to end."""
        hop = seconds if hop is None else hop
        if not (MIN_SECONDS <= seconds <= _LONGEST_WINDOW_SECONDS and 0.01 <= hop <= seconds):
            raise WavesmithError(
                f"The window must be {MIN_SECONDS} to {_LONGEST_WINDOW_SECONDS} s, and the hop 0.01 s to the window."
            )
        cut = partial(self._cut_windows, size=round(seconds * self._rate), hop=round(hop * self._rate))
        return run_inputs(inputs, Pipeline(self._runtime, cut, self._label_windows, self._rate))

    def evaluate(
        self,
        data: str | Path,
        *,
        label_column: str | None = None,
        group_column: str | None = None,
        robustness: bool = False,
        noise: str | Path | None = None,
        rooms: str | Path | None = None,
    ) -> ClassifierEvaluation:
        """Accuracy with a 95% interval, macro F1, metrics for each class, and the confusion matrix.

        `robustness` adds the first two by channel; `noise` and `rooms` are folders of your own sounds for it.
        """
        channels = Robustness.if_asked(robustness, noise, rooms, self._rate)
        card = self._saved.card
        pattern = None if group_column else card.settings.get("data", {}).get("group_pattern")
        with scratch_corpus(data, options_for_test(card, label_column, group_column)) as corpus:
            corpus = with_groups(corpus, pattern, strict=False)
            truth, names, warnings = number_labels(corpus, self.labels)

            def judge(clips: Iterable[Clip]) -> dict[str, Any]:
                return classification_metrics(np.array(self._probabilities.run(clips)), truth, names, group_ids(corpus))

            metrics = judge(clips_of(corpus))
            if channels:
                metrics["robustness"] = channels.measure(
                    corpus, judge, metrics, ("accuracy", "accuracy_interval", "macro_f1")
                )
        warnings += Provenance.of(self._saved).leaks(corpus, "test")
        warnings += group_warnings(corpus, "test", card.seen_speakers.get("training", []))
        warn(*warnings)
        result = {"task": "classifier", **metrics, "warnings": warnings, "problems": problem_entries(corpus)}
        return cast(ClassifierEvaluation, result)

    def _prediction(self, clip: Clip, outputs: Outputs) -> Prediction:
        labels = self._saved.card.labels
        row = _probabilities(clip, outputs)
        return Prediction(labels[row.argmax()], float(row.max()), dict(zip(labels, row.tolist(), strict=True)))

    def _cut_windows(self, clip: Clip, size: int, hop: int) -> Iterator[Window]:
        """Each window, marked as skipped, and after it the pieces of it that the network is to see."""
        is_empty = True
        for window in sliding_windows(clip.blocks, size, hop, align_end=True):
            is_empty = False
            yield window._replace(is_skipped=True)
            with suppress(AudioError):
                yield from self._probabilities.cut(Clip(clip.name, [window.samples], rate=clip.rate))
        if is_empty:
            raise AudioError(clip.name, "empty", "holds no samples")

    def _label_windows(self, clip: Clip, outputs: Outputs) -> list[LabelledWindow]:
        labelled: list[LabelledWindow] = []
        for is_whole_window, run in groupby(outputs, lambda output: output[0].is_skipped):
            if not is_whole_window:
                labelled[-1] = replace(labelled[-1], prediction=self._prediction(clip, run))
                continue
            for window, _ in run:
                end = window.start + len(window.samples)
                labelled.append(LabelledWindow(window.start / clip.rate, end / clip.rate, None))
        if labelled[-1].end < MIN_SECONDS:
            raise AudioError(clip.name, "short", f"is shorter than {MIN_SECONDS} s")
        if not any(window.prediction for window in labelled):
            raise AudioError(clip.name, "silent", "is silent")
        return labelled
