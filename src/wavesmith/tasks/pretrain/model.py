"""A pretrained encoder: its frame features, and the probe that judges them."""

import shutil
import tempfile
import zipfile
from collections.abc import Iterable, Iterator
from itertools import tee
from pathlib import Path
from typing import Any

import numpy as np

from wavesmith.audio.decode import SAMPLE_RATE
from wavesmith.console import note, warn
from wavesmith.data.corpus import load_corpus
from wavesmith.files import atomic_write
from wavesmith.inference.inputs import clips_of, run_inputs, synthetic_clips
from wavesmith.inference.runtime import Audio, Clip, Exercise, Runtime, as_clip
from wavesmith.inference.saved_model import SavedModel
from wavesmith.inference.seen import Seen
from wavesmith.tasks.pretrain.frames import FrameReader
from wavesmith.tasks.pretrain.probe import Probe, fit_probe

_EXERCISE_CLIPS, _EXERCISE_SECONDS = 2000, 2000
_IN_MEMORY_BYTES = 1 << 25


class PretrainedModel:
    """Returned by `wavesmith.load`. Audio is a path, or an array of samples at `sample_rate`."""

    task = "pretrain"

    def __init__(self, saved: SavedModel, runtime: Runtime) -> None:
        self._saved, self._reader = saved, FrameReader(runtime, saved.card.preprocessing["samples_a_frame"])

    @property
    def frame_seconds(self) -> float:
        return self._reader.hop / SAMPLE_RATE

    def features(self, audio: Audio, *, sample_rate: int = SAMPLE_RATE) -> np.ndarray:
        """(frames, size)."""
        return np.concatenate([frames for _, frames in self._reader.blocks([as_clip(audio, sample_rate)])])

    def write_features(self, *inputs: str | Path, out: str | Path) -> dict[str, int]:
        """Stream each recording's features into the .npz file `out`, under its id. Returns their counts of frames."""
        with atomic_write(Path(out)) as file, zipfile.ZipFile(file, "w") as archive:

            def write(clips: Iterable[Clip]) -> Iterator[int]:
                for_names, for_frames = tee(clips)
                for blocks, clip in zip(self._reader.by_clip(for_frames), for_names, strict=True):
                    yield _add_array(archive, clip.name, blocks)

            return run_inputs(inputs, write)

    def evaluate(
        self, data: str | Path, *, train: str | Path | None = None, group_pattern: str | None = None
    ) -> dict[str, Any]:
        """A linear probe's figures on labelled data, with those of its `controls`.

        The probe is fitted to `train`, or to the folder train/ of `data` and judged on test/, or else cross-validated.
        """
        from wavesmith.tasks.pretrain.controls import controls

        probe = Probe.on(Path(data), Path(train) if train else None, group_pattern)
        warnings = probe.warnings() + Seen.by(self._saved).leaks(probe.test, "test", uses=("training",))
        for warning in warnings:
            warn(warning)
        results = {}
        for name, reader in {
            "model": self._reader,
            **controls(self._saved, self._reader.runtime),
        }.items():
            note(f"Probing: {name.replace('_', '-')}")
            test_rows = reader.statistics(clips_of(probe.test))
            training_rows = test_rows if probe.is_crossed else reader.statistics(clips_of(probe.training))
            results[name] = probe.figures(training_rows, test_rows)
        own, kept = results.pop("model"), ("accuracy", "accuracy_interval", "macro_f1")
        return {
            "task": "pretrain",
            **own,
            "controls": {name: {key: figures[key] for key in kept} for name, figures in results.items()},
            "cross_validated": probe.is_crossed,
            "warnings": warnings,
            "problems": [problem._asdict() for problem in probe.test.problems],
        }


MODEL, NUMBERS = PretrainedModel, ("samples_a_frame",)


def _add_array(archive: zipfile.ZipFile, name: str, blocks: Iterable[np.ndarray]) -> int:
    """An .npy file states its length first, so the frames wait in a temporary file."""
    count, size = 0, 0
    with tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES) as waiting:
        for frames in blocks:
            waiting.write(frames.astype("<f4").tobytes())
            count, size = count + len(frames), frames.shape[1]
        waiting.seek(0)
        with archive.open(f"{name}.npy".encode(errors="replace").decode(), "w", force_zip64=True) as entry:
            np.lib.format.write_array_header_1_0(
                entry, {"descr": "<f4", "fortran_order": False, "shape": (count, size)}
            )
            shutil.copyfileobj(waiting, entry)
    return count


def exercise(saved: SavedModel, data: Path | None) -> Exercise:
    """With labels, a probe is fitted to the source's features of half the clips, and judged on the others."""
    corpus = load_corpus(data) if data else None
    if corpus:
        corpus = corpus.sample(min(_EXERCISE_CLIPS, max(4, round(len(corpus) * _EXERCISE_SECONDS / corpus.seconds))))
    labels = np.array([recording.label for recording in corpus.recordings] if corpus else [])
    probes: list[Any] = []

    def run(runtime: Runtime) -> float | None:
        reader = FrameReader(runtime, saved.card.preprocessing["samples_a_frame"])
        rows = reader.statistics(clips_of(corpus) if corpus else synthetic_clips())
        if not 2 <= len(set(labels[::2])) <= len(labels) // 8:
            return None
        if not probes:
            probes.append(fit_probe(rows[::2], labels[::2]))
        return float(probes[0].score(rows[1::2], labels[1::2]))

    return Exercise("accuracy", True, run)
