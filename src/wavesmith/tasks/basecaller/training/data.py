"""A run's training and validation chunks, and what they say of their signal."""

from pathlib import Path

import numpy as np

from wavesmith.console import note, warn
from wavesmith.data.splits import held_groups
from wavesmith.errors import WavesmithError
from wavesmith.models.store import SavedModel
from wavesmith.settings import Table, as_table, check, read_toml
from wavesmith.tasks.basecaller.chunks.folder import SIGNAL_SETTINGS, Chunks, is_training_folder, open_chunks
from wavesmith.tasks.basecaller.reads.scaling import OF_THE_READS, SignalSettings, recognise_scaling
from wavesmith.tasks.basecaller.training.settings import BasecallerSettings, DataSettings


def split(data: Path, valid: Path | None, settings: DataSettings) -> tuple[Chunks, Chunks, list[str]]:
    """Training, validation, and warnings."""
    training = open_chunks(data)
    warnings = []
    if valid or is_training_folder(data / "validation"):
        validation = open_chunks(valid or data / "validation")
    else:
        count = max(1, min(settings.validation_chunks, round(settings.validation_share * len(training))))
        held = _whole_reads(training, count)
        if held is None:
            held = np.isin(training.rows, training.rows[-count:])
            warnings.append(
                "Validation chunks may share reads with training chunks, so the figures may flatter the model."
            )
        validation = training.select(held)
        training = training.select(~held)
    if not len(training):
        raise WavesmithError(f"{data}: has too few chunks to hold any out. Give --valid.")
    if shared := training.reads & validation.reads:
        warnings.append(f"{len(shared):,} validation reads are trained on, so the figures flatter the model.")
    elif valid and valid.resolve() == data.resolve():
        warnings.append("The validation chunks are trained on, so the figures flatter the model.")
    if unlike := _recorded_differences(training, validation):
        warnings.append(f"The validation chunks have another {' and '.join(unlike)}, so the figures may mislead.")
    return training.select(slice(settings.chunks)), validation.sample(settings.validation_chunks), warnings


def _recorded_differences(first: Chunks, second: Chunks) -> list[str]:
    ours, theirs = map(_stated_signal, (first, second))
    keys = ("scaling", "chemistry", "sample_rate")
    return [key.replace("_", " ") for key in keys if key in ours and key in theirs and ours[key] != theirs[key]]


def _whole_reads(chunks: Chunks, count: int) -> np.ndarray | None:
    """Whole reads that hold about `count` chunks, if the reads are known and there are several."""
    if chunks.all_reads is None or len(chunks.reads) < 2:
        return None
    return held_groups(chunks.all_reads[chunks.rows], count, by_size=True)


def that_fit(chunks: Chunks, settings: BasecallerSettings) -> Chunks:
    """A label with more bases than frames has no path, and a loss that would hide it."""
    frames = -(-chunks.samples // settings.encoder.frame_stride)
    fits = settings.head.fits(chunks.lengths, frames)
    cause = f"their labels are too short, or too long for {frames} frames. A smaller stride gives more frames."
    if not fits.any():
        raise WavesmithError(f"{chunks.folder}: no chunk can be used: {cause}")
    if not fits.all():
        warn(f"{chunks.folder}: {(~fits).sum():,} of {len(chunks):,} chunks are left out: {cause}")
    return chunks.select(fits)


def watched_chunks(settings: BasecallerSettings) -> Chunks | None:
    if not settings.data.watch:
        return None
    watched = open_chunks(Path(settings.data.watch))
    signal_of(watched, settings.signal)  # refuses chunks that are scaled otherwise
    rate = _stated_signal(watched).get("sample_rate")
    if rate and settings.signal.sample_rate not in (None, rate):
        warn(f"{watched.folder}: its chunks are at {rate:,} Hz, and training's at {settings.signal.sample_rate:,}.")
    return that_fit(watched.sample(settings.data.validation_chunks), settings)


def _stated_signal(chunks: Chunks) -> Table:
    path = chunks.folder / SIGNAL_SETTINGS
    return read_toml(path) if path.is_file() else {}


def inherited_chemistry(chunks: Chunks, asked: SignalSettings, init: SavedModel | None) -> Table:
    """Chunks that say nothing of their reads are taken to be like the start's."""
    if init is None or _stated_signal(chunks).keys() & set(OF_THE_READS):
        return {}
    signal = init.card.settings.get("signal", {})
    return {key: signal[key] for key in OF_THE_READS if signal.get(key) and getattr(asked, key) is None}


def signal_of(chunks: Chunks, asked: SignalSettings, init: SavedModel | None = None) -> SignalSettings:
    """The settings, completed by the folder's own record, and checked against the chunks."""
    path = chunks.folder / SIGNAL_SETTINGS
    stated = _stated_signal(chunks)
    inherited = inherited_chemistry(chunks, asked, init)
    signal = check(SignalSettings, inherited | stated | asked.model_dump(exclude_defaults=True), path)
    fitting, statistics = recognise_scaling(chunks.sample(200).load()[0], signal)
    found = f"{chunks.folder}: its chunks have {statistics}"
    if signal.scaling == "auto":
        if not fitting:
            raise WavesmithError(
                f"{found}, which is neither medmad nor quantile scaling. Set signal.scaling, and for pa also "
                "signal.mean and signal.deviation."
            )
        note(f"{found}: {fitting[0]} scaling.")
        return check(SignalSettings, as_table(signal) | {"scaling": fitting[0]}, path)
    if signal.scaling == "pa" and "pa" not in fitting:
        raise WavesmithError(
            f"{found}, which is no pore's current under signal.mean={signal.mean:g} and "
            f"signal.deviation={signal.deviation:g}. Set these to the constants that scaled the chunks, in pA."
        )
    actual = stated.get("scaling", signal.scaling)
    if "scaling" not in stated and fitting and signal.scaling not in fitting:
        actual = fitting[0]
    if actual != signal.scaling:
        remedy = "Make them with label --scale-for MODEL, or set" if init else "Set"
        raise WavesmithError(
            f"{found}: that is {actual} scaling, not {signal.scaling}. {remedy} signal.scaling={actual}."
        )
    if not stated and fitting != [signal.scaling] and (signal.scaling == "pa" or not fitting):
        warn(f"{found}, which is unusual for {signal.scaling} scaling. Reads scaled otherwise will be called badly.")
    return signal
