"""A model of a user's own task."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from wavesmith import plugins
from wavesmith.audio.decode import SAMPLE_RATE
from wavesmith.console import warn
from wavesmith.data.corpus import Corpus, load_corpus
from wavesmith.data.groups import with_groups
from wavesmith.errors import WavesmithError
from wavesmith.inference.inputs import clips_of, run_inputs, synthetic_clips
from wavesmith.inference.runtime import Audio, Clip, Exercise, Runtime, as_clip, mean_outputs
from wavesmith.inference.saved_model import SavedModel
from wavesmith.inference.seen import Seen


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


class CustomModel:
    """Returned by `wavesmith.load`. Audio is a path, or an array of samples at `sample_rate`."""

    def __init__(self, saved: SavedModel, runtime: Runtime) -> None:
        self._saved, self._runtime, self.task = saved, runtime, saved.card.task

    def predict(self, audio: Audio, *, sample_rate: int = SAMPLE_RATE) -> np.ndarray:
        """The network's outputs, averaged over the recording's windows."""
        return self._predict([as_clip(audio, sample_rate)])[0]

    def predict_all(self, *inputs: str | Path) -> dict[str, np.ndarray]:
        """By id, for files, folders and manifests. Unusable recordings are reported and left out."""
        return run_inputs(inputs, self._predict)

    def evaluate(self, data: str | Path) -> dict[str, Any]:
        corpus = with_groups(load_corpus(data), None)
        for warning in (warnings := Seen.by(self._saved).leaks(corpus, "test")):
            warn(warning)
        loss = mean_loss(self._predict(clips_of(corpus)), targets_of(corpus, self.task), self.task)
        return {"task": self.task, "loss": loss, "recordings": len(corpus), "warnings": warnings}

    def _predict(self, clips: Iterable[Clip]) -> np.ndarray:
        return mean_outputs(self._runtime, clips, round(self._saved.card.preprocessing["window_seconds"] * SAMPLE_RATE))


MODEL, NUMBERS = CustomModel, ("window_seconds",)


def exercise(saved: SavedModel, data: Path | None) -> Exercise:
    corpus = load_corpus(data).sample(300) if data else None

    def run(runtime: Runtime) -> None:
        CustomModel(saved, runtime)._predict(clips_of(corpus) if corpus else synthetic_clips())

    return Exercise("loss", False, run)
