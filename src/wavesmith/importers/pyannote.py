"""pyannote's segmentation-3.0, and models that were fine-tuned from it."""

import numpy as np

from wavesmith.audio.decode import SAMPLE_RATE
from wavesmith.errors import WavesmithError
from wavesmith.importers.source import Checkpoint, Importer, Source
from wavesmith.inference.segmentation import powerset
from wavesmith.models.card import Card
from wavesmith.models.store import SavedModel
from wavesmith.settings import as_table, check
from wavesmith.tasks.segmentation.network import FILTER_TAPS, SegmentationSettings

_BANK = "sincnet.conv1d.0.filterbank."
_LEAST_HZ = 50
"""Added to each filter's lower edge, and to its width."""
_MOST_VOICES = 8
_LONGEST_CHUNK_SECONDS = 60
_RENAMES = [
    (r"^sincnet\.wav_norm1d", "level"),
    (r"^sincnet\.norm1d", "norms"),
    (r"^sincnet\.conv1d\.1", "convolutions.0"),
    (r"^sincnet\.conv1d\.2", "convolutions.1"),
]


def recognises(source: Source) -> bool:
    return f"{_BANK}low_hz_" in source.checkpoint.tensors


def convert(source: Source) -> SavedModel:
    source.refuse_config("pyannote")
    checkpoint = source.checkpoint
    tensors = checkpoint.tensors
    seconds, voices, at_once, stride = _description(checkpoint)
    encoder = {
        "stride": stride,
        "hidden": tensors.shape("lstm.weight_hh_l0_reverse", 2)[1],
        "layers": sum(name.startswith("lstm.weight_hh") for name in tensors) // 2,
        "linear": [len(array) for name, array in tensors.items() if name.startswith("linear.") and "bias" in name],
        "classes": len(powerset(voices, at_once)),
    }
    settings = check(SegmentationSettings, {"encoder": encoder}, checkpoint.path)
    preprocessing = {
        "sample_rate": SAMPLE_RATE,
        "window_seconds": seconds,
        "frame_samples": settings.encoder.frame_samples,
        "first_centre_samples": settings.encoder.receptive_samples // 2,
        "voices": voices,
        "voices_at_once": at_once,
    }
    weights = {name: array for name, array in tensors.renamed(_RENAMES).items() if not name.startswith(_BANK)}
    weights["filters.weight"] = _band_passes(tensors[f"{_BANK}low_hz_"], tensors[f"{_BANK}band_hz_"])
    card = Card(task="segmentation", settings=as_table(settings), preprocessing=preprocessing, imported="pyannote")
    return SavedModel(checkpoint.path, card, weights, {})


def _description(checkpoint: Checkpoint) -> tuple[float, int, int, int]:
    """The seconds of a chunk, the voices in one, how many may speak at once, and the filters' stride."""
    try:
        stated = vars(checkpoint.fields["pyannote.audio"]["specifications"])
        seconds = float(stated["duration"])
        voices = len(stated["classes"])
        at_once = int(stated.get("powerset_max_classes") or 0)
        stride = checkpoint.fields["hyper_parameters"]["sincnet"]["stride"]
    except (KeyError, TypeError, ValueError):
        raise WavesmithError(
            f"{checkpoint.path}: does not say what its outputs mean. Import pyannote's own pytorch_model.bin."
        ) from None
    if not (1 <= at_once <= voices <= _MOST_VOICES and 1 <= seconds <= _LONGEST_CHUNK_SECONDS):
        raise WavesmithError(f"{checkpoint.path}: is not a powerset segmentation model, as segmentation-3.0 is.")
    return seconds, voices, at_once, stride


def _band_passes(low_hz: np.ndarray, band_hz: np.ndarray) -> np.ndarray:
    """(filters, 1, taps): a windowed sinc at each band's centre, first on a cosine and then on a sine."""
    low = _LEAST_HZ + np.abs(low_hz.reshape(-1, 1).astype(np.float64))
    high = np.minimum(low + _LEAST_HZ + np.abs(band_hz.reshape(-1, 1)), SAMPLE_RATE / 2)
    seconds = (np.arange(FILTER_TAPS) - FILTER_TAPS // 2) / SAMPLE_RATE
    envelope = np.sinc((high - low) * seconds) * np.hamming(FILTER_TAPS)
    phase = np.pi * (high + low) * seconds
    return np.concatenate([envelope * np.cos(phase), envelope * np.sin(phase)])[:, None].astype(np.float32)


IMPORTER = Importer("pyannote's segmentation-3.0", ("pytorch_model.bin",), recognises, convert)
