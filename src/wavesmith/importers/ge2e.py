"""The GE2E encoders of Real-Time-Voice-Cloning and Resemblyzer."""

from wavesmith.digests import digest
from wavesmith.importers.source import Importer, Source
from wavesmith.importers.speaker_model import speaker_model
from wavesmith.models.store import SavedModel
from wavesmith.settings import merge
from wavesmith.tasks.registry import SPEAKER

# The released weights, by the digest of their last layer, and a calibration of them: docs/importing.md.
_CALIBRATIONS = {"86d177a60f5cdbae": {"slope": 33.08, "offset": -22.34}}
_RESEMBLYZER_STEP_FRAMES = 77
"""Both projects share this format. The other's windows are 80 frames apart."""


def recognises(source: Source) -> bool:
    return source.checkpoint.tensors.keys() >= {"lstm.weight_ih_l0", "linear.weight"}


def convert(source: Source) -> SavedModel:
    source.refuse_config("GE2E")
    tensors = source.checkpoint.tensors
    weights = {f"encoder.{name}": array for name, array in tensors.items() if not name.startswith("similarity_")}
    embedding, hidden = tensors.shape("linear.weight", 2)
    layers = sum(name.startswith("lstm.weight_hh") for name in tensors)
    encoder = {"hidden": hidden, "layers": layers, "embedding": embedding, "window_step": _RESEMBLYZER_STEP_FRAMES}
    changes = {"encoder": encoder, "features": {"bands": tensors.shape("lstm.weight_ih_l0", 2)[1]}}
    thresholds = _CALIBRATIONS.get(digest(tensors["linear.weight"].tobytes()), {})
    table = merge(SPEAKER.training().preset("ge2e"), changes)
    return speaker_model(source.checkpoint.path, "GE2E", table, weights, embedding, thresholds)


IMPORTER = Importer("GE2E (Real-Time-Voice-Cloning, Resemblyzer)", ("encoder.pt", "pretrained.pt"), recognises, convert)
