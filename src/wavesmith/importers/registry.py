"""Every importer. The first that recognises a source converts it."""

from pathlib import Path

from wavesmith.console import note
from wavesmith.errors import WavesmithError, some_of
from wavesmith.importers import (
    bonito,
    campplus,
    ced,
    deepspeech,
    dorado,
    ecapa,
    ge2e,
    onnx_encoder,
    pase,
    pyannote,
    resnet,
    spectrogram_transformer,
    wav2vec2,
    whisper,
)
from wavesmith.importers.source import Source
from wavesmith.importers.transformers_folder import TransformersFolder
from wavesmith.models.store import SavedModel

_OF_TRANSFORMERS = [whisper.IMPORTER, wav2vec2.IMPORTER, spectrogram_transformer.IMPORTER, ced.IMPORTER]
IMPORTERS = [
    *_OF_TRANSFORMERS,
    dorado.IMPORTER,
    onnx_encoder.IMPORTER,
    ge2e.IMPORTER,
    ecapa.IMPORTER,
    campplus.IMPORTER,
    resnet.IMPORTER,
    bonito.IMPORTER,
    pase.IMPORTER,
    deepspeech.IMPORTER,
    pyannote.IMPORTER,
]


def convert(path: Path, config: Path | None) -> SavedModel:
    if not path.exists():
        raise WavesmithError(f"{path}: no such file or folder.")
    source = Source(path, config, tuple(name for importer in IMPORTERS for name in importer.usual_names))
    known = "".join(f"\n  {importer.name}" for importer in IMPORTERS)
    model_type = TransformersFolder.of(source).model_type
    # The other importers would look for a pickled checkpoint, and fail for want of one.
    for importer in _OF_TRANSFORMERS if model_type else IMPORTERS:
        if importer.recognises(source):
            note(f"Recognised {importer.name}.")
            return importer.convert(source)
    if model_type:
        raise WavesmithError(f"{path}: is a {model_type} model of transformers, and none of these:{known}")
    found = some_of(source.checkpoint.tensors, 3) or "no weights"
    raise WavesmithError(f"{source.checkpoint.path}: holds {found}, and is not a checkpoint of any of these:{known}")
