"""Faster ways to run a basecaller that torch holds: decoding on its GPU, or eight bits on a CPU."""

import copy
import threading
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, cast

import numpy as np
import torch
from torch import nn

from wavesmith.console import note
from wavesmith.inference.lanes import is_in_lane
from wavesmith.inference.runtime import Runtime
from wavesmith.inference.torch_runtime import TorchRuntime
from wavesmith.models.store import SavedModel
from wavesmith.nn.devices import batch_bytes
from wavesmith.tasks.basecaller.calling.chunking import ChunkRuntime
from wavesmith.tasks.basecaller.decoders import crf_paths_on_gpu
from wavesmith.tasks.basecaller.decoders.decoder import Decoder, require_finite
from wavesmith.tasks.basecaller.networks.crf_head import CrfHead
from wavesmith.tasks.basecaller.networks.int8_head import Int8CrfHead
from wavesmith.tasks.basecaller.networks.int8_instructions import ROWS, instruction_sets
from wavesmith.tasks.basecaller.networks.int8_lstm import Int8Lstm
from wavesmith.tasks.basecaller.networks.int8_product import suits
from wavesmith.tasks.basecaller.networks.network import BasecallerNetwork, BasecallerNetworkSettings
from wavesmith.tasks.basecaller.networks.serial import Convolution, DirectedLstm, Lstm, SerialSettings

_MOST_THREADS = 32
_NETWORK_BYTES_A_SAMPLE = 3000
_BYTES_A_SCORE = 24
"""Decoding holds about six tensors of the scores' size."""
_MOST_SCORES = 2**29
"""A beam search copies them all to the host."""
_MOST_GPU_SAMPLES = 2_500_000
_GPU = threading.Lock()
"""Threads take turns, so that the GPU holds one batch."""


@dataclass(frozen=True)
class DecodingRuntime(ChunkRuntime):
    """Only a path leaves the device, where the scores would be thousands of times larger. A beam needs the CPU."""

    runtime: TorchRuntime
    scores_a_sample: float
    is_on_gpu: ClassVar[bool] = True

    def __call__(self, waveforms: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        with _GPU:
            return self.runtime(waveforms, lengths)

    def batch_chunks(self, chunk_samples: int) -> int:
        bytes_a_sample = _NETWORK_BYTES_A_SAMPLE + _BYTES_A_SCORE * self.scores_a_sample
        samples = min(batch_bytes(self.runtime.device) / bytes_a_sample, _MOST_SCORES / self.scores_a_sample)
        return max(1, int(min(samples, _MOST_GPU_SAMPLES) / chunk_samples))

    def frames(self, chunks: np.ndarray, decoder: Decoder) -> list[np.ndarray]:
        if not decoder.state_length or decoder.method not in crf_paths_on_gpu.METHODS:
            return super().frames(chunks, decoder)
        with _GPU:
            return list(self.runtime(chunks, np.full(len(chunks), chunks.shape[1]), partial(_decoded, decoder)))


def _decoded(decoder: Decoder, scores: torch.Tensor) -> torch.Tensor:
    require_finite(scores.sum(2).cpu().numpy())
    if decoder.stay_penalty:
        scores -= torch.from_numpy(decoder.penalties).to(scores.device)
    return crf_paths_on_gpu.decode(scores, decoder.method, decoder.as_dorado)


class Int8Runtime(ChunkRuntime):
    def batch_chunks(self, chunk_samples: int) -> int:
        return ROWS if is_in_lane() else ROWS * min(torch.get_num_threads(), _MOST_THREADS)


def fastest(saved: SavedModel, runtime: Runtime) -> Runtime:
    if not isinstance(runtime, TorchRuntime):
        return runtime
    if runtime.device.type == "cuda":
        scores = 5 * 4 ** Decoder.of(saved.card.settings).state_length
        return DecodingRuntime(runtime, scores / saved.card.preprocessing["stride"])
    if not saved.card.settings.get("calling", {}).get("int8"):
        return runtime
    if not instruction_sets():
        note("This processor has no AVX2, so the model runs in float32.")
        return runtime
    settings = saved.card.tables(BasecallerNetworkSettings, saved.folder)
    return Int8Runtime(replace(runtime, network=in_int8(cast(BasecallerNetwork, runtime.network), settings)))


def in_int8(network: BasecallerNetwork, settings: BasecallerNetworkSettings) -> BasecallerNetwork:
    """A copy, with integers in each LSTM and head whose inputs are bounded and whose sizes suit them."""
    if not isinstance(settings.encoder, SerialSettings):
        return network
    network = copy.deepcopy(network)
    stack = cast(nn.Sequential, network.encoder)
    bounded_inputs = 0
    for index, layer in enumerate(settings.encoder.layers):
        if isinstance(layer, Lstm) and bounded_inputs and _suits_lstm(layer.size, bounded_inputs):
            stack[index] = Int8Lstm(cast(DirectedLstm, stack[index]))
        is_bounded = isinstance(layer, Lstm) or (isinstance(layer, Convolution) and layer.activation == "tanh")
        bounded_inputs = cast(Lstm, layer).size if is_bounded else 0
    head = network.head
    if bounded_inputs and isinstance(head, CrfHead) and suits(head.linear.out_channels, bounded_inputs):
        network.add_module("head", Int8CrfHead(head))
    return network


def _suits_lstm(size: int, inputs: int) -> bool:
    return suits(4 * size, inputs) and suits(4 * size, size)
