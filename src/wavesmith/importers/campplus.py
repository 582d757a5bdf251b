"""3D-Speaker's and WeSpeaker's CAM++. Their weights have the same names, but they read different filter banks."""

import re

from wavesmith.digests import digest
from wavesmith.errors import WavesmithError
from wavesmith.importers import wespeaker
from wavesmith.importers.source import Importer, Source, Tensors
from wavesmith.importers.speaker_model import speaker_model
from wavesmith.models.store import SavedModel

_NAMES = (
    (r"^head\.conv1", "encoder.front.first.conv"),
    (r"^head\.bn1", "encoder.front.first.norm"),
    (r"^head\.conv2", "encoder.front.last.conv"),
    (r"^head\.bn2", "encoder.front.last.norm"),
    *((rf"^head\.layer{n // 2 + 1}\.{n % 2}\.", f"encoder.front.blocks.{n}.") for n in range(4)),
    *wespeaker.BASIC_BLOCK_NAMES,
    (r"^xvector\.tdnn\.linear", "encoder.front.tdnn.conv"),
    (r"^xvector\.tdnn\.nonlinear\.batchnorm", "encoder.front.tdnn.norm"),
    *((rf"^xvector\.block{n + 1}\.", f"encoder.blocks.{n}.") for n in range(3)),
    *((rf"\.tdnnd{n + 1}\.", f".layers.{n}.") for n in range(64)),
    (r"cam_layer\.linear_local", "local"),
    (r"cam_layer\.linear1", "gate.0"),
    (r"cam_layer\.linear2", "gate.2"),
    (r"nonlinear1\.batchnorm", "norm"),
    (r"nonlinear2\.batchnorm", "narrow.norm"),
    (r"\.linear1", ".narrow.conv"),
    *((rf"^xvector\.transit{n + 1}\.nonlinear\.batchnorm", f"encoder.blocks.{n}.norm") for n in range(3)),
    *((rf"^xvector\.transit{n + 1}\.linear", f"encoder.blocks.{n}.transition") for n in range(3)),
    (r"^xvector\.out_nonlinear\.batchnorm", "encoder.norm"),
    (r"^xvector\.dense\.linear", "projection.0"),
    (r"^xvector\.dense\.nonlinear\.batchnorm", "projection.1"),
)
_BAND_REDUCTION = 8
_RELEASED = {"ce81d774febbe7c3": ("3D-Speaker", "Apache-2.0")}
"""The publisher and licence of known weights, by the digest of their last layer. No config.yaml overrules these."""


def recognises(source: Source) -> bool:
    return "xvector.block1.tdnnd1.cam_layer.linear_local.weight" in source.checkpoint.tensors


def convert(source: Source) -> SavedModel:
    tensors = wespeaker.without_head(source).renamed(_NAMES)
    config = wespeaker.read_config(source)
    known = _RELEASED.get(digest(tensors["projection.0.weight"].tobytes()))
    publisher, licence = known or (wespeaker.publisher_of(source, config), config.licence if config else None)
    planes = tensors.shape("encoder.front.first.conv.weight", 4)[0]
    channels, inputs, _ = tensors.shape("encoder.front.tdnn.conv.weight", 3)
    if inputs % planes:
        raise WavesmithError(f"{tensors.path}: its first time-delay layer does not fit the layers before it.")
    growth, bottleneck, _ = tensors.shape("encoder.blocks.0.layers.0.local.weight", 3)
    embedding = len(tensors["projection.0.weight"])
    encoder = {
        "kind": "campplus",
        "planes": planes,
        "channels": channels,
        "layers": [_layer_count(tensors, block) for block in range(3)],
        "growth": growth,
        "bottleneck": bottleneck,
        "embedding": embedding,
    }
    weights = wespeaker.time_first(tensors)
    name = "encoder.front.tdnn.conv.weight"
    weights[name] = wespeaker.bands_first(weights[name], planes, inputs // planes)
    features = wespeaker.FILTER_BANKS[publisher] | {"bands": inputs // planes * _BAND_REDUCTION}
    table = {"features": features, "encoder": encoder}
    return speaker_model(tensors.path, f"{publisher} CAM++", table, weights, embedding, {}, licence)


def _layer_count(tensors: Tensors, block: int) -> int:
    return sum(bool(re.fullmatch(rf"encoder\.blocks\.{block}\.layers\.\d+\.local\.weight", name)) for name in tensors)


IMPORTER = Importer(
    "CAM++ (3D-Speaker, WeSpeaker)", (*wespeaker.USUAL_NAMES, "campplus_*.pt", "campplus_*.bin"), recognises, convert
)
