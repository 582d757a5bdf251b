"""Every importer. The first that recognises a source converts it."""

from pathlib import Path

from wavesmith.console import note
from wavesmith.errors import WavesmithError, some_of
from wavesmith.importers import bonito, campplus, deepspeech, ecapa, ge2e, pase, resnet
from wavesmith.importers.source import Source
from wavesmith.models.store import SavedModel

IMPORTERS = [
    ge2e.IMPORTER,
    ecapa.IMPORTER,
    campplus.IMPORTER,
    resnet.IMPORTER,
    bonito.IMPORTER,
    pase.IMPORTER,
    deepspeech.IMPORTER,
]


def convert(path: Path, config: Path | None) -> SavedModel:
    if not path.exists():
        raise WavesmithError(f"{path}: no such file or folder.")
    source = Source(path, config, tuple(name for importer in IMPORTERS for name in importer.usual_names))
    for importer in IMPORTERS:
        if importer.recognises(source):
            note(f"Recognised {importer.name}.")
            return importer.convert(source)
    found = some_of(source.checkpoint.tensors, 3) or "no weights"
    known = "".join(f"\n  {importer.name}" for importer in IMPORTERS)
    raise WavesmithError(f"{source.checkpoint.path}: holds {found}, and is not a checkpoint of any of these:{known}")
