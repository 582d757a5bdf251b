"""A pretrained encoder: its frame features, and the probe that judges them."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from wavesmith.audio.clips import Audio, Clip
from wavesmith.audio.decode import SAMPLE_RATE
from wavesmith.console import note
from wavesmith.data.in_memory import Data, as_source
from wavesmith.inference.audio_work import AudioWork, Results
from wavesmith.inference.execution import executed
from wavesmith.inference.inputs import clips_of
from wavesmith.inference.loaded_model import Evaluation, LoadedModel, options_for_test
from wavesmith.inference.options import RunOptions
from wavesmith.inference.own_output import refuse_own_table
from wavesmith.inference.robustness import Robustness
from wavesmith.inference.runtime import Runtime, opened
from wavesmith.inference.work import AS_ARRAY
from wavesmith.metrics.classification import ClassificationMetrics
from wavesmith.models.store import SavedModel
from wavesmith.options import check_options
from wavesmith.tasks.pretrain import archive
from wavesmith.tasks.pretrain.frames import FrameReader
from wavesmith.tasks.pretrain.probe import Probe


class ProbeEvaluation(ClassificationMetrics, Evaluation):
    controls: dict[str, dict[str, Any]]
    """`accuracy`, `accuracy_interval` and `macro_f1`, for `untrained` and for `log_mel`."""
    cross_validated: bool
    """Whether the figures are out of fold, for want of other data to fit the probe to."""


class PretrainedModel(LoadedModel):
    _required_numbers = ("samples_a_frame",)

    def __init__(self, saved: SavedModel, runtime: Runtime) -> None:
        super().__init__(saved, runtime)
        self._reader = FrameReader.of(saved.card, runtime)

    @property
    def frame_seconds(self) -> float:
        return self._reader.hop / self._rate

    def features(self, audio: Audio, *, sample_rate: int = SAMPLE_RATE) -> np.ndarray:
        """(frames, size)."""
        pipeline = self._reader.pipeline(lambda clip, blocks: np.concatenate(list(blocks)))
        return AudioWork(self._saved.card, pipeline, AS_ARRAY).of_one(audio, sample_rate)

    def write_features(self, *inputs: Data, out: str | Path, **options: Unpack[RunOptions]) -> Results[int]:
        """Stream each recording's features into the .npz file `out`, under its id. Returns their counts of frames."""
        check_options(RunOptions, options)
        sources = list(map(as_source, inputs))
        with executed(archive.plan(self, sources, Path(out), options), self._saved, sources, options) as done:
            counts = {item.id: archive.stored_frames(parts).shape[0] for item, parts in done.store.results()}
            return Results(counts, done.findings)

    def evaluate(
        self,
        data: Data,
        *,
        train: Data | None = None,
        group_pattern: str | None = None,
        ignore_names: bool = False,
        label_column: str | None = None,
        group_column: str | None = None,
        robustness: bool = False,
        noise: str | Path | None = None,
        rooms: str | Path | None = None,
    ) -> ProbeEvaluation:
        """A linear probe's metrics on labelled data, with those of its `controls`.

        The probe is fitted to `train`, or to the train part of `data` and judged on its test part, or else
        cross-validated.
        `robustness` also judges it on altered clips; `noise` and `rooms` are folders of your own sounds for that.
        """
        from wavesmith.tasks.pretrain.controls import controls

        channels = Robustness.if_asked(robustness, noise, rooms, self._rate)
        kept = ("accuracy", "accuracy_interval", "macro_f1")
        options = options_for_test(self._saved.card, label_column, group_column)
        source = Path(as_source(data))
        refuse_own_table(source, label_column)
        fitted_to = None if train is None else Path(as_source(train))
        with Probe.on(source, fitted_to, group_pattern, ignore_names, options) as probe:
            warnings = probe.warnings()
            results = {}
            for name, reader in {"model": self._reader, **controls(self._saved, opened(self._runtime))}.items():
                note(f"Probing: {name.replace('_', '-')}")
                test_rows = reader.statistics(clips_of(probe.test))
                training_rows = test_rows if probe.is_crossed else reader.statistics(clips_of(probe.training))
                results[name] = probe.metrics(training_rows, test_rows)
                if channels and reader is self._reader:
                    judge = partial(self._probe_metrics, probe, training_rows)
                    results[name]["robustness"] = channels.measure(probe.test, judge, results[name], kept)
        result = {
            **results.pop("model"),
            "controls": {name: {key: metrics[key] for key in kept} for name, metrics in results.items()},
            "cross_validated": probe.is_crossed,
        }
        return self._evaluation(probe.test, result, warnings, uses=("training",))

    def _probe_metrics(self, probe: Probe, training_rows: np.ndarray, clips: Iterable[Clip]) -> dict[str, Any]:
        return probe.metrics(training_rows, self._reader.statistics(clips))
