"""What an index holds of sounds: a vector for each second."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from wavesmith.apps.index.folder import IndexFolder
from wavesmith.apps.index.indexer import Indexer
from wavesmith.apps.index.records import AS_INDEXED, Indexed
from wavesmith.apps.search.encoders import spectrum_model, window_encoder
from wavesmith.apps.search.spectrum import SPECTRUM, ULTRASONIC_RATE, suitable_rate
from wavesmith.apps.search.whitening import keep_fitted
from wavesmith.audio.clips import Clip
from wavesmith.console import note
from wavesmith.errors import WavesmithError
from wavesmith.inference.audio_work import AudioWork
from wavesmith.inference.loaded_model import LoadedModel
from wavesmith.inference.pipeline import Outputs, Pipeline
from wavesmith.models.store import CARD, read_card
from wavesmith.notices import Notice
from wavesmith.windows import Window, sliding_windows


def sound_indexer(model: LoadedModel, inputs: Sequence[str | Path], out: Path, options: Mapping[str, Any]) -> Indexer:
    asked = options.get("sample_rate")
    if model.task == SPECTRUM:
        own = model._saved.card.preprocessing["sample_rate"]
        model = spectrum_model(asked or own or _spectrum_rate(inputs, IndexFolder(out)))
    elif asked not in (None, model._rate):
        raise WavesmithError(f"--sample-rate {asked}: this model listens at {model._rate:,} Hz, and only so.")
    saved = model._saved
    notices = []
    if saved.graph and model.task != "pretrain":
        text = "An export gives only its classes' scores, so it finds little else. Its source makes a better index."
        notices.append(Notice("export", text))
    pipeline = Pipeline(window_encoder(model), windows_of, _indexed, model._rate)
    work = AudioWork(saved.card, pipeline, AS_INDEXED, {}, notices, takes_silence=True)
    return Indexer("sounds", "windows", saved, work, keep_fitted)


def windows_of(clip: Clip) -> Iterator[Window]:
    """Window n starts n seconds in. The last is from 0.5 to 1.5 s long, unless it is the only one."""
    return sliding_windows(clip.blocks, clip.rate, clip.rate, least_rest=clip.rate // 2)


def _spectrum_rate(inputs: Sequence[str | Path], folder: IndexFolder) -> int:
    if folder.exists() and (card := read_card(folder.model / CARD)).task == SPECTRUM:
        return card.sample_rate
    rate = suitable_rate(inputs)
    note(f"Sample rate: {rate:,} Hz.")
    return rate


def _indexed(clip: Clip, outputs: Outputs) -> Indexed:
    rows = []
    end = 0
    for window, row in outputs:
        rows.append(row)
        end = window.start + len(window.samples)
    if clip.file and clip.file.source_rate > max(2 * clip.rate, 2 * ULTRASONIC_RATE):
        text = (
            f"Some recordings hold ultrasound, and this index hears nothing above {clip.rate / 2000:g} kHz. "
            "For bats, index them apart, with `spectrum`."
        )
        clip.notices.append(Notice("bandwidth", text))
    return Indexed(clip.start, clip.start + end / clip.rate, np.stack(rows))
