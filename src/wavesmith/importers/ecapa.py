"""SpeechBrain's and PaddleSpeech's ECAPA-TDNN."""

from wavesmith.importers.source import Importer, Source
from wavesmith.importers.speaker_model import speaker_model
from wavesmith.models.store import SavedModel
from wavesmith.settings import merge
from wavesmith.tasks.registry import SPEAKER
from wavesmith.tasks.speaker.paddle_config import read_config

_ECAPA_NAMES = (
    (r"^backbone\.", ""),
    (r"\._mean$", ".running_mean"),
    (r"\._variance$", ".running_var"),
    (r"\.(conv|norm)\.(\w+)$", r".\2"),
    (r"^blocks\.0\.", "stem."),
    *((rf"^blocks\.{number}\.", f"blocks.{number - 1}.") for number in (1, 2, 3)),
    (r"\.tdnn1\.", ".before."),
    (r"\.tdnn2\.", ".after."),
    (r"res2net_block\.blocks", "res2.units"),
    (r"se_block\.conv1", "gate.0"),
    (r"se_block\.conv2", "gate.2"),
    (r"^mfa", "aggregate"),
    (r"^asp\.tdnn\.conv", "pool.project"),
    (r"^asp\.tdnn\.norm", "pool.norm"),
    (r"^asp\.conv", "pool.score"),
    (r"^asp_bn", "pool_norm"),
    (r"^fc", "output"),
)


_SPEECHBRAIN_FEATURES = {"taper": "hamming", "edges": "zeros", "scale": "speechbrain", "low_hz": 0.0, "range_db": 80.0}


def recognises(source: Source) -> bool:
    return any(name.endswith("asp_bn.norm.weight") for name in source.checkpoint.tensors)


def convert(source: Source) -> SavedModel:
    is_paddle = any(name.endswith("._variance") for name in source.checkpoint.tensors)
    origin = f"{'PaddleSpeech' if is_paddle else 'SpeechBrain'} ECAPA-TDNN"
    tensors = source.checkpoint.tensors.renamed(_ECAPA_NAMES)
    table = SPEAKER.training().preset("ecapa")
    if not is_paddle:
        source.refuse_config(origin)
    elif source.config:
        table = merge(table, {key: value for key, value in read_config(source.config).items() if key != "preset"})
    channels, bands, _ = tensors.shape("stem.conv.weight", 3)
    embedding = len(tensors["output.weight"])
    features = {"bands": bands, **({"peak_level": True} if is_paddle else _SPEECHBRAIN_FEATURES)}
    encoder = {"channels": channels, "attention": len(tensors["pool.project.weight"]), "embedding": embedding}
    table = merge(table, {"features": features, "encoder": encoder})
    weights = {f"encoder.{name}": array for name, array in tensors.items() if name != "weight"}  # that is the head's
    return speaker_model(source.checkpoint.path, origin, table, weights, embedding, {})


IMPORTER = Importer(
    "ECAPA-TDNN (SpeechBrain, PaddleSpeech)", ("embedding_model.ckpt", "model.pdparams"), recognises, convert
)
