"""What an index holds of sounds: a vector for each window."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from wavesmith.apps.index.indexer import Indexer
from wavesmith.apps.index.records import AS_INDEXED, Indexed
from wavesmith.apps.search.spectrum import SPECTRUM, spectrum_model
from wavesmith.audio.clips import Clip
from wavesmith.errors import WavesmithError
from wavesmith.inference.audio_work import AudioWork
from wavesmith.inference.loaded_model import LoadedModel
from wavesmith.inference.pipeline import Outputs, Pipeline
from wavesmith.windows import Window, sliding_windows


def sound_indexer(model: LoadedModel, inputs: Sequence[str | Path], out: Path, options: Mapping[str, Any]) -> Indexer:
    if model.task != SPECTRUM:
        raise WavesmithError(f"{model._saved.folder}: only `spectrum` can index sounds so far.")
    model = spectrum_model(options.get("sample_rate", 32_000))
    pipeline = Pipeline(model._runtime, _cut, _reduce, model._rate)
    return Indexer("sounds", "windows", model._saved, AudioWork(model._saved.card, pipeline, AS_INDEXED))


def _cut(clip: Clip) -> Iterator[Window]:
    return sliding_windows(clip.blocks, clip.rate, clip.rate // 2, align_end=True)


def _reduce(clip: Clip, outputs: Outputs) -> Indexed:
    rows = []
    end = 0
    for window, output in outputs:
        rows.append(output.astype(np.float16))
        end = window.start + len(window.samples)
    return Indexed(clip.start, clip.start + end / clip.rate, np.stack(rows))
