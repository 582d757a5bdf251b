"""A trained classifier: classifying and evaluating."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress, groupby
from pathlib import Path
from typing import Any, NotRequired, cast

import numpy as np
from scipy.special import expit, softmax

from wavesmith.audio.clips import Audio, Clip
from wavesmith.audio.decode import MIN_SECONDS, SAMPLE_RATE
from wavesmith.console import warn
from wavesmith.data.labels import group_warnings, label_matrix, left_out, number_labels, with_groups
from wavesmith.data.recording import LABEL_SEPARATOR
from wavesmith.data.scratch import scratch_corpus
from wavesmith.errors import AudioError, WavesmithError
from wavesmith.inference.inputs import Results, clips_of, run_inputs
from wavesmith.inference.loaded_model import Evaluation, LoadedModel, ProblemEntry, options_for_test, problem_entries
from wavesmith.inference.pipeline import Outputs, Pipeline, mean_output, sounding_windows
from wavesmith.inference.robustness import Robustness, WithRobustness
from wavesmith.inference.runtime import Runtime
from wavesmith.metrics.classification import ClassificationMetrics
from wavesmith.models.card import Card
from wavesmith.models.provenance import Provenance
from wavesmith.models.store import SavedModel
from wavesmith.outputs import Guard
from wavesmith.tasks.classifier.assessment import Assessment, check_breakdown, confidences
from wavesmith.tasks.classifier.plot_data import plot_data
from wavesmith.tasks.classifier.predictions import write_predictions
from wavesmith.windows import Window, sliding_windows

UNSURE = "unsure"
_LONGEST_WINDOW_SECONDS = 600
_BY_CHANNEL = [f"{name}{end}" for name in ("accuracy", "balanced_accuracy", "macro_f1") for end in ("", "_interval")]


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
    left_out: list[str]
    """A sentence on the recordings that could not be used, and the classes that went with them."""
    curves: dict[str, dict[str, list[list[float]]]]
    """For each class, the points of `roc` and of `precision_recall`."""
    subgroups: NotRequired[dict[str, dict[str, dict[str, Any]]]]
    """For each column of `by`, the figures for each of its values."""
    by_subject: NotRequired[dict[str, Any]]
    """With `by_subject`, the figures when each group's clips of one label count once."""


def probability_pipeline(card: Card, runtime: Runtime) -> Pipeline[np.ndarray]:
    """For each clip, a probability for each of the card's labels."""
    cut = partial(sounding_windows, seconds=card.preprocessing["window_seconds"])
    return Pipeline(runtime, cut, partial(_probabilities, _is_multi_label(card)), card.sample_rate)


def thresholds_of(card: Card) -> np.ndarray | None:
    """None if a clip has one label."""
    return np.array([card.thresholds.get(label, 0.5) for label in card.labels]) if _is_multi_label(card) else None


def _is_multi_label(card: Card) -> bool:
    return bool(card.settings.get("output", {}).get("multi_label"))


def _probabilities(is_multi_label: bool, clip: Clip, outputs: Outputs) -> np.ndarray:
    return (expit if is_multi_label else softmax)(mean_output(clip, outputs).astype(np.float64))


class ClassifierModel(LoadedModel):
    _required_numbers = ("window_seconds",)

    def __init__(self, saved: SavedModel, runtime: Runtime) -> None:
        super().__init__(saved, runtime)
        self._probabilities = probability_pipeline(saved.card, runtime)
        self._thresholds = thresholds_of(saved.card)

    @property
    def labels(self) -> list[str]:
        return list(self._saved.card.labels)

    def classify(
        self, audio: Audio, *, sample_rate: int = SAMPLE_RATE, unsure_below: float | None = None
    ) -> Prediction:
        """With a confidence under `unsure_below`, the `label` is "unsure", and there are no `labels`."""
        return self._predictions(unsure_below).run_one(audio, sample_rate)

    def classify_all(self, *inputs: str | Path, unsure_below: float | None = None) -> Results[Prediction]:
        """Predictions by id, for files, folders and manifests. Unusable recordings are reported and left out."""
        return run_inputs(inputs, self._predictions(unsure_below))

    def classify_windows(
        self, *inputs: str | Path, seconds: float, hop: float | None = None, unsure_below: float | None = None
    ) -> Results[list[LabelledWindow]]:
        """Like `classify_all`, with a prediction for each window. Windows start `hop` apart, or end to end."""
        hop = seconds if hop is None else hop
        if not (MIN_SECONDS <= seconds <= _LONGEST_WINDOW_SECONDS and 0.01 <= hop <= seconds):
            raise WavesmithError(
                f"The window must be {MIN_SECONDS} to {_LONGEST_WINDOW_SECONDS} s, and the hop 0.01 s to the window."
            )
        cut = partial(self._cut_windows, size=round(seconds * self._rate), hop=round(hop * self._rate))
        label = partial(self._label_windows, self._least_confidence(unsure_below))
        return run_inputs(inputs, Pipeline(self._runtime, cut, label, self._rate))

    def evaluate(
        self,
        data: str | Path,
        *,
        label_column: str | None = None,
        group_column: str | None = None,
        by: str | Sequence[str] = (),
        by_subject: bool = False,
        predictions: str | Path | None = None,
        overwrite: bool = False,
        robustness: bool = False,
        noise: str | Path | None = None,
        rooms: str | Path | None = None,
    ) -> ClassifierEvaluation:
        """Accuracy beside chance, with 95% intervals; figures and curves for each class; and the confusion matrix.

        `by` names columns whose values each get their own figures. `predictions` is a CSV file to write, and
        `overwrite` lets it replace a file that Wavesmith did not write, or that has been changed since.
        `robustness` adds figures by channel; `noise` and `rooms` are folders of your own sounds for it.
        """
        channels = Robustness.if_asked(robustness, noise, rooms, self._rate)
        if overwrite and not predictions:
            raise WavesmithError("--overwrite needs --predictions.")
        table = Guard([data], overwrite).claim(predictions) if predictions else None
        card = self._saved.card
        by = [by] if isinstance(by, str) else by
        is_multi_label = self._thresholds is not None
        pattern = None if group_column else card.settings.get("data", {}).get("group_pattern")
        options = replace(options_for_test(card, label_column, group_column), keep_cells=True)
        with scratch_corpus(data, options) as corpus:
            corpus = with_groups(corpus, pattern, strict=False, multi_label=is_multi_label)
            check_breakdown(corpus, by, by_subject)
            _, _, warnings = (label_matrix if is_multi_label else number_labels)(corpus, self.labels)

            def assess(clips: Iterable[Clip]) -> Assessment:
                return Assessment.of(corpus, self.labels, np.array(self._probabilities.run(clips)), self._thresholds)

            judged = assess(clips_of(corpus))
            metrics = judged.figures(by, by_subject)
            if channels:
                names = [name for name in _BY_CHANNEL if name in metrics]
                metrics["robustness"] = channels.measure(corpus, lambda c: assess(c).plain_figures(), metrics, names)
        if table:
            write_predictions(Guard([data, *(clip.path for clip in corpus.recordings)], overwrite), table, judged)
        warnings += Provenance.of(self._saved).leaks(corpus, "test")
        warnings += group_warnings(corpus, "test", card.seen_speakers.get("training", []))
        warn(*warnings)
        details = plot_data(judged)
        notes = {"warnings": warnings, "problems": problem_entries(corpus), "left_out": left_out(corpus)}
        result = {"task": "classifier", **metrics, "curves": details["curves"], **notes}
        return cast(ClassifierEvaluation, Evaluation(result, details))

    def _predictions(self, unsure_below: float | None) -> Pipeline[Prediction]:
        predict = partial(self._prediction, self._least_confidence(unsure_below))
        return Pipeline(self._runtime, self._probabilities.cut, predict, self._rate)

    def _least_confidence(self, unsure_below: float | None) -> float:
        if unsure_below is None:
            return 0.0
        if not 0 < unsure_below <= 1:
            raise WavesmithError(f"--unsure-below {unsure_below:g}: expected a confidence from 0 to 1, such as 0.8.")
        if UNSURE in self.labels:
            raise WavesmithError(
                f'--unsure-below: "{UNSURE}" is one of this model\'s labels. Filter by confidence instead.'
            )
        return unsure_below

    def _prediction(self, least_confidence: float, clip: Clip, outputs: Outputs) -> Prediction:
        likeliest = self._likeliest(clip, outputs)
        return replace(likeliest, label=UNSURE, labels=()) if likeliest.confidence < least_confidence else likeliest

    def _likeliest(self, clip: Clip, outputs: Outputs) -> Prediction:
        labels = self._saved.card.labels
        row = self._probabilities.reduce(clip, outputs)
        probabilities = dict(zip(labels, row.tolist(), strict=True))
        if self._thresholds is None:
            best = labels[row.argmax()]
            return Prediction(best, float(row.max()), probabilities, (best,))
        is_found = row >= self._thresholds
        found = tuple(compress(labels, is_found))
        return Prediction(LABEL_SEPARATOR.join(found), float(confidences(row, is_found)), probabilities, found)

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

    def _label_windows(self, least_confidence: float, clip: Clip, outputs: Outputs) -> list[LabelledWindow]:
        labelled: list[LabelledWindow] = []
        for is_whole_window, run in groupby(outputs, lambda output: output[0].is_skipped):
            if not is_whole_window:
                labelled[-1] = replace(labelled[-1], prediction=self._prediction(least_confidence, clip, run))
                continue
            for window, _ in run:
                end = window.start + len(window.samples)
                labelled.append(LabelledWindow(window.start / clip.rate, end / clip.rate, None))
        if labelled[-1].end < MIN_SECONDS:
            raise AudioError(clip.name, "short", f"is shorter than {MIN_SECONDS} s")
        if not any(window.prediction for window in labelled):
            raise AudioError(clip.name, "silent", "is silent")
        return labelled
