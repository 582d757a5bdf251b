"""A fitted anomaly model: its methods, and its evaluation."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NotRequired

import numpy as np

from wavesmith.audio.clips import Clip
from wavesmith.audio.decode import MIN_SECONDS
from wavesmith.data.clip_table import write_clip_table
from wavesmith.data.corpus import Corpus
from wavesmith.data.in_memory import Data, as_source
from wavesmith.data.splits import group_ids
from wavesmith.data.subgroups import subgroup_rows
from wavesmith.errors import AudioError, WavesmithError, some_of
from wavesmith.inference.audio_work import AudioWork, Results
from wavesmith.inference.inputs import clips_of
from wavesmith.inference.loaded_model import Evaluation, options_for_test, with_trained_groups
from wavesmith.inference.options import SlidingOptions
from wavesmith.inference.predicting import PredictingModel
from wavesmith.inference.runtime import Runtime
from wavesmith.inference.windowed import Stretch, each_window
from wavesmith.inference.work import as_json
from wavesmith.metrics.ranking import class_curves
from wavesmith.models.store import SavedModel
from wavesmith.notices import Notice
from wavesmith.options import check_options
from wavesmith.outputs import Guard
from wavesmith.tasks.anomaly.assessment import detection_figures, false_alarm_figures, strangest_examples
from wavesmith.tasks.anomaly.normal import labels_in, labels_text, normal_rows
from wavesmith.tasks.anomaly.scoring import Anomaly, ScoredWindow, Scores, score_pipeline
from wavesmith.tasks.anomaly.spectra import NormalSpectra

_MOST_POINTS = 2000
_FEWEST_FOR_A_NOTICE = 10


class AnomalyEvaluation(Evaluation):
    recordings: int
    normal: int
    abnormal: int
    roc_auc: float | None
    """The area under the ROC curve. Like the figures below, it is None where no recording is abnormal."""
    roc_auc_interval: list[float] | None
    beats_chance: bool
    """Whether the whole interval lies above 0.5."""
    baselines: dict[str, float | None]
    """The ROC areas of `loudness`, and of the distance to the nearest normal mean `spectrum`."""
    views: dict[str, float | None]
    """The ROC area of each of the model's views alone."""
    threshold: float
    sensitivity: float | None
    """The share of the abnormal recordings that pass the threshold."""
    sensitivity_interval: list[float] | None
    false_alarm_rate: float | None
    false_alarm_rate_interval: list[float] | None
    stated_false_alarm_rate: float
    subgroups: NotRequired[dict[str, dict[str, dict[str, Any]]]]
    """For each column of `by`, the figures for each of its values."""


class AnomalyModel(PredictingModel[Anomaly]):
    """Its result is an `Anomaly`.

    >>> model = wavesmith.load("run", task="anomaly")
    >>> model.predict("pump.wav").anomalous
    """

    _required_numbers = ("window_seconds", "anomalous")
    _columns = ("score", "anomalous")

    def __init__(self, saved: SavedModel, runtime: Runtime) -> None:
        super().__init__(saved, runtime)
        self._pipeline = score_pipeline(saved.card, runtime)
        results = self._pipeline.then(partial(_anomaly, self.threshold))
        self._prediction = AudioWork(saved.card, results, as_json(Anomaly), takes_silence=True, review=_review)

    @property
    def threshold(self) -> float:
        return self._saved.card.thresholds["anomalous"]

    def predict_windows(self, *inputs: Data, seconds: float, hop: float | None = None) -> Results[list[ScoredWindow]]:
        """Like `predict_all`, with a score for each window. Windows start `hop` apart, or end to end.

        >>> [window.start for window in model.predict_windows("night.wav", seconds=10)["night.wav"] if window.anomalous]
        """
        return self._windows({"window": seconds, "hop": hop}).of_all(inputs)

    def evaluate(
        self,
        data: Data,
        *,
        normal: str | Sequence[str] = (),
        label_column: str | None = None,
        group_column: str | None = None,
        by: str | Sequence[str] = (),
        predictions: str | Path | None = None,
        overwrite: bool = False,
    ) -> AnomalyEvaluation:
        """The ROC area beside those of loudness and a plain spectrum, and the errors at the model's threshold.

        `normal` names the labels of normal recordings, and all others are abnormal. By default they are the usual
        names, such as normal and healthy, and those of the training data. The other options are a classifier's.

        >>> model.evaluate("test-clips", normal="healthy")["roc_auc"]
        """
        if overwrite and not predictions:
            raise WavesmithError("--overwrite needs --predictions.")
        data = as_source(data)
        table = Guard([data], overwrite).claim(predictions) if predictions else None
        card = self._saved.card
        spectra = NormalSpectra.stored_in(self._saved.extras)
        options = replace(options_for_test(card, label_column, group_column), keep_cells=True)
        with self._test_corpus(data, options, label_column) as corpus:
            corpus = with_trained_groups(card, corpus, group_column)
            is_normal, warnings = self._truth(corpus, [normal] if isinstance(normal, str) else normal)
            subgroups = {column: subgroup_rows(corpus, column) for column in ([by] if isinstance(by, str) else by)}
            columns, starts = map(np.array, zip(*self._pipeline.run(clips_of(corpus)), strict=True))
            figures = partial(self._figures, columns, is_normal, group_ids(corpus), _baselines(corpus, spectra))
            metrics = figures(list(range(len(corpus))))
            if subgroups:
                metrics["subgroups"] = {
                    column: {value: figures(rows) for value, rows in parts.items()}
                    for column, parts in subgroups.items()
                }
            scores = columns[:, 0]
            self._details = _plot_data(scores, is_normal) | {"data": corpus.fingerprint}
            if spectra:
                size = round(card.preprocessing["window_seconds"] * self._rate)
                unseen = np.full(len(corpus), -1)
                self._details["examples"] = strangest_examples(corpus, starts, size, scores, spectra, unseen)
        if table:
            cells = {"path": [r.id for r in corpus.recordings], "label": [r.label for r in corpus.recordings]}
            answers = {"score": scores.tolist(), "anomalous": (scores > self.threshold).tolist()}
            guard = Guard([data, *(clip.path for clip in corpus.recordings)], overwrite)
            write_clip_table(guard, table, corpus, cells | answers)
        return self._evaluation(corpus, metrics, warnings)

    def _truth(self, corpus: Corpus, named: Sequence[str]) -> tuple[np.ndarray, list[str]]:
        """Which recordings are normal, and any warning."""
        is_normal = normal_rows(corpus, named)
        if not named:
            trained = {label.casefold() for label in self._saved.card.labels}
            if not is_normal.any():
                is_normal = np.array([recording.label.casefold() in trained for recording in corpus.recordings])
            if not (is_normal.any() or labels_in(corpus)):
                text = f"{corpus.source}: has no labels, so every recording is taken as normal."
                return np.ones(len(corpus), bool), [Notice("unlabelled", text)]
            if not is_normal.any():
                raise WavesmithError(
                    f"{corpus.source}: name the label of its normal recordings with --normal. {labels_text(corpus)}"
                )
        bare = [r.id for r, is_known in zip(corpus.recordings, is_normal, strict=True) if not (r.label or is_known)]
        if bare and labels_in(corpus):
            raise WavesmithError(f"{corpus.source}: give a label to {some_of(bare, 3)}, which may be normal or not.")
        return is_normal, []

    def _figures(
        self,
        columns: np.ndarray,
        is_normal: np.ndarray,
        groups: np.ndarray,
        baselines: Mapping[str, np.ndarray],
        rows: list[int],
    ) -> dict[str, Any]:
        card = self._saved.card
        scores, *own = columns[rows].T
        normal = is_normal[rows]
        views = card.preprocessing["views"]
        stated = card.settings["anomaly"]["false_alarm"]
        others = [*own, *(values[rows] for values in baselines.values())]
        metrics, areas = detection_figures(scores, normal, groups[rows], self.threshold, others)
        return {
            **metrics,
            "baselines": dict(zip(baselines, areas[len(own) :], strict=True)),
            "views": dict(zip(views, areas[: len(own)], strict=True)),
            **false_alarm_figures(scores[normal], groups[rows][normal], self.threshold, stated),
        }

    def _cells(self, result: Anomaly | ScoredWindow) -> list[object]:
        return [result.score, result.anomalous]

    def _windows(self, options: SlidingOptions) -> AudioWork[list[ScoredWindow]]:
        check_options(SlidingOptions, options)
        pipeline = each_window(self._pipeline, options).then(partial(_scored_windows, self.threshold))
        return AudioWork(self._saved.card, pipeline, as_json(list[ScoredWindow]), options, takes_silence=True)


def _anomaly(threshold: float, clip: Clip, scores: Scores) -> Anomaly:
    return Anomaly(float(scores.columns[0]), bool(scores.columns[0] > threshold))


def _scored_windows(threshold: float, clip: Clip, stretches: Iterator[Stretch[Scores]]) -> list[ScoredWindow]:
    windows = [
        ScoredWindow(start, end, **vars(_anomaly(threshold, clip, scores)))
        for start, end, scores in stretches
        if scores
    ]
    if not windows:
        raise AudioError(clip.name, "short", f"is shorter than {MIN_SECONDS} s")
    return windows


def _review(results: Iterable[Anomaly]) -> list[Notice]:
    counts = Counter(result.anomalous for result in results)
    if counts[True] < max(_FEWEST_FOR_A_NOTICE, counts[False]):
        return []
    text = (
        f"{counts[True]:,} of {counts.total():,} recordings are unlike the training audio. Another microphone, place, "
        "speed or load has that effect too. If they are normal, train with some like them."
    )
    return [Notice("unfamiliar", text)]


def _baselines(corpus: Corpus, spectra: NormalSpectra | None) -> dict[str, np.ndarray]:
    rows = range(len(corpus))
    baselines = {"loudness": np.array([corpus.samples(row).std(dtype=np.float64) for row in rows])}
    if spectra:
        baselines["spectrum"] = np.array([spectra.distance(corpus.samples(row), corpus.rate) for row in rows])
    return baselines


def _plot_data(scores: np.ndarray, is_normal: np.ndarray) -> dict[str, Any]:
    kinds = {"normal": scores[is_normal], "abnormal": scores[~is_normal]}
    kept = {name: own[:: len(own) // _MOST_POINTS + 1].round(3).tolist() for name, own in kinds.items() if len(own)}
    return {"scores": kept} | ({"roc": class_curves(scores, ~is_normal)["roc"]} if len(kept) > 1 else {})
