"""Any ONNX encoder of audio, frozen."""

from pathlib import Path

import numpy as np
import onnx

from wavesmith.console import note, warn
from wavesmith.errors import WavesmithError, some_of
from wavesmith.importers.frame_model import frame_model
from wavesmith.importers.onnx_config import OnnxConfig, read_config
from wavesmith.importers.onnx_graph import before_last_stride, cut, read_graph, row_by_row, shape_of, sole_input
from wavesmith.importers.source import Importer, Source
from wavesmith.importers.speaker_model import speaker_model
from wavesmith.inference.onnx_runtime import open_session
from wavesmith.models.store import CARD, TRUNK, SavedModel
from wavesmith.notices import Notice
from wavesmith.settings import as_table

_TRIAL_SECONDS = (2, 4)
_TRUNK_TRIAL_FRAMES = 128
_MAX_BYTES = 2**31
"""Protobuf's limit."""


def recognises(source: Source) -> bool:
    if source.path.is_file():
        return source.path.suffix.lower() == ".onnx"
    has_checkpoint = any(any(source.path.glob(pattern)) for pattern in source.usual_names)
    return bool(_files_in(source.path)) and not has_checkpoint and not (source.path / CARD).exists()


def convert(source: Source) -> SavedModel:
    path = _the_file(source.path)
    model = read_graph(path)
    config = read_config(source.config, model, path)
    is_waveform = config.features.output_kind == "waveform"
    shape = shape_of(sole_input(model, path))
    if len(shape) < (1 if is_waveform else 2):
        raise WavesmithError(f"{path}: its input has the shape {shape}, which cannot hold these features.")
    patch = config.patch or shape[-1 if is_waveform or config.input_time_last else -2] or 0
    if config.patch_step and not patch:
        raise WavesmithError(f"{source.config}: patch_step needs patch.")
    if config.patch_peak and not (patch and is_waveform):
        raise WavesmithError(f'{source.config}: patch_peak needs patch, and features.kind = "waveform".')
    _check_rate(config, patch, path)
    encoder = cut(model, config.output or _the_output(model, path), path)
    lengths = [patch or seconds * config.features.rate // config.features.hop for seconds in _TRIAL_SECONDS]
    (short, size), (long, _) = (_output_shape(encoder, len(shape), length, config, path) for length in lengths)
    if not patch and short == long and config.task == "features":
        raise WavesmithError(f"{path}: gives one vector for a clip, not frames. Set `patch` in its --config file.")
    stride = config.patch_step or patch // 2 or round((lengths[1] - lengths[0]) / (long - short) if long > short else 1)
    transposes = (config.input_time_last, config.output_time_last)
    graph = row_by_row(encoder, len(shape), is_waveform, transposes, size).SerializeToString()
    sizes = {"graph_bytes": len(graph), "size": size, "stride": stride, "patch": patch, "patch_peak": config.patch_peak}
    table = {"features": as_table(config.features), "encoder": {"kind": "onnx", **sizes}}
    weights = {"encoder.graph": np.frombuffer(bytearray(graph), np.uint8)}
    if config.task == "speaker":
        return speaker_model(path, config.name, table, weights, size, {}, config.licence)
    saved = frame_model(path, config.name, table, weights, config.licence)
    if config.features.kind == "efficientat" and (trunk := _trunk(model, config.features.bands, path)):
        saved.extras[TRUNK] = np.frombuffer(trunk, np.uint8)
    return saved


def trunk_model(saved: SavedModel) -> SavedModel:
    """An imported EfficientAT's first layers as an encoder. A frame holds every channel of every band."""
    graph = saved.extras[TRUNK].tobytes()
    trunk = onnx.load_from_string(graph)
    features = saved.card.settings["features"]
    silence = np.zeros((1, 1, features["bands"], _TRUNK_TRIAL_FRAMES), np.float32)
    (planes,) = open_session(graph).run(None, {trunk.graph.input[0].name: silence})
    size = planes[..., 0].size
    graph = row_by_row(trunk, 4, False, (True, True), size).SerializeToString()
    stride = _TRUNK_TRIAL_FRAMES // planes.shape[-1]
    table = {
        "features": features,
        "encoder": {"kind": "onnx", "graph_bytes": len(graph), "size": size, "stride": stride},
    }
    weights = {"encoder.graph": np.frombuffer(bytearray(graph), np.uint8)}
    return frame_model(saved.folder, str(saved.card.imported), table, weights, saved.card.licence)


def _trunk(model: onnx.ModelProto, bands: int, path: Path) -> bytes | None:
    """The first layers, for any number of frames. Some exports cannot be freed from their length."""
    middle = before_last_stride(model)
    if middle is None:
        return None
    trunk = cut(model, middle, path)
    del trunk.graph.value_info[:]
    trunk.graph.input[0].type.tensor_type.shape.dim[-1].dim_param = "frames"
    trunk.graph.output[0].type.tensor_type.ClearField("shape")
    graph = trunk.SerializeToString()
    try:
        open_session(graph).run(None, {trunk.graph.input[0].name: np.zeros((1, 1, bands, 77), np.float32)})
    except Exception:  # onnxruntime's errors share no base class
        return None
    return graph


def _check_rate(config: OnnxConfig, patch: int, path: Path) -> None:
    """Samples run through a graph at any rate, so nothing fails when the rate is wrong."""
    features = config.features
    remedy = "State the rate that it was trained at, as features.sample_rate in its --config file."
    if features.output_kind == "waveform" and "sample_rate" not in features.model_fields_set:
        if patch:
            raise WavesmithError(f"{path}: reads {patch:,} samples at a time, and does not say at what rate. {remedy}")
        warn(Notice("sample_rate", f"{path}: is taken to read audio at {features.rate:,} Hz. {remedy}"))
    if patch:
        note(f"It reads {patch * features.hop / features.rate:.3g} s at a time, at {features.rate:,} Hz.")


def _files_in(folder: Path) -> list[Path]:
    return sorted(folder.glob("*.onnx")) or sorted(folder.glob("onnx/*.onnx"))


def _the_file(path: Path) -> Path:
    files = [path] if path.is_file() else _files_in(path)
    if len(files) > 1:
        raise WavesmithError(f"{path}: holds {some_of(file.name for file in files)}. Name one.")
    if files[0].stat().st_size > _MAX_BYTES:
        raise WavesmithError(f"{files[0]}: is larger than the limit of {_MAX_BYTES / 2**30:g} GB.")
    return files[0]


def _the_output(model: onnx.ModelProto, path: Path) -> str:
    names = [value.name for value in model.graph.output]
    if len(names) != 1:
        raise WavesmithError(f"{path}: has the outputs {some_of(names)}. Name one as `output` in its --config file.")
    return names[0]


def _output_shape(encoder: onnx.ModelProto, rank: int, length: int, config: OnnxConfig, path: Path) -> tuple[int, int]:
    """The frames and their size, for an input of this length."""
    bands = config.features.build().size
    axes = [length] if config.features.output_kind == "waveform" else [length, bands]
    shape = [1] * (rank - len(axes)) + (axes[::-1] if config.input_time_last else axes)
    features = np.random.default_rng(0).standard_normal(shape, np.float32)
    try:
        (output,) = open_session(encoder.SerializeToString()).run(None, {encoder.graph.input[0].name: features})
    except Exception as error:  # onnxruntime's errors share no base class
        raise WavesmithError(f"{path}: does not run on features of the shape {shape}: {error}") from error
    real_axes = [count for count in output.shape if count > 1]
    if not 1 <= len(real_axes) <= 2 or output.dtype != np.float32:
        raise WavesmithError(f"{path}: its output is {output.dtype} {output.shape}, not float32 vectors or frames.")
    size = real_axes[0 if config.output_time_last else -1]
    return output.size // size, size


IMPORTER = Importer(
    "an ONNX encoder (WeSpeaker, sherpa-onnx, YAMNet, EfficientAT, Perch, BirdNET, or any with --config)",
    (),
    recognises,
    convert,
)
