"""`label`, from the calls of another basecaller."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from wavesmith.errors import WavesmithError
from wavesmith.models.store import read_model
from wavesmith.settings import check
from wavesmith.tasks.basecaller.labelling.labeller import Labeller
from wavesmith.tasks.basecaller.labelling.placing import label_from_moves
from wavesmith.tasks.basecaller.reads.scaling import OF_THE_READS, SignalSettings


def label_calls(
    calls: str | Path,
    reads: Sequence[str | Path],
    out: str | Path,
    reference: str | Path | None,
    chunk: int,
    min_identity: float,
    aligned_only: bool,
    scale_for: str | Path | None,
) -> dict[str, Any]:
    signal = _signal_of(Path(scale_for)) if scale_for else SignalSettings(scaling="medmad")
    labeller = Labeller(signal, chunk, min_identity, aligned_only)
    return label_from_moves(Path(calls), reads, Path(reference) if reference else None, labeller, out)


def _signal_of(model: Path) -> SignalSettings:
    saved = read_model(model)
    if saved.card.task != "basecaller":
        raise WavesmithError(f"{model}: is a {saved.card.task} model, and --scale-for needs a basecaller.")
    signal = check(SignalSettings, saved.card.settings.get("signal", {}), saved.folder)
    return signal.model_copy(update=dict.fromkeys(OF_THE_READS))  # the reads tell their own
