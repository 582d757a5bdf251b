"""A pretrained encoder: its frame features, and the probe that judges them."""

import shutil
import tempfile
import zipfile
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np

from wavesmith.audio.clips import Audio, Clip, open_audio
from wavesmith.audio.decode import AUDIO_SUFFIXES, SAMPLE_RATE
from wavesmith.console import note, warn
from wavesmith.files import atomic_write
from wavesmith.inference.inputs import Results, clips_of, run_inputs
from wavesmith.inference.loaded_model import LoadedModel, ProblemEntry, options_for_test, problem_entries
from wavesmith.inference.robustness import Robustness, WithRobustness
from wavesmith.inference.runtime import Runtime
from wavesmith.metrics.classification import ClassificationMetrics
from wavesmith.models.provenance import Provenance
from wavesmith.models.store import SavedModel
from wavesmith.outputs import OutputKind, claim_file
from wavesmith.tasks.pretrain.frames import FrameReader
from wavesmith.tasks.pretrain.probe import Probe

_IN_MEMORY_BYTES = 1 << 25


_ARCHIVE_COMMENT = b"wavesmith features"


class ProbeEvaluation(ClassificationMetrics, WithRobustness):
    task: str
    controls: dict[str, dict[str, Any]]
    """`accuracy`, `accuracy_interval` and `macro_f1`, for `untrained` and for `log_mel`."""
    cross_validated: bool
    """Whether the figures are out of fold, for want of other data to fit the probe to."""
    warnings: list[str]
    problems: list[ProblemEntry]


class PretrainedModel(LoadedModel):
    _required_numbers = ("samples_a_frame",)

    def __init__(self, saved: SavedModel, runtime: Runtime) -> None:
        super().__init__(saved, runtime)
        self._reader = FrameReader(runtime, saved.card.preprocessing["samples_a_frame"])

    @property
    def frame_seconds(self) -> float:
        return self._reader.hop / SAMPLE_RATE

    def features(self, audio: Audio, *, sample_rate: int = SAMPLE_RATE) -> np.ndarray:
        """(frames, size)."""
        pipeline = self._reader.pipeline(lambda clip, blocks: np.concatenate(list(blocks)))
        return pipeline.run([open_audio(audio, sample_rate)])[0]

    def write_features(self, *inputs: str | Path, out: str | Path) -> Results[int]:
        """Stream each recording's features into the .npz file `out`, under its id. Returns their counts of frames."""
        path = claim_file(out, OutputKind("frame features", _holds_features), inputs)
        with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
            archive.comment = _ARCHIVE_COMMENT
            return run_inputs(
                inputs, self._reader.pipeline(lambda clip, blocks: _add_array(archive, clip.name, blocks))
            )

    def evaluate(
        self,
        data: str | Path,
        *,
        train: str | Path | None = None,
        group_pattern: str | None = None,
        label_column: str | None = None,
        group_column: str | None = None,
        robustness: bool = False,
        noise: str | Path | None = None,
        rooms: str | Path | None = None,
    ) -> ProbeEvaluation:
        """A linear probe's metrics on labelled data, with those of its `controls`.

        The probe is fitted to `train`, or to the folder train/ of `data` and judged on test/, or else cross-validated.
        `robustness` also judges it on altered clips; `noise` and `rooms` are folders of your own sounds for that.
        """
        from wavesmith.tasks.pretrain.controls import controls

        channels = Robustness.if_asked(robustness, noise, rooms)
        kept = ("accuracy", "accuracy_interval", "macro_f1")
        options = options_for_test(self._saved.card, label_column, group_column)
        with Probe.on(Path(data), Path(train) if train else None, group_pattern, options) as probe:
            warnings = probe.warnings() + Provenance.of(self._saved).leaks(probe.test, "test", uses=("training",))
            warn(*warnings)
            results = {}
            for name, reader in {"model": self._reader, **controls(self._saved, self._runtime)}.items():
                note(f"Probing: {name.replace('_', '-')}")
                test_rows = reader.statistics(clips_of(probe.test))
                training_rows = test_rows if probe.is_crossed else reader.statistics(clips_of(probe.training))
                results[name] = probe.metrics(training_rows, test_rows)
                if channels and reader is self._reader:
                    judge = partial(self._probe_metrics, probe, training_rows)
                    results[name]["robustness"] = channels.measure(probe.test, judge, results[name], kept)
        result = {
            "task": "pretrain",
            **results.pop("model"),
            "controls": {name: {key: metrics[key] for key in kept} for name, metrics in results.items()},
            "cross_validated": probe.is_crossed,
            "warnings": warnings,
            "problems": problem_entries(probe.test),
        }
        return cast(ProbeEvaluation, result)

    def _probe_metrics(self, probe: Probe, training_rows: np.ndarray, clips: Iterable[Clip]) -> dict[str, Any]:
        return probe.metrics(training_rows, self._reader.statistics(clips))


def _holds_features(path: Path) -> bool:
    """Format 1 left no comment, but its arrays too are named after audio files."""
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        sources = [
            Path(name.removesuffix(".npy").partition("#")[0]) for name in archive.namelist() if name.endswith(".npy")
        ]
        is_format_1 = 0 < sum(source.suffix.lower() in AUDIO_SUFFIXES for source in sources) == len(archive.namelist())
        return archive.comment == _ARCHIVE_COMMENT or is_format_1


def _add_array(archive: zipfile.ZipFile, name: str, blocks: Iterable[np.ndarray]) -> int:
    """An .npy file states its length first, so the frames wait in a temporary file."""
    count = 0
    size = 0
    with tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES) as waiting:
        for frames in blocks:
            waiting.write(frames.astype("<f4").tobytes())
            count = count + len(frames)
            size = frames.shape[1]
        waiting.seek(0)
        with archive.open(f"{name}.npy".encode(errors="replace").decode(), "w", force_zip64=True) as entry:
            np.lib.format.write_array_header_1_0(
                entry, {"descr": "<f4", "fortran_order": False, "shape": (count, size)}
            )
            shutil.copyfileobj(waiting, entry)
    return count
