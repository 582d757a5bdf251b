"""Networks beside the fastest other ways to run them, with the same weights and threads. Run it on idle cores.

`campplus` needs sherpa-onnx, and senko for its weights and its copy of the publisher's network. `hac` needs no files.
"""

import argparse
import importlib.util
import runpy
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import torch
from common import HAC, report, wavesmith
from onnxruntime.quantization import QuantType, quantize_dynamic

from wavesmith.data.corpus import Corpus, load_corpus
from wavesmith.export.graph import trace
from wavesmith.host import freed_memory_kept
from wavesmith.inference.inputs import clips_of
from wavesmith.inference.onnx_runtime import INPUT_NAME, open_session
from wavesmith.models.store import read_model
from wavesmith.settings import check
from wavesmith.tasks.speaker.embedding import embedding_pipeline
from wavesmith.tasks.speaker.scoring import unit_length
from wavesmith.workflows.load import open_runtime


def in_turns(contenders: dict[str, Callable[[], object]], options: argparse.Namespace) -> dict[str, float]:
    """Each one's median seconds. They take turns, so that a change in the machine's speed hits all."""
    clock = time.process_time if options.cpu_time else time.perf_counter
    seconds = {name: [] for name in contenders}
    for _ in range(options.rounds):
        for name, work in contenders.items():
            started = clock()
            work()
            seconds[name].append(clock() - started)
    return {name: statistics.median(times) for name, times in seconds.items()}


def write_for_sherpa(source: Path, weights: Path, path: Path) -> None:
    """The publisher's network from filter banks on, with the metadata that sherpa-onnx reads."""
    network = runpy.run_path(str(source))["CAMPPlus"](feat_dim=80, embedding_size=192).eval()
    network.load_state_dict(torch.load(weights, map_location="cpu", weights_only=True))
    axes = {"x": {0: "N", 1: "T"}, "embedding": {0: "N"}}
    names = {"input_names": ["x"], "output_names": ["embedding"], "dynamic_axes": axes}
    torch.onnx.export(network, (torch.randn(1, 345, 80),), path, opset_version=13, dynamo=False, **names)
    model = onnx.load(path)
    facts = {"framework": "3d-speaker", "language": "any", "sample_rate": "16000", "output_dim": "192"}
    onnx.helper.set_model_props(model, facts | {"normalize_samples": "1", "feature_normalize_type": "global-mean"})
    onnx.save(model, path)


def sherpa_embedder(path: Path, corpus: Corpus) -> Callable[[], list]:
    import sherpa_onnx

    config = sherpa_onnx.SpeakerEmbeddingExtractorConfig(model=str(path), num_threads=torch.get_num_threads())
    extractor = sherpa_onnx.SpeakerEmbeddingExtractor(config)

    def embed(row: int) -> list[float]:
        stream = extractor.create_stream()
        stream.accept_waveform(corpus.rate, corpus.samples(row).astype(np.float32))
        stream.input_finished()
        return extractor.compute(stream)

    return lambda: list(map(embed, range(len(corpus))))


def own_embedder(folder: Path, corpus: Corpus) -> Callable[[], list]:
    saved = read_model(folder)
    pipeline = embedding_pipeline(saved.card, open_runtime(saved, "cpu"))
    return lambda: pipeline.run(clips_of(corpus, range(len(corpus))))


def campplus(options: argparse.Namespace, scratch: Path) -> None:
    """From decoded clips to their embeddings."""
    senko = Path(importlib.util.find_spec("senko").origin).parent
    weights = next(senko.glob("models/*/campplus_cn_en_common.pt"))
    models = options.out or scratch
    if not (models / "float").exists():
        wavesmith("import", weights, "--out", models / "float")
    if not (models / "int8").exists():
        wavesmith("export", models / "float", "--out", models / "int8", "--int8", "--data", options.data)
    if not (models / "sherpa.onnx").exists():
        write_for_sherpa(senko / "camplusplus.py", weights, models / "sherpa.onnx")
    corpus = load_corpus(options.data).sample(options.clips)
    contenders = {"sherpa-onnx": sherpa_embedder(models / "sherpa.onnx", corpus)}
    contenders |= {name: own_embedder(models / name, corpus) for name in ("float", "int8")}
    # senko's copy ends in a ReLU. The cosine stays below 1, since sherpa-onnx computes filter banks of its own.
    vectors = {name: unit_length(np.array(embed()).clip(min=0)) for name, embed in contenders.items()}
    seconds = in_turns(contenders, options)
    for name in contenders:
        report(
            runtime=name,
            times_real_time=corpus.seconds / seconds[name],
            ratio=seconds["sherpa-onnx"] / seconds[name],
            median_cosine=float(np.median((vectors[name] * vectors["sherpa-onnx"]).sum(1))),
        )


@torch.no_grad()
def hac(options: argparse.Namespace, scratch: Path) -> None:
    """From chunks of current to scores, with random weights. The decoding after that is the same for both."""
    from wavesmith.tasks.basecaller.calling.runtimes import Int8Runtime, in_int8
    from wavesmith.tasks.basecaller.networks.network import BasecallerNetwork, BasecallerNetworkSettings

    torch.manual_seed(0)
    settings = check(BasecallerNetworkSettings, HAC, "hac")
    network = BasecallerNetwork(settings).eval()
    for weight in network.parameters():
        if weight.ndim > 1:  # Signals must be as large as in a trained network, or they would round to zero.
            torch.nn.init.normal_(weight, std=2 / weight[0].numel() ** 0.5)
    ours = in_int8(network, settings)
    batches = {"ours": Int8Runtime(ours).batch_chunks(options.chunk)}
    batches |= {f"onnxruntime, batch {size}": size for size in options.batches}
    chunks = torch.randn(max(batches.values()), options.chunk)
    graph = onnx.load_from_string(trace(network, chunks[0].numpy()))
    integers = {"op_types_to_quantize": ["LSTM", "MatMul"], "per_channel": True, "weight_type": QuantType.QInt8}
    quantize_dynamic(graph, scratch / "hac.onnx", reduce_range=True, **integers)  # AVX2 overflows at the full range.
    session = open_session((scratch / "hac.onnx").read_bytes(), torch.get_num_threads())

    def peer(signals: torch.Tensor) -> torch.Tensor:
        return torch.from_numpy(session.run(None, {INPUT_NAME: signals.numpy()})[0])

    runs = {name: ours if name == "ours" else peer for name in batches}
    exact = network(chunks[:1])
    errors = {name: float((run(chunks[:1]) - exact).std() / exact.std(1).mean()) for name, run in runs.items()}
    with freed_memory_kept():
        seconds = in_turns({name: partial(runs[name], chunks[:size]) for name, size in batches.items()}, options)
    speeds = {name: size * options.chunk / seconds[name] for name, size in batches.items()}
    fastest_peer = max(speed for name, speed in speeds.items() if name != "ours")
    for name, speed in speeds.items():
        report(runtime=name, samples_a_second=speed, ratio=speed / fastest_peer, relative_error=errors[name])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--cpu-time", action="store_true", help="for cores that are not idle")
    networks = parser.add_subparsers(required=True)
    speakers = networks.add_parser("campplus")
    speakers.add_argument("data", type=Path, help="SPEAKER/[SESSION/]clip folders")
    speakers.add_argument("--clips", type=int, default=60)
    speakers.add_argument("--out", type=Path, help="keep the models here, and use them if they are there")
    speakers.set_defaults(measure=campplus)
    bases = networks.add_parser("hac")
    bases.add_argument("--chunk", type=int, default=3996, help="in samples")
    bases.add_argument("--batches", type=int, nargs="+", default=[8, 16, 32], help="the peer's; its fastest counts")
    bases.set_defaults(measure=hac)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        arguments.measure(arguments, Path(folder))
