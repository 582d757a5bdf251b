"""Basecaller benchmarks, for idle cores. DATA is the data set r10 for `moves` and `fine_tune`, else nanopore."""

import argparse
import re
import runpy
import shlex
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pysam
import torch
from common import best_seconds, report, wavesmith

from wavesmith.host import freed_memory_kept
from wavesmith.nn.devices import pick_device, pick_precision
from wavesmith.settings import check
from wavesmith.tasks.basecaller.chunks.folder import open_chunks
from wavesmith.tasks.basecaller.networks.crf_head import crf_losses
from wavesmith.tasks.basecaller.reads.files import find_read_files, stream_reads
from wavesmith.tasks.basecaller.reads.read import Read
from wavesmith.tasks.basecaller.sequences.reference import Reference, identity
from wavesmith.tasks.basecaller.training.objective import BasecallerObjective
from wavesmith.tasks.basecaller.training.settings import BasecallerSettings
from wavesmith.tasks.registry import find_task

FIGURES = ("median_identity", "mean_identity", "aligned", "identity_by_quality")
PEER_READS = 12
SHORT_READ_SAMPLES = 5000


def accuracy(options: argparse.Namespace, scratch: Path) -> None:
    run = options.out or scratch / "run"
    reads = options.data / "reads"
    trained, peak_gb = wavesmith(
        "train", "basecaller", options.data / "train", "--out", run, "--minutes", options.minutes
    )
    tested, _ = wavesmith("evaluate", run, reads / "klebsiella.pod5", "--reference", reads / "reference.fasta")
    called, _ = wavesmith("basecall", run, reads, "--out", scratch / "calls.fastq")
    speed = called["samples"] / called["seconds"]
    report(**{name: tested[name] for name in FIGURES}, steps=trained["steps"], peak_gb=peak_gb, samples_a_second=speed)
    cut = scratch / "cut"
    cut.mkdir()
    for read in stream_reads(find_read_files([reads], print), print):
        write_fast5(cut, replace(read, raw=read.raw[:SHORT_READ_SAMPLES]))
    for name, folder in (("whole", reads), ("cut", cut)):
        tested, _ = wavesmith("evaluate", run, folder, "--reference", reads / "reference.fasta")
        report(which=name, reads=tested["reads"], aligned=round(tested["aligned"] * tested["reads"]))


def moves(options: argparse.Namespace, scratch: Path) -> None:
    """`fast` from scratch, on the labels that another basecaller's move tables give."""
    data = options.data
    run = options.out or scratch / "run"
    wavesmith("label", data / "calls.bam", data / "train.pod5", "--out", scratch / "chunks")
    trained, peak_gb = wavesmith("train", "basecaller", scratch / "chunks", "--out", run, "--minutes", options.minutes)
    tested, _ = wavesmith("evaluate", run, data / "test.pod5", "--reference", data / "reference.fasta")
    figures = {name: tested[name] for name in (*FIGURES, "median_identity_interval", "reads")}
    report(**figures, steps=trained["steps"], peak_gb=peak_gb)
    report(which="published calls", **published_identity(data))


def published_identity(data: Path) -> dict:
    reference = Reference(data / "reference.fasta")
    with pysam.AlignmentFile(str(data / "test_calls.bam"), check_sq=False) as records:
        primary = (record for record in records if not (record.is_secondary or record.is_supplementary))
        identities = [identity(reference.best_hit(record.get_forward_sequence())) for record in primary]
    return {"median_identity": np.median(identities), "aligned": int(np.count_nonzero(identities))}


def fine_tune(options: argparse.Namespace, scratch: Path) -> None:
    """What a good model loses by training on its own calls, from which it has nothing to learn."""
    data = options.data / "5khz"
    reads = data / "unlabelled/zymo.pod5"
    model = scratch / "model"
    run = options.out or scratch / "run"
    wavesmith("import", options.weights, "--out", model)
    wavesmith("basecall", model, reads, "--out", scratch / "calls.bam")
    wavesmith("label", scratch / "calls.bam", reads, "--scale-for", model, "--out", scratch / "chunks")
    trained, peak_gb = wavesmith(
        "train", "basecaller", scratch / "chunks", "--init", model, "--out", run, "--minutes", options.minutes
    )
    before, after = (
        wavesmith("evaluate", folder, data / "test.pod5", "--reference", data / "reference.fasta")[0]["mean_identity"]
        for folder in (model, run)
    )
    report(before=before, after=after, steps=trained["steps"], best_step=trained["best_step"], peak_gb=peak_gb)


def write_fast5(folder: Path, read: Read) -> None:
    """Bonito wants each of these attributes, and its text as bytes."""
    with h5py.File(folder / f"{read.id}.fast5", "w") as file:
        file.attrs["file_version"] = "2.0"
        group = file.create_group(f"read_{read.id}")
        group["Raw/Signal"] = read.raw
        group["Raw"].attrs.update(read_id=np.bytes_(read.id), duration=len(read.raw), start_time=0, start_mux=1)
        channel = {"digitisation": 1.0, "range": read.step, "offset": read.offset, "channel_number": np.bytes_("1")}
        group.create_group("channel_id").attrs.update(channel, sampling_rate=read.sample_rate)
        group.create_group("tracking_id").attrs["run_id"] = np.bytes_("benchmark")


def bonito(options: argparse.Namespace, scratch: Path) -> None:
    """Bonito 0.2.3's weights in Wavesmith, and Bonito itself. It is slow, so both are timed on the shortest reads."""
    model = scratch / "model"
    reads = options.data / "reads"
    short = scratch / "short"
    wavesmith("import", options.weights, "--out", model)
    short.mkdir()
    for read in sorted(stream_reads(find_read_files([reads], print), print), key=lambda read: len(read.raw))[
        :PEER_READS
    ]:
        write_fast5(short, read)
    ours, _ = wavesmith("basecall", model, short, "--out", scratch / "calls.fastq", "--device=cpu")
    command = [*shlex.split(options.peer), "basecaller", str(options.weights), str(short), "--device", "cpu"]
    with (scratch / "bonito.fasta").open("w") as calls:  # it names its summary after this file
        log = subprocess.run(command, stdout=calls, stderr=subprocess.PIPE, text=True, check=True).stderr
    theirs = float(re.findall(r"samples per second (\S+)", log)[-1])
    speed = ours["samples"] / ours["seconds"]
    report(samples_a_second=speed, bonito_samples_a_second=theirs, ratio=speed / theirs)
    tested, _ = wavesmith("evaluate", model, reads / "klebsiella.pod5", "--reference", reads / "reference.fasta")
    report(**{name: tested[name] for name in FIGURES})


def loss(options: argparse.Namespace, scratch: Path) -> None:
    """The CRF loss, forward and backward, against its plain version and against a whole step of the `crf` preset."""

    device = pick_device("auto")
    settings = check(BasecallerSettings, find_task("basecaller").training().preset("crf"), "crf")
    objective = BasecallerObjective(settings).to(device)
    precision = pick_precision("auto", device)
    chunks = open_chunks(options.data / "train").sample(options.batch)
    signals, labels, lengths = (torch.from_numpy(array).to(device) for array in chunks.load())
    with torch.no_grad():
        scores = objective.model(signals).unflatten(2, (5, -1))

    def step() -> None:
        with torch.autocast(device.type, precision, precision != torch.float32):
            objective(0, signals, labels, lengths)["loss"].backward()

    plain_losses = runpy.run_path(str(Path(__file__).parents[1] / "tests/plain_crf.py"))["losses"]
    tuned, plain = (
        best_seconds(lambda losses=losses: losses(scores.detach().requires_grad_(), labels, lengths).sum().backward())
        for losses in (crf_losses, plain_losses)
    )
    with freed_memory_kept():
        whole = best_seconds(step)
    report(device=device.type, seconds=tuned, ratio=plain / tuned, step_seconds=whole, share_of_step=tuned / whole)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("accuracy", "moves", "fine_tune", "bonito", "loss"))
    parser.add_argument("data", type=Path)
    parser.add_argument("--minutes", type=float, default=5)
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument("--weights", type=Path, help="ont-bonito 0.2.3's dna_r9.4.1; for fine_tune, a Dorado model")
    parser.add_argument("--peer", default="bonito", help="the command that runs it")
    parser.add_argument("--out", type=Path, help="keep the run in this new folder")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        globals()[arguments.what](arguments, Path(folder))
