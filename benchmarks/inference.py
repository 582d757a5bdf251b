"""The speed and, on a GPU, the peak memory of large networks with random weights, in the batches that commands use."""

import argparse
from collections.abc import Callable

import numpy as np
import torch
from common import HAC, best_seconds, report

from wavesmith.audio.decode import SAMPLE_RATE
from wavesmith.inference.batches import run_pieces
from wavesmith.inference.torch_runtime import TorchRuntime
from wavesmith.nn.devices import pick_device
from wavesmith.nn.networks import ClipNetwork, ClipNetworkSettings
from wavesmith.settings import check
from wavesmith.tasks.basecaller.calling.runtimes import DecodingRuntime
from wavesmith.tasks.basecaller.decoders.decoder import Decoder
from wavesmith.tasks.basecaller.networks.network import BasecallerNetwork, BasecallerNetworkSettings

ENCODERS = {
    "wav2vec2-base": {"features": {"kind": "waveform"}, "encoder": {"kind": "wav2vec2"}},
    "campplus": {"features": {"kind": "kaldi_fbank"}, "encoder": {"kind": "campplus"}},
}
CLIP_SECONDS = 5
CHUNK_SAMPLES = 9996


def measure(name: str, work: Callable[[], object], samples: int, device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats()
    figures = {"device": device.type, "samples_a_second": samples / best_seconds(work, repeats=1)}
    if device.type == "cuda":
        card = torch.cuda.get_device_properties(device)
        peak = torch.cuda.max_memory_allocated()
        figures |= {"device": card.name, "peak_gb": peak / 1e9, "share_of_card": peak / card.total_memory}
    report(network=name, **figures)


def embed(name: str, seconds: float, device: torch.device) -> None:
    network = ClipNetwork(check(ClipNetworkSettings, ENCODERS[name] | {"adapter": {"size": 0}}, name))
    runtime = TorchRuntime(network.to(device).eval().embed, device)
    random = np.random.default_rng(0)
    # Lengths differ, since padding takes more memory.
    lengths = min(seconds, CLIP_SECONDS) * SAMPLE_RATE * random.uniform(0.9, 1, max(1, int(seconds / CLIP_SECONDS)))
    clips = [random.standard_normal(int(length), np.float32) for length in lengths]
    measure(name, lambda: list(run_pieces(runtime, clips)), sum(map(len, clips)), device)


def call(device: torch.device) -> None:
    settings = check(BasecallerNetworkSettings, HAC, "hac")
    decoder = Decoder(settings.head.state_length, "viterbi")
    scores_a_sample = 5 * 4**decoder.state_length / settings.encoder.frame_stride
    runtime = DecodingRuntime(TorchRuntime(BasecallerNetwork(settings).to(device).eval(), device), scores_a_sample)
    count = runtime.batch_chunks(CHUNK_SAMPLES) if device.type == "cuda" else 1
    chunks = np.random.default_rng(0).standard_normal((count, CHUNK_SAMPLES), np.float32)
    measure("hac", lambda: runtime.frames(chunks, decoder), chunks.size, device)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=800, help="of audio, for each encoder")
    options = parser.parse_args()
    for encoder in ENCODERS:
        embed(encoder, options.seconds, pick_device("auto"))
    call(pick_device("auto"))
