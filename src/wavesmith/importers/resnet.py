"""WeSpeaker's and 3D-Speaker's ResNets, from ResNet18 to ResNet293."""

from itertools import count, takewhile

from wavesmith.errors import WavesmithError
from wavesmith.importers import wespeaker
from wavesmith.importers.source import Importer, Source, Tensors
from wavesmith.importers.speaker_model import speaker_model
from wavesmith.models.store import SavedModel

_OUTER_NAMES = (
    (r"^conv1", "encoder.stem.conv"),
    (r"^bn1", "encoder.stem.norm"),
    (r"^seg_1", "projection.0"),
    (r"^seg_bn_1", "projection.2"),
    (r"^seg_2", "projection.3"),
)
_BOTTLENECK_NAMES = (
    (r"\.conv1", ".narrow.conv"),
    (r"\.bn1", ".narrow.norm"),
    (r"\.(conv|bn)2", r".\g<1>1"),
    (r"\.(conv|bn)3", r".\g<1>2"),
)
_BAND_REDUCTION = 8


def recognises(source: Source) -> bool:
    return source.checkpoint.tensors.keys() >= {"conv1.weight", "layer4.0.conv1.weight", "seg_1.weight"}


def convert(source: Source) -> SavedModel:
    config = wespeaker.read_config(source)
    tensors = wespeaker.without_head(source)
    publisher = wespeaker.publisher_of(source, config)
    bottleneck = "layer1.0.conv3.weight" in tensors
    stages = [_blocks_of(tensors, stage) for stage in (1, 2, 3, 4)]
    prefixes = [prefix for stage in stages for prefix in stage]
    numbered = [(rf"^{prefix}\.", f"encoder.blocks.{number}.") for number, prefix in enumerate(prefixes)]
    inner = [*(_BOTTLENECK_NAMES if bottleneck else ()), *wespeaker.BASIC_BLOCK_NAMES]
    tensors = tensors.renamed([*_OUTER_NAMES, *numbered, *inner])
    channels = len(tensors[f"encoder.blocks.{len(prefixes) - 1}.last.conv.weight"])
    embedding, pooled = tensors.shape("projection.0.weight", 2)
    rows, rest = divmod(pooled, 2 * channels)
    if rest or not rows or any(name.startswith("pool.") for name in tensors):
        raise WavesmithError(f"{tensors.path}: only a ResNet that pools the mean and deviation (TSTP) can be imported.")
    weights = wespeaker.time_first(tensors)
    weights["projection.0.weight"] = wespeaker.bands_first(weights["projection.0.weight"], channels, rows)
    for name in weights.keys() & {"projection.0.weight", "projection.3.weight"}:
        weights[name] = weights[name][:, :, None]
    encoder = {
        "kind": "resnet",
        "bands": rows * _BAND_REDUCTION,
        "channels": len(tensors["encoder.stem.conv.weight"]),
        "blocks": list(map(len, stages)),
        "bottleneck": bottleneck,
        "embedding": embedding,
        "second_layer": "projection.3.weight" in tensors,
    }
    table = {"features": wespeaker.FILTER_BANKS[publisher] | {"bands": encoder["bands"]}, "encoder": encoder}
    origin = f"{publisher} ResNet{2 + len(prefixes) * (3 if bottleneck else 2)}"
    return speaker_model(tensors.path, origin, table, weights, embedding, {}, config.licence if config else None)


def _blocks_of(tensors: Tensors, stage: int) -> list[str]:
    prefixes = (f"layer{stage}.{index}" for index in count())
    return list(takewhile(lambda prefix: f"{prefix}.conv1.weight" in tensors, prefixes))


IMPORTER = Importer("ResNet (WeSpeaker, 3D-Speaker)", wespeaker.USUAL_NAMES, recognises, convert)
