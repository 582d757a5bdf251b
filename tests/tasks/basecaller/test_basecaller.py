"""The basecaller, from raw files to BAM and back to a training folder."""

import csv
import json
import shutil
import subprocess

import numpy as np
import pysam
import pytest
import torch
from torch import nn

import wavesmith
from support import SMALL_BASECALLER, set_flags
from wavesmith.models.store import read_model
from wavesmith.tasks.basecaller.chunks.folder import open_chunks
from wavesmith.tasks.basecaller.reads.files import stream_reads
from wavesmith.tasks.basecaller.sequences.reference import Reference, identity
from wavesmith.tasks.basecaller.simulation.from_table import generate_levels, write_reads


def table(path):
    return list(csv.DictReader(path.read_text().splitlines(), delimiter="\t"))


@pytest.fixture(scope="module")
def reads(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reads")
    write_reads(folder / "reads.slow5", folder / "genome.fasta", generate_levels(), count=14, bases=800)
    return folder / "reads.slow5", folder / "genome.fasta"


@pytest.mark.parametrize("decoder", ["greedy", "viterbi", "beam"])
def test_a_trained_model_calls_new_reads(basecaller_run, reads, decoder):
    figures = wavesmith.load(basecaller_run).evaluate(reads[0], reference=reads[1], decoder=decoder)
    assert figures["median_identity"] > (0.8 if decoder == "greedy" else 0.85) and figures["aligned"] > 0.9
    if decoder == "beam":
        assert figures["identity_by_quality"] == pytest.approx(figures["median_identity"], abs=0.05)
    assert ("calibrated for the beam decoder" in " ".join(figures["warnings"])) == (decoder != "beam")
    assert "validation_median" in (basecaller_run / "training.csv").read_text()


def test_bam_fastq_and_summary_agree(cli, basecaller_run, reads, tmp_path):
    assert cli("basecall", basecaller_run, reads[0], "--out", tmp_path / "a.bam", "--reference", reads[1])[0] == 0
    assert cli("basecall", basecaller_run, reads[0], "--out", tmp_path / "b.fastq")[0] == 0
    records = list(pysam.AlignmentFile(tmp_path / "a.bam"))
    genome = reads[1].read_text().split()[1]
    plain = pysam.FastxFile(tmp_path / "b.fastq")
    for record, entry, row in zip(records, plain, table(tmp_path / "a_summary.tsv"), strict=True):
        stride, *moves = record.get_tag("mv")
        assert record.get_forward_sequence() == entry.sequence and record.query_name == entry.name == row["read_id"]
        assert sum(moves) == len(entry.sequence) and len(moves) * stride == record.get_tag("ns") - record.get_tag("ts")
        assert record.get_tag("fn") == reads[0].name
        if record.is_mapped:
            assert record.get_reference_sequence().upper() == genome[record.reference_start : record.reference_end]
    assert {record.is_reverse for record in records} == {True, False}


@pytest.mark.skipif(not shutil.which("samtools"), reason="needs samtools")
def test_samtools_accepts_an_unaligned_bam(basecaller_run, reads, tmp_path):
    wavesmith.load(basecaller_run).basecall(reads[0], out=tmp_path / "calls.bam")
    result = subprocess.run(["samtools", "view", "-c", tmp_path / "calls.bam"], capture_output=True, text=True)
    assert (result.stdout, result.stderr) == ("14\n", "")


def test_filters_and_rna(basecaller_run, reads, tmp_path):
    model = wavesmith.load(basecaller_run)
    out = tmp_path / "calls.fastq"
    (tmp_path / "ids.csv").write_text("\ufeffnote,Read_ID\r\nx,synthetic-read-3\r\ny,absent\r\n")
    result = model.basecall(reads[0], out=out, read_ids=tmp_path / "ids.csv")
    forwards = out.read_text().splitlines()
    assert result["written"] == 1 and "absent" in result["warnings"][0]
    model.basecall(reads[0], out=out, read_ids=tmp_path / "ids.csv", rna=True)
    assert out.read_text().splitlines()[1::2] == [line[::-1] for line in forwards[1::2]]
    assert model.basecall(reads[0], out=out, min_quality=60)["low_quality"] == 14


def test_damage_costs_only_the_damaged_read(cli, basecaller_run, reads, tmp_path):
    lines = reads[0].read_text().splitlines()
    lines[7] = lines[7].replace(",", ",x", 1)
    (tmp_path / "a.slow5").write_text("\n".join([*lines, ""]))
    for suffix in ("pod5", "fast5", "blow5"):
        (tmp_path / f"b.{suffix}").write_bytes(b"not reads")
    code, output, error = cli("basecall", basecaller_run, tmp_path, "--out", tmp_path / "calls.fastq", "--json")
    assert code == 0 and (json.loads(output)["written"], json.loads(output)["damaged"]) == (13, 4)
    code, _, error = cli("basecall", basecaller_run, tmp_path / "b.pod5", "--out", tmp_path / "none.fastq")
    assert code == 2 and "b.pod5" in error and not (tmp_path / "none.fastq").exists()


def test_label_makes_a_folder_that_fine_tunes(cli, basecaller_run, reads, tmp_path):
    model = wavesmith.load(basecaller_run)
    counts = wavesmith.label(basecaller_run, reads[0], reference=reads[1], out=tmp_path / "data", chunk=1000)
    training = open_chunks(tmp_path / "data")
    validation = open_chunks(tmp_path / "data/validation")
    assert counts["training_chunks"] == len(training) > 40 and not training.reads & validation.reads
    assert model.evaluate(tmp_path / "data")["median_accuracy"] > 0.85
    assert (
        cli("train", "basecaller", tmp_path / "data", "--init", basecaller_run, "--out", tmp_path / "run", "--steps=2")[
            0
        ]
        == 0
    )
    assert wavesmith.load(tmp_path / "run").evaluate(reads[0], reference=reads[1])["warning_kinds"][0] == "leak"


def test_export_calls_the_same_bases(basecaller_run, reads, tmp_path):
    wavesmith.export_model(basecaller_run, out=tmp_path / "exported")
    current = next(stream_reads([reads[0]], print)).current
    assert (
        wavesmith.load(tmp_path / "exported").call(current).sequence
        == wavesmith.load(basecaller_run).call(current).sequence
    )


@pytest.mark.parametrize(("preset", "changes"), [("quartznet", {}), ("crf-small", {"head.state_length": 2})])
def test_the_published_presets_take_a_step(cli, chunks, tmp_path, preset, changes):
    flags = set_flags({"batch.size": 2, "data.validation_chunks": 2} | changes)
    code, _, error = cli("train", "basecaller", chunks, "--preset", preset, "--out", tmp_path, "--steps=1", *flags)
    assert code == 0 and np.isfinite(read_model(tmp_path).card.figures["loss"]), error


def test_a_training_folders_faults_are_named(cli, chunks, tmp_path):
    data = shutil.copytree(chunks, tmp_path / "data")
    flags = ["--out", tmp_path / "run", "--steps=1"]
    code, _, error = cli("train", "basecaller", data, *flags, "--set=signal.scaling=quantile")
    assert code == 2 and "medmad" in error
    np.save(data / "indices.npy", np.array([5, 3, 10**6]))
    assert open_chunks(data).rows.tolist() == [5, 3]
    (data / "references.npy").write_bytes((chunks / "references.npy").read_bytes()[:500])
    code, _, error = cli("train", "basecaller", data, *flags)
    assert code == 2 and "references.npy" in error


def test_an_imported_crf_scores_edges_as_bonito_describes(tmp_path):
    torch.manual_seed(0)
    convolutions = [
        nn.Conv1d(*sizes, width, stride, width // 2)
        for *sizes, width, stride in ((1, 4, 5, 1), (4, 16, 5, 1), (16, 8, 19, 5))
    ]
    lstms = [nn.LSTM(8, 8) for _ in range(5)]
    linear = nn.Linear(8, 64)
    parts = {f"{i}.conv": c for i, c in enumerate(convolutions)} | {f"{4 + i}.rnn": r for i, r in enumerate(lstms)}
    state = {
        f"encoder.{p}.{k}": v
        for p, part in (parts | {"9.linear": linear}).items()
        for k, v in part.state_dict().items()
    }
    torch.save(state, tmp_path / "weights_3.tar")
    config = (
        '[model]\npackage = "bonito.crf"\n[global_norm]\nstate_len = 2\n[encoder]\nfeatures = 8\nblank_score = 2.0\n'
    )
    (tmp_path / "config.toml").write_text(config)
    wavesmith.import_model(tmp_path, out=tmp_path / "model")

    x = signal = torch.randn(1, 1, 500)
    for convolution in convolutions:
        x = nn.functional.silu(convolution(x))
    x = x.permute(2, 0, 1)
    for index, lstm in enumerate(lstms):
        x = lstm(x)[0] if index % 2 else lstm(x.flip(0))[0].flip(0)
    expected = nn.functional.pad(5 * linear(x).tanh().view(100, 16, 4), (1, 0), value=2.0).detach()
    scores = wavesmith.load(tmp_path / "model")._runtime(signal[0].numpy(), np.array([500]))
    np.testing.assert_allclose(scores.reshape(100, 5, 16), expected.transpose(1, 2), atol=1e-5)


def test_the_first_5000_samples_of_real_reads_call_nearly_as_well_as_whole_ones(shared, tmp_path):
    folder = shared / "nanopore"
    settings = SMALL_BASECALLER | {"encoder.channels": 48, "encoder.blocks": 2}
    wavesmith.train("basecaller", folder / "train", out=tmp_path, steps=1200, settings=settings)
    model = wavesmith.load(tmp_path)
    reference = Reference(folder / "reads/reference.fasta")
    currents = [read.current for read in stream_reads(sorted(folder.glob("reads/*.pod5")), print)]
    whole, short = (
        np.array([identity(reference.best_hit(model.call(current[:end]).sequence)) for current in currents])
        for end in (None, 5000)
    )
    # minimap2 finds too few seeds in some short calls of so briefly trained a model.
    assert np.mean(short > 0) >= 0.35 and np.median(short[short > 0]) > np.median(whole) - 0.02
