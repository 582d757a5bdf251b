"""Which of a run's chunks can be used, and what they say of their signal."""

from pathlib import Path

from wavesmith.console import note, warn
from wavesmith.errors import WavesmithError
from wavesmith.models.store import SavedModel
from wavesmith.settings import Table, as_table, check
from wavesmith.tasks.basecaller.chunks.folder import SIGNAL_SETTINGS, Chunks, open_chunks
from wavesmith.tasks.basecaller.reads.scaling import OF_THE_READS, SignalSettings, recognise_scaling
from wavesmith.tasks.basecaller.training.settings import BasecallerSettings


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
    rate = watched.stated_signal.get("sample_rate")
    if rate and settings.signal.sample_rate not in (None, rate):
        warn(f"{watched.folder}: its chunks are at {rate:,} Hz, and training's at {settings.signal.sample_rate:,}.")
    return that_fit(watched.sample(settings.data.validation_chunks), settings)


def inherited_chemistry(chunks: Chunks, asked: SignalSettings, init: SavedModel | None) -> Table:
    """Chunks that say nothing of their reads are taken to be like the start's."""
    if init is None or chunks.stated_signal.keys() & set(OF_THE_READS):
        return {}
    signal = init.card.settings.get("signal", {})
    return {key: signal[key] for key in OF_THE_READS if signal.get(key) and getattr(asked, key) is None}


def signal_of(chunks: Chunks, asked: SignalSettings, init: SavedModel | None = None) -> SignalSettings:
    """The settings, completed by the folder's own record, and checked against the chunks."""
    path = chunks.folder / SIGNAL_SETTINGS
    stated = chunks.stated_signal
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
