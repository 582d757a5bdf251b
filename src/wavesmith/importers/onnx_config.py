"""What an ONNX file cannot say of itself: its front end, and which of its tensors is the embedding."""

from pathlib import Path
from typing import Literal

import onnx
from pydantic import Field, NonNegativeFloat, PositiveInt

from wavesmith.audio.decode import SAMPLE_RATE
from wavesmith.errors import WavesmithError
from wavesmith.importers import wespeaker
from wavesmith.importers.onnx_graph import before_last_layer, shape_of, sole_input
from wavesmith.nn.encoders.registry import AnyFrontEnd
from wavesmith.settings import Section, Table, check, merge, read_toml

_PRESETS = ("wespeaker", "sherpa-onnx", "yamnet", "efficientat", "perch", "birdnet")
_YAMNET_STEP_FRAMES = 48
_YAMNET_PATCH_SAMPLES = 15_600
_EFFICIENTAT_PATCH_FRAMES = 100
_PERCH_RATE = 32_000
_PERCH_PATCH_SAMPLES = 160_000
_PERCH_PEAK = 0.25
_BIRDNET_2_RATE = 48_000
_BIRDNET_3_RATE = 32_000
_BIRDNET_SECONDS = 3
_SHERPA_TAPERS = {"wespeaker": "hamming", "3d-speaker": "povey"}


class OnnxConfig(Section):
    task: Literal["speaker", "features"]
    """Whether its output is a voice embedding, or features for --init."""
    features: AnyFrontEnd = Field(discriminator="kind")
    output: str | None = None
    """Any tensor of the graph. Unset is its only output."""
    input_time_last: bool = False
    """Whether it reads bands by frames, rather than frames by bands."""
    output_time_last: bool = False
    patch: PositiveInt | None = None
    """The frames, or samples, that it is given at a time. Unset is its fixed length if it has one, or the clip."""
    patch_step: PositiveInt | None = None
    """Unset is half a patch."""
    patch_peak: NonNegativeFloat = 0.0
    """The peak to which each patch of samples is scaled. 0 leaves it as it is."""
    licence: str | None = None
    name: str = "ONNX encoder"


def read_config(given: Path | None, model: onnx.ModelProto, path: Path) -> OnnxConfig:
    """`given` is a TOML file, which may name a `preset`, or is itself a preset's name."""
    if given is None:
        table: Table = {"preset": _evident_preset(model, path)}
    elif str(given).lower() in _PRESETS and not given.is_file():
        table = {"preset": str(given).lower()}
    elif given.is_file():
        table = read_toml(given)
    else:
        raise WavesmithError(f"--config {given}: is neither a file nor one of {', '.join(_PRESETS)}.")
    preset = table.pop("preset", None)
    config = check(OnnxConfig, merge(_preset(preset, model, path), table) if preset else table, given or path)
    stated = next((entry.value for entry in model.metadata_props if entry.key == "sample_rate"), "")
    if stated.isdecimal() and int(stated) != config.features.rate:
        raise WavesmithError(
            f"{path}: its metadata gives a rate of {stated} Hz, but its features are set for "
            f"{config.features.rate} Hz. Set features.sample_rate in its --config file."
        )
    return config


def _evident_preset(model: onnx.ModelProto, path: Path) -> str:
    if any(entry.key == "framework" for entry in model.metadata_props):
        return "sherpa-onnx"
    if [value.name for value in (*model.graph.input, *model.graph.output)] == ["feats", "embs"]:
        return "wespeaker"
    raise WavesmithError(
        f"{path}: does not say what features it reads. Give --config one of {', '.join(_PRESETS)}, or a TOML file "
        "with `task` and a [features] table."
    )


def _preset(name: object, model: onnx.ModelProto, path: Path) -> Table:
    shape = shape_of(sole_input(model, path))
    bands = {"bands": shape[-1]} if shape and shape[-1] else {}
    if name == "wespeaker":
        return {"name": "WeSpeaker ONNX", "task": "speaker", "features": wespeaker.FEATURES | bands}
    if name == "sherpa-onnx":
        return {"name": "sherpa-onnx", "task": "speaker", "features": _sherpa_features(model, path) | bands}
    if name == "efficientat":
        return _efficientat(model, shape, path)
    if name == "perch":
        return _perch(model, shape, path)
    if name == "birdnet":
        return _birdnet(model, shape, path)
    if name != "yamnet":
        raise WavesmithError(f"There is no ONNX preset {name!r}. Choose from {', '.join(_PRESETS)}.")
    table = {"name": "YAMNet", "task": "features", "licence": "Apache-2.0", "output": before_last_layer(model, path)}
    if len(shape) < 3:  # its front end is inside it
        return table | {"features": {"kind": "waveform", "sample_rate": SAMPLE_RATE}, "patch": _YAMNET_PATCH_SAMPLES}
    return table | {"features": {"kind": "vggish"}, "patch_step": _YAMNET_STEP_FRAMES}


def _efficientat(model: onnx.ModelProto, shape: list[int | None], path: Path) -> Table:
    if len(shape) != 4:
        raise WavesmithError(f"{path}: its input has the shape {shape}. EfficientAT's is (batch, 1, bands, frames).")
    table = {"name": "EfficientAT", "task": "features", "licence": "MIT", "input_time_last": True}
    # Its second output is the embedding, whatever the export called it.
    output = model.graph.output[-1].name if len(model.graph.output) > 1 else before_last_layer(model, path)
    features = {"kind": "efficientat", "bands": shape[2] or 128}
    return table | {"features": features, "output": output, "patch": shape[3] or _EFFICIENTAT_PATCH_FRAMES}


def _perch(model: onnx.ModelProto, shape: list[int | None], path: Path) -> Table:
    if shape[1:] not in ([_PERCH_PATCH_SAMPLES], [None]):
        raise WavesmithError(f"{path}: its input has the shape {shape}. Perch's is (batch, {_PERCH_PATCH_SAMPLES}).")
    table = {"name": "Perch", "task": "features", "licence": "Apache-2.0", "output": _embedding(model, path)}
    features = {"kind": "waveform", "sample_rate": _PERCH_RATE}
    return table | {"features": features, "patch": _PERCH_PATCH_SAMPLES, "patch_peak": _PERCH_PEAK}


def _birdnet(model: onnx.ModelProto, shape: list[int | None], path: Path) -> Table:
    """Version 2 reads exactly 3 s at 48 kHz, and version 3 any length at 32 kHz."""
    if shape[1:] == [_BIRDNET_SECONDS * _BIRDNET_2_RATE]:
        rate = _BIRDNET_2_RATE
    elif shape[1:] in ([_BIRDNET_SECONDS * _BIRDNET_3_RATE], [None]):
        rate = _BIRDNET_3_RATE
    else:
        raise WavesmithError(f"{path}: its input has the shape {shape}. BirdNET's is (batch, 3 s of samples).")
    # Version 3's publishers state two licences, so the stricter one is recorded.
    table = {"name": "BirdNET", "task": "features", "licence": "CC-BY-NC-SA-4.0", "output": _embedding(model, path)}
    return table | {"features": {"kind": "waveform", "sample_rate": rate}, "patch": _BIRDNET_SECONDS * rate}


def _embedding(model: onnx.ModelProto, path: Path) -> str:
    named = [value.name for value in model.graph.output if value.name.lower().startswith("embedding")]
    return named[0] if named else before_last_layer(model, path)


def _sherpa_features(model: onnx.ModelProto, path: Path) -> Table:
    """Those that the network was trained on, by the toolkit that its metadata names."""
    stated = {entry.key: entry.value for entry in model.metadata_props}
    framework = stated.get("framework")
    if framework not in _SHERPA_TAPERS or stated.get("sample_rate", str(SAMPLE_RATE)) != str(SAMPLE_RATE):
        raise WavesmithError(
            f"{path}: its metadata gives the framework {framework} and the rate {stated.get('sample_rate')}. "
            f"The sherpa-onnx preset knows {' and '.join(_SHERPA_TAPERS)} at {SAMPLE_RATE} Hz."
        )
    scale = 1.0 if stated.get("normalize_samples") == "1" else 32768.0
    return {"kind": "kaldi_fbank", "taper": _SHERPA_TAPERS[framework], "sample_scale": scale}
