"""An imported Dorado model: its identity, qualities and speed. Run it on idle cores.

DATA holds test.pod5 with reference.fasta, and short.pod5 with Dorado's calls by the same model in short_calls.bam.
"""

import argparse
import statistics
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import mappy
import pysam
from common import report

import wavesmith
from wavesmith.models.store import read_model
from wavesmith.tasks.basecaller.calling.caller import Caller
from wavesmith.tasks.basecaller.calling.chunking import ChunkRuntime
from wavesmith.tasks.basecaller.model import BasecallerModel
from wavesmith.tasks.basecaller.reads.log import ReadLog
from wavesmith.tasks.basecaller.sequences.reference import Reference, identity
from wavesmith.workflows.load import open_runtime

GOOD_QUALITY = 10


@dataclass(frozen=True)
class PlainRuntime(ChunkRuntime):
    """The peer: torch's nn.LSTM in float32, with the same reading, decoding and writing around it."""

    chunks: int

    def batch_chunks(self, chunk_samples: int) -> int:
        return self.chunks


def calls(model: BasecallerModel, reads: Path) -> dict:
    caller = Caller(model._saved, model._runtime)
    return {called.call.read_id: called for called in caller.call(caller.open([reads], ReadLog()))}


def accuracy(model: BasecallerModel, data: Path) -> dict:
    reference = Reference(data / "reference.fasta")
    tested = calls(model, data / "test.pod5").values()
    identities = [identity(reference.best_hit(called.call.sequence)) for called in tested]
    ours = calls(model, data / "short.pod5")
    with pysam.AlignmentFile(str(data / "short_calls.bam"), check_sq=False) as records:
        good = [record for record in records if record.get_tag("qs") >= GOOD_QUALITY]
    pairs = [(record, ours[record.query_name]) for record in good if record.query_name in ours]
    agreements = [
        identity(next(mappy.Aligner(seq=record.query_sequence, preset="map-ont").map(called.call.sequence), None))
        for record, called in pairs
    ]
    return {
        "median_identity": statistics.median(identities),
        "good_reads": len(pairs),
        "median_agreement": statistics.median(agreements),
        "median_quality": statistics.median(called.qscore for _, called in pairs),
        "dorado_median_quality": statistics.median(record.get_tag("qs") for record, _ in pairs),
        "median_quality_gap": statistics.median(abs(called.qscore - record.get_tag("qs")) for record, called in pairs),
        "still_good": sum(called.qscore >= GOOD_QUALITY for _, called in pairs),
    }


def speeds(models: dict[str, BasecallerModel], data: Path, out: Path, options: argparse.Namespace) -> dict[str, float]:
    """Samples a second from POD5 to FASTQ: each one's best of some interleaved rounds."""
    clock = time.process_time if options.cpu_time else time.perf_counter
    best = dict.fromkeys(models, 0.0)
    for _ in range(options.rounds):
        for name, model in models.items():
            started = clock()
            counts = model.basecall(data / "short.pod5", data / "test.pod5", out=out, restart=True)
            best[name] = max(best[name], counts["samples"] / (clock() - started))
    return best


def main(options: argparse.Namespace, scratch: Path) -> None:
    wavesmith.import_model(options.model, out=scratch / "model")
    saved = read_model(scratch / "model")
    ours = wavesmith.load(scratch / "model", device="cpu")
    runtime = open_runtime(saved, "cpu")
    peers = {f"float32, batch {size}": BasecallerModel(saved, PlainRuntime(runtime, size)) for size in options.batches}
    report(runtime="default", **accuracy(ours, options.data))
    report(runtime="float32", **accuracy(next(iter(peers.values())), options.data))
    measured = speeds({"default": ours} | peers, options.data, scratch / "calls.fastq", options)
    report(samples_a_second=measured, ratio=measured["default"] / max(measured[name] for name in peers))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="Dorado's folder dna_r10.4.1_e8.2_400bps_hac@v5.0.0")
    parser.add_argument("data", type=Path)
    parser.add_argument("--batches", type=int, nargs="+", default=[8, 16, 32], help="the peer's; its fastest counts")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--cpu-time", action="store_true", help="for cores that are not idle")
    with tempfile.TemporaryDirectory() as folder:
        main(parser.parse_args(), Path(folder))
