"""Somebody else's ONNX graph as a frozen encoder. The graph is stored among the weights, and joins an export whole."""

from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt
from torch import Tensor, nn

from wavesmith.errors import WavesmithError
from wavesmith.nn.encoders.base import AudioEncoderSettings, FrameEncoder, Frames, Readout
from wavesmith.nn.pooling import MeanPooling

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

PLACEHOLDER_DOMAIN = "wavesmith"
"""Of the node that stands for the graph in a traced network."""
GRAPH_INPUT = "rows"


class OnnxSettings(AudioEncoderSettings):
    input_kinds = ("spectrum", "waveform")
    is_trainable = False
    kind: Literal["onnx"] = "onnx"
    """A frozen ONNX graph. `import` fills in its keys. Other kinds have other keys."""
    graph_bytes: int = Field(ge=1, lt=2**31)
    """The size of the stored graph."""
    size: int = Field(ge=1, le=65_536)
    """The features in each frame that the graph puts out."""
    stride: PositiveInt = 1
    """The graph puts out one frame for this many that it reads."""
    patch: NonNegativeInt = 0
    """The frames, or samples, that the graph reads at a time. A shorter clip is repeated. 0 is the whole clip."""
    patch_peak: NonNegativeFloat = 0.0
    """Each patch of samples has its offset removed, and is scaled to this peak. 0 leaves it as it is."""

    @property
    def frame_size(self) -> int:
        return self.size

    @property
    def frame_stride(self) -> int:
        return self.stride

    def build(self, inputs: int) -> FrameEncoder:
        return OnnxEncoder(self)

    def build_readout(self) -> Readout:
        return Readout(MeanPooling(), nn.Identity(), self.size)


class _RunGraph(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, graph: Tensor, encoder: "OnnxEncoder") -> Tensor:
        try:
            (output,) = encoder.session.run(None, {GRAPH_INPUT: rows.detach().float().cpu().numpy()})
        except Exception as error:  # onnxruntime's errors share no base class
            raise WavesmithError(f"The ONNX encoder failed on {rows.shape[1]:,} frames: {error}") from error
        return torch.from_numpy(output).to(rows.device)

    @staticmethod
    def symbolic(builder: Any, rows: Any, graph: Any, encoder: "OnnxEncoder") -> Any:
        output = builder.op(f"{PLACEHOLDER_DOMAIN}::Encoder", rows, graph)
        return output.setType(rows.type().with_sizes([None, None, encoder.settings.size]))


class OnnxEncoder(FrameEncoder):
    """Its graph takes (rows, frames, inputs) to (rows, frames, size), and always runs on the CPU."""

    graph: Tensor

    def __init__(self, settings: OnnxSettings) -> None:
        super().__init__()
        self.settings = settings
        self.register_buffer("graph", torch.zeros(settings.graph_bytes, dtype=torch.uint8))

    @cached_property
    def session(self) -> "InferenceSession":
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        options.intra_op_num_threads = torch.get_num_threads()
        options.add_session_config_entry("session.force_spinning_stop", "1")  # torch needs the cores between runs
        return onnxruntime.InferenceSession(self.graph.cpu().numpy().tobytes(), options, ["CPUExecutionProvider"])

    def forward(self, features: Tensor, lengths: Tensor | None = None) -> Frames:
        if lengths is not None:  # the graph knows nothing of padding
            rows = [self(row[None, :length])[0][0] for row, length in zip(features, lengths, strict=True)]
            return nn.utils.rnn.pad_sequence(rows, True), torch.tensor(list(map(len, rows)), device=lengths.device)
        patch = self.settings.patch
        if not patch:
            return _RunGraph.apply(features, self.graph, self), None
        last = torch.as_tensor(features.shape[1] - patch).clamp(min=0)
        starts = torch.arange(0, last + 1, self.settings.stride, device=features.device)  # type: ignore[call-overload]
        patches = features[:, (starts[:, None] + torch.arange(patch, device=features.device)) % features.shape[1]]
        patches = patches.flatten(0, 1)
        if self.settings.patch_peak:
            patches = patches - patches.mean(1, keepdim=True)
            patches = patches * self.settings.patch_peak / (patches.abs().amax(1, keepdim=True) + 1e-12)
        outputs = _RunGraph.apply(patches, self.graph, self).mean(1)
        outputs = outputs.masked_fill(outputs.isnan(), 0)  # Some graphs divide digital silence by its level.
        return outputs.reshape(features.shape[0], -1, self.settings.size), None
