"""A trained regressor: its methods, and its evaluation."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NotRequired

import numpy as np

from wavesmith.audio.clips import Clip
from wavesmith.data.corpus import Corpus
from wavesmith.data.groups import group_warnings
from wavesmith.data.in_memory import Data, as_source
from wavesmith.data.numbers import with_numbers
from wavesmith.errors import WavesmithError
from wavesmith.files import number_cell
from wavesmith.inference.audio_work import AudioWork
from wavesmith.inference.inputs import clips_of
from wavesmith.inference.loaded_model import Evaluation, options_for_test, with_trained_groups
from wavesmith.inference.pipeline import mean_pipeline
from wavesmith.inference.predicting import PredictingModel
from wavesmith.inference.robustness import Robustness
from wavesmith.inference.runtime import Runtime
from wavesmith.inference.work import as_json
from wavesmith.metrics.regression import RegressionMetrics
from wavesmith.models.store import SavedModel
from wavesmith.outputs import Guard
from wavesmith.tasks.regressor.assessment import Assessment, truth_in


@dataclass(frozen=True)
class Estimate:
    value: float
    """In the unit of the training data's numbers."""
    low: float
    """With `high`, the 90% prediction interval. It holds for recordings like the validation data."""
    high: float


class RegressorEvaluation(RegressionMetrics, Evaluation):
    unit: str
    """The one that the training data's cells stated, if any."""
    reach: float
    """Half the width of the 90% prediction interval."""
    subgroups: NotRequired[dict[str, dict[str, dict[str, Any]]]]
    """For each column of `by`, the figures for each of its values."""


class RegressorModel(PredictingModel[Estimate]):
    """Its result is an `Estimate`, from the mean over the recording's windows.

    >>> model = wavesmith.load("run", task="regressor")
    >>> model.predict("motor.wav").value
    """

    _required_numbers = ("window_seconds", "mean", "reach")
    _columns = ("value", "low", "high")

    def __init__(self, saved: SavedModel, runtime: Runtime) -> None:
        super().__init__(saved, runtime)
        card = saved.card
        self._pipeline = mean_pipeline(runtime, card.preprocessing["window_seconds"], self._rate)
        estimates = self._pipeline.then(partial(_estimate, card.thresholds["reach"]))
        self._prediction = AudioWork(card, estimates, as_json(Estimate))

    @property
    def unit(self) -> str:
        """The one that the training data's cells stated. It is empty if they were bare numbers."""
        return str(self._saved.card.preprocessing.get("unit", ""))

    def evaluate(
        self,
        data: Data,
        *,
        label_column: str | None = None,
        group_column: str | None = None,
        by: str | Sequence[str] = (),
        predictions: str | Path | None = None,
        overwrite: bool = False,
        robustness: bool = False,
        noise: str | Path | None = None,
        rooms: str | Path | None = None,
    ) -> RegressorEvaluation:
        """The errors in the numbers' own unit, with 95% intervals, beside that of always answering the mean.

        The options are those of a classifier's `evaluate`.
        """
        channels = Robustness.if_asked(robustness, noise, rooms, self._rate)
        if overwrite and not predictions:
            raise WavesmithError("--overwrite needs --predictions.")
        data = as_source(data)
        table = Guard([data], overwrite).claim(predictions) if predictions else None
        card = self._saved.card
        options = replace(options_for_test(card, label_column, group_column), keep_cells=True)
        with self._test_corpus(data, options, label_column) as corpus:
            corpus = with_trained_groups(card, with_numbers(corpus), group_column)
            judged = self._assess(corpus, clips_of(corpus))
            metrics = judged.figures([by] if isinstance(by, str) else by)
            if channels:
                names = ["mae", "mae_interval"]
                metrics["robustness"] = channels.measure(
                    corpus, lambda c: self._assess(corpus, c).figures(), metrics, names
                )
        if table:
            judged.write(Guard([data, *(clip.path for clip in corpus.recordings)], overwrite), table)
        self._details = judged.plot_data()
        return self._evaluation(corpus, metrics, group_warnings(corpus, "test", card.seen_speakers.get("training", [])))

    def _assess(self, corpus: Corpus, clips: Iterable[Clip]) -> Assessment:
        card = self._saved.card
        truth = truth_in(corpus, self.unit)
        predicted = np.array(self._pipeline.run(clips), float)[:, 0]
        baseline = np.full(len(truth), card.preprocessing["mean"])
        return Assessment(corpus, self.unit, truth, predicted, baseline, np.full(len(truth), card.thresholds["reach"]))

    def _cells(self, result: Estimate) -> list[object]:
        return [number_cell(number) for number in (result.value, result.low, result.high)]


def _estimate(reach: float, clip: Clip, output: np.ndarray) -> Estimate:
    value = float(output[0])
    return Estimate(value, value - reach, value + reach)
