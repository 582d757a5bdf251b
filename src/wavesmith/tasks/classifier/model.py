"""A trained classifier: its methods, and its evaluation."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NotRequired, Unpack

import numpy as np

from wavesmith.audio.clips import Audio, Clip
from wavesmith.audio.decode import SAMPLE_RATE
from wavesmith.data.groups import group_warnings
from wavesmith.data.in_memory import Data, as_source
from wavesmith.data.labels import label_matrix, number_labels, with_labels
from wavesmith.data.recording import ReadOptions
from wavesmith.data.scratch import scratch_corpus
from wavesmith.errors import WavesmithError
from wavesmith.inference.audio_work import Results
from wavesmith.inference.inputs import clips_of
from wavesmith.inference.live import Listener
from wavesmith.inference.loaded_model import (
    Evaluation,
    LoadedModel,
    options_for_test,
    with_trained_groups,
)
from wavesmith.inference.options import ClassifyOptions, WindowOptions
from wavesmith.inference.robustness import Robustness
from wavesmith.inference.runtime import Runtime
from wavesmith.inference.unfamiliar import unfamiliar_notices
from wavesmith.metrics.classification import ClassificationMetrics
from wavesmith.models.provenance import Provenance
from wavesmith.models.store import SavedModel
from wavesmith.outputs import Guard
from wavesmith.tasks.classifier.assessment import Assessment, Refusals, check_breakdown
from wavesmith.tasks.classifier.false_alarms import FalseAlarms, count_false_alarms
from wavesmith.tasks.classifier.labelling import LabelledWindow, Labeller, Prediction, refusal_of
from wavesmith.tasks.classifier.plot_data import plot_data
from wavesmith.tasks.classifier.predictions import write_predictions

_BY_CHANNEL = [f"{name}{end}" for name in ("accuracy", "balanced_accuracy", "macro_f1") for end in ("", "_interval")]


class ClassifierEvaluation(ClassificationMetrics, Evaluation):
    curves: dict[str, dict[str, list[list[float]]]]
    """For each class, the points of `roc` and of `precision_recall`."""
    subgroups: NotRequired[dict[str, dict[str, dict[str, Any]]]]
    """For each column of `by`, the figures for each of its values."""
    by_subject: NotRequired[dict[str, Any]]
    """With `by_subject`, the figures when each group's clips of one label count once."""
    refusals: NotRequired[Refusals]
    """If the model refuses. The other figures judge a refused clip by its nearest label."""
    background: NotRequired[FalseAlarms]


class ClassifierModel(LoadedModel):
    _required_numbers = ("window_seconds",)

    def __init__(self, saved: SavedModel, runtime: Runtime) -> None:
        super().__init__(saved, runtime)
        self._labeller = Labeller(saved.card, runtime)

    @property
    def labels(self) -> list[str]:
        return list(self._saved.card.labels)

    def classify(
        self, audio: Audio, *, sample_rate: int = SAMPLE_RATE, **options: Unpack[ClassifyOptions]
    ) -> Prediction:
        """The `label` is empty for sound that is none of the classes, and "unsure" under `unsure_below`."""
        return self._labeller.recordings(options).of_one(audio, sample_rate)

    def classify_all(self, *inputs: Data, **options: Unpack[ClassifyOptions]) -> Results[Prediction]:
        """Predictions by id, for files, folders and manifests. Unusable recordings are reported and left out."""
        return self._labeller.recordings(options).of_all(inputs)

    def classify_windows(
        self, *inputs: Data, seconds: float, hop: float | None = None, **options: Unpack[ClassifyOptions]
    ) -> Results[list[LabelledWindow]]:
        """Like `classify_all`, with a prediction for each window. Windows start `hop` apart, or end to end."""
        return self._labeller.windows({**options, "window": seconds, "hop": hop}).of_all(inputs)

    def listen(self, *, sample_rate: int = SAMPLE_RATE, **options: Unpack[WindowOptions]) -> Listener[LabelledWindow]:
        """Label each `window` of live audio, as soon as it is over."""
        return Listener(self._labeller.stream(options).follow, self._saved.card, sample_rate)

    def evaluate(
        self,
        data: Data,
        *,
        label_column: str | None = None,
        group_column: str | None = None,
        by: str | Sequence[str] = (),
        by_subject: bool = False,
        background: Data | None = None,
        predictions: str | Path | None = None,
        overwrite: bool = False,
        robustness: bool = False,
        noise: str | Path | None = None,
        rooms: str | Path | None = None,
    ) -> ClassifierEvaluation:
        """Accuracy beside chance, with 95% intervals; figures and curves for each class; and the confusion matrix.

        `by` names columns whose values each get their own figures. `predictions` is a CSV file to write, and
        `overwrite` lets it replace a file that Wavesmith did not write, or that has been changed since.
        `background` holds sound that is none of the classes, on which false alarms are counted.
        `robustness` adds figures by channel; `noise` and `rooms` are folders of your own sounds for it.
        """
        channels = Robustness.if_asked(robustness, noise, rooms, self._rate)
        if overwrite and not predictions:
            raise WavesmithError("--overwrite needs --predictions.")
        data = as_source(data)
        table = Guard([data], overwrite).claim(predictions) if predictions else None
        card = self._saved.card
        by = [by] if isinstance(by, str) else by
        is_multi_label = self._labeller.thresholds is not None
        options = replace(options_for_test(card, label_column, group_column), keep_cells=True)
        with self._test_corpus(data, options, label_column) as corpus:
            corpus = with_trained_groups(card, with_labels(corpus, is_multi_label), group_column)
            check_breakdown(corpus, by, by_subject)
            _, _, warnings = (label_matrix if is_multi_label else number_labels)(corpus, self.labels)

            def assess(clips: Iterable[Clip]) -> Assessment:
                probabilities, refused = map(np.array, zip(*self._labeller.verdicts.run(clips), strict=True))
                judged = Assessment.of(corpus, self.labels, probabilities, self._labeller.thresholds)
                return replace(judged, refused=refused) if refusal_of(card) else judged

            judged = assess(clips_of(corpus))
            metrics = judged.figures(by, by_subject)
            if channels:
                names = [name for name in _BY_CHANNEL if name in metrics]
                metrics["robustness"] = channels.measure(corpus, lambda c: assess(c).plain_figures(), metrics, names)
        if judged.refused is not None:
            warnings += unfamiliar_notices(judged.refused.tolist())
        if background is not None:
            unlabelled = ReadOptions(sample_rate=self._rate, labels="as_written", sensor_scale=card.sensor_scale)
            with scratch_corpus(as_source(background), unlabelled) as sounds:
                metrics["background"] = count_false_alarms(self._labeller, sounds)
                warnings += Provenance.of(self._saved).leaks(sounds, "background")
        if table:
            write_predictions(Guard([data, *(clip.path for clip in corpus.recordings)], overwrite), table, judged)
        warnings += group_warnings(corpus, "test", card.seen_speakers.get("training", []))
        self._details = plot_data(judged)
        return self._evaluation(corpus, metrics | {"curves": self._details["curves"]}, warnings)
