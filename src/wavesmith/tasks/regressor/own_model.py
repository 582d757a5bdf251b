"""A model of a user's own task."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from wavesmith import plugins
from wavesmith.audio.clips import Clip
from wavesmith.data.corpus import Corpus
from wavesmith.data.groups import group_warnings
from wavesmith.data.in_memory import Data
from wavesmith.data.labels import with_labels
from wavesmith.errors import WavesmithError
from wavesmith.files import number_cell
from wavesmith.inference.audio_work import AudioWork
from wavesmith.inference.inputs import clips_of
from wavesmith.inference.loaded_model import (
    Evaluation,
    options_for_test,
    with_trained_groups,
)
from wavesmith.inference.pipeline import mean_pipeline
from wavesmith.inference.predicting import PredictingModel
from wavesmith.inference.robustness import Robustness
from wavesmith.inference.runtime import Runtime
from wavesmith.inference.work import AS_ARRAY
from wavesmith.models.store import SavedModel


def targets_of(corpus: Corpus, task: str) -> np.ndarray:
    rows = []
    for recording in corpus.recordings:
        try:
            rows.append(np.asarray(plugins.TASKS[task].target(recording.label), np.float32))
        except (ValueError, KeyError) as error:
            raise WavesmithError(f"{recording.id}: its label {recording.label!r} gives no target: {error}") from error
    return np.array(rows)


def mean_loss(outputs: np.ndarray, targets: np.ndarray, task: str) -> float:
    import torch

    return float(plugins.TASKS[task].loss(torch.from_numpy(outputs), torch.from_numpy(targets)))


class CustomEvaluation(Evaluation):
    loss: float
    """The task's loss."""
    recordings: int


class CustomModel(PredictingModel[np.ndarray]):
    """Its result is the network's outputs, averaged over the recording's windows."""

    _required_numbers = ("window_seconds",)

    def __init__(self, saved: SavedModel, runtime: Runtime) -> None:
        super().__init__(saved, runtime)
        self._pipeline = mean_pipeline(runtime, saved.card.preprocessing["window_seconds"], self._rate)
        self._prediction = AudioWork(saved.card, self._pipeline, AS_ARRAY)
        count = plugins.TASKS[self.task].outputs
        self._columns = ["value"] if count == 1 else [f"value_{number + 1}" for number in range(count)]

    def _cells(self, result: np.ndarray) -> list[object]:
        return [number_cell(number) for number in result.tolist()]

    def evaluate(
        self,
        data: Data,
        *,
        label_column: str | None = None,
        group_column: str | None = None,
        robustness: bool = False,
        noise: str | Path | None = None,
        rooms: str | Path | None = None,
    ) -> CustomEvaluation:
        """The task's loss. `robustness` adds it by channel; `noise` and `rooms` are folders of your own sounds."""
        channels = Robustness.if_asked(robustness, noise, rooms, self._rate)
        card = self._saved.card
        with self._test_corpus(data, options_for_test(card, label_column, group_column), label_column) as corpus:
            corpus = with_trained_groups(card, with_labels(corpus), group_column)
            targets = targets_of(corpus, self.task)

            def judge(clips: Iterable[Clip]) -> dict[str, Any]:
                return {"loss": mean_loss(np.array(self._pipeline.run(clips)), targets, self.task)}

            metrics = judge(clips_of(corpus))
            if channels:
                metrics["robustness"] = channels.measure(corpus, judge, metrics, ["loss"])
        return self._evaluation(corpus, metrics, group_warnings(corpus, "test", card.seen_speakers.get("training", [])))
