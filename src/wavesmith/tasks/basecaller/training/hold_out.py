"""Dividing chunks between training and validation, so that no read lies on both sides."""

from pathlib import Path

import numpy as np

from wavesmith.console import note
from wavesmith.data.splits import held_groups
from wavesmith.errors import WavesmithError
from wavesmith.metrics.caveats import LEAK
from wavesmith.notices import Notice
from wavesmith.tasks.basecaller.chunks.folder import Chunks, is_training_folder, open_chunks
from wavesmith.tasks.basecaller.training.settings import DataSettings

_BLOCK_CHUNKS = 1000
_LEAST_CHUNKS_A_SCALING = 4


def split(data: Path, valid: Path | None, settings: DataSettings) -> tuple[Chunks, Chunks, list[Notice]]:
    """Training, validation, and warnings."""
    training = open_chunks(data)
    leaks = []
    if valid or is_training_folder(data / "validation"):
        validation = open_chunks(valid or data / "validation")
        if settings.separate_reads:
            training = _without_reads_of(validation, training)
    else:
        held = _whole_reads(training, settings)
        if held is None:
            held = np.isin(training.rows, training.rows[-_wanted(training, settings) :])
            leaks.append(
                "Validation chunks may share reads with training chunks, so the figures may flatter the model."
            )
        validation = training.select(held)
        training = training.select(~held)
    if not len(training):
        raise WavesmithError(f"{data}: has too few chunks to hold any out. Give --valid.")
    if shared := training.reads & validation.reads:
        leaks.append(f"{len(shared):,} validation reads are trained on, so the figures flatter the model.")
    elif valid and valid.resolve() == data.resolve():
        leaks.append("The validation chunks are trained on, so the figures flatter the model.")
    warnings = [Notice(LEAK, leak) for leak in leaks] + validation.warnings("validation")
    keys = ("scaling", "chemistry", "sample_rate")
    ours = training.stated_signal
    theirs = validation.stated_signal
    if unlike := [key.replace("_", " ") for key in keys if key in ours and theirs.get(key, ours[key]) != ours[key]]:
        text = f"The validation chunks have another {' and '.join(unlike)}, so the figures may mislead."
        warnings.append(Notice("data", text))
    return training.select(slice(settings.chunks)), validation.sample(settings.validation_chunks), warnings


def scaling_marks(chunks: Chunks) -> np.ndarray:
    """Each chunk's least positive sample, which the chunks of one read share.

    A sequencer records whole numbers, and a read is scaled as a whole, so its samples lie on one grid. Reads that
    happen to be scaled alike share a mark too.
    """
    starts = range(0, len(chunks), _BLOCK_CHUNKS)
    blocks = (chunks.all_signals[chunks.rows[start : start + _BLOCK_CHUNKS]].astype(np.float32) for start in starts)
    return np.concatenate([block.min(1, where=block > 0, initial=np.inf) for block in blocks])


def _wanted(chunks: Chunks, settings: DataSettings) -> int:
    return max(1, min(settings.validation_chunks, round(settings.validation_share * len(chunks))))


def _without_reads_of(validation: Chunks, training: Chunks) -> Chunks:
    """Unless nothing would be left."""
    shared = training.reads & validation.reads
    if training.all_reads is None or not shared or shared == training.reads:
        return training
    note(f"{len(shared):,} reads have validation chunks, so their other chunks are left out of training.")
    return training.select(np.array([read not in shared for read in training.all_reads[training.rows]]))


def _whole_reads(chunks: Chunks, settings: DataSettings) -> np.ndarray | None:
    """Which chunks to hold out, or None if no reads can be told apart."""
    if chunks.all_reads is None:
        return _whole_scalings(chunks, settings) if settings.separate_reads else None
    if len(chunks.reads) < 2:
        return None
    return held_groups(chunks.all_reads[chunks.rows], _wanted(chunks, settings), by_size=True)


def _whole_scalings(chunks: Chunks, settings: DataSettings) -> np.ndarray | None:
    """The commonest scalings that fit in the share are held out, since rare ones are those of odd reads."""
    _, groups, sizes = np.unique(scaling_marks(chunks), return_inverse=True, return_counts=True)
    if not 1 < len(sizes) <= len(chunks) / _LEAST_CHUNKS_A_SCALING:
        return None
    most = max(settings.validation_share * len(chunks), sizes.min())
    held = []
    count = 0
    for group in np.argsort(-sizes, kind="stable"):
        if count < _wanted(chunks, settings) and count + sizes[group] <= most:
            held.append(group)
            count += sizes[group]
    return np.isin(groups, held)
