"""What `basecall` writes, and where."""

import csv
import gzip
import json
import shutil
from pathlib import Path

import numpy as np
import pysam
import pytest

import wavesmith
from support import ROOT
from wavesmith.errors import WavesmithError
from wavesmith.tasks.basecaller.calling.records import Record, sam_header
from wavesmith.tasks.basecaller.calling.result import Call, CalledRead, bases_before_blockage
from wavesmith.tasks.basecaller.calling.summary import summary_cells
from wavesmith.tasks.basecaller.reads.files import stream_reads
from wavesmith.tasks.basecaller.reads.read import Read
from wavesmith.tasks.basecaller.reads.scaling import Scaling, SignalSettings, find_scaling
from wavesmith.tasks.basecaller.sequences.bases import as_letters, reverse_complement
from wavesmith.tasks.basecaller.sequences.reference import Reference

CALLER = ROOT / "tests/stored/format-1/presets/basecaller-fast"


def table(path):
    return list(csv.DictReader(path.read_text().splitlines(), delimiter="\t"))


def test_gzip_and_standard_output_hold_the_same_calls(cli, write_pod5, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    command = ["basecall", CALLER, write_pod5(tmp_path / "a.pod5"), "--out"]
    _, fastq, error = cli(*command, "-", "--json")
    _, sam, _ = cli(*command, "-", "--format=sam")
    assert json.loads(error.splitlines()[-1])["written"] == 4 and len(list(tmp_path.iterdir())) == 1
    assert [cli(*command, "calls.fq.gz")[0] for _ in range(2)] == [0, 0]
    assert gzip.decompress(Path("calls.fq.gz").read_bytes()).decode() == fastq
    assert [line.split("\t")[9] for line in sam.splitlines() if line[0] != "@"] == fastq.splitlines()[1::4]
    assert len(table(tmp_path / "calls_summary.tsv")) == 4
    Path("theirs.fastq.gz").write_bytes(gzip.compress(b"@read\nA\n+\n!\n"))
    for arguments in (["theirs.fastq.gz"], ["x.sam", "--format=bam"], ["-", "--by-barcode"], ["x.sam", "--by-barcode"]):
        assert cli(*command, *arguments)[0] == 2


def test_a_read_that_is_there_twice_is_written_once(model, write_pod5, slow5, tmp_path):
    reads = [write_pod5(tmp_path / "a.pod5"), write_pod5(tmp_path / "b.pod5"), write_pod5(tmp_path / "c.pod5", first=3)]
    counts = model.basecall(*reads, out=tmp_path / "calls.fastq")
    numbers = [int(entry.name[-2:], 16) for entry in pysam.FastxFile(tmp_path / "calls.fastq")]
    assert numbers == [0, 1, 2, 3, 3, 4, 5, 6], "the second read 3 has another signal"
    assert (counts["reads"], counts["written"], counts["repeated"], len(counts["warnings"])) == (12, 8, 4, 2)
    assert len(table(tmp_path / "calls_summary.tsv")) == 8
    assert model.evaluate(tmp_path, reference=slow5.with_name("genome.fasta"))["reads"] == 8


def test_calls_of_one_name_keep_their_own_summaries(model, write_pod5, tmp_path):
    reads = write_pod5(tmp_path / "a.pod5")
    for _ in range(2):
        model.basecall(reads, out=tmp_path / "calls.fastq")
        model.basecall(reads, out=tmp_path / "calls.bam", min_quality=60, overwrite=True)
        assert [len(table(tmp_path / name)) for name in ("calls_summary.tsv", "calls.bam_summary.tsv")] == [4, 0]


def test_a_file_that_only_starts_like_ours_is_left_alone(model, write_pod5, tmp_path):
    reads = write_pod5(tmp_path / "a.pod5")
    out = tmp_path / "calls.fastq"
    model.basecall(reads, out=out)
    ours = out.read_text()
    out.write_text(ours + "@theirs\nA\n+\n!\n")
    with pytest.raises(WavesmithError, match="has been changed"):
        model.basecall(reads, out=out)
    assert "@theirs" in out.read_text()
    assert model.basecall(reads, out=out, overwrite=True)["resumed"] == 4 and out.read_text() == ours


@pytest.mark.parametrize(
    "text", ["{}\n\n", "{}\tnote\n", '"{}",1\n', "Title\nx;Read ID\n1;{}\n", "x\tread_id\n1\t{}\n"]
)
def test_listed_ids_are_read_from_a_list_or_a_table(model, write_pod5, tmp_path, text):
    wanted = "00000000-0000-0000-0000-000000000002"
    (tmp_path / "ids.txt").write_text(text.format(wanted))
    counts = model.basecall(write_pod5(tmp_path / "a.pod5"), out=tmp_path / "a.fastq", read_ids=tmp_path / "ids.txt")
    assert [row["read_id"] for row in table(tmp_path / "a_summary.tsv")] == [wanted] and not counts["warnings"]


def test_each_barcode_folder_gets_a_file_with_dorados_groups(model, write_pod5, tmp_path):
    folders = ["pod5_pass/barcode01", "pod5_fail/barcode01", "pod5_pass/liver", "pod5_skip"]
    for number, folder in enumerate(folders):
        write_pod5(tmp_path / "run" / folder / "a.pod5", 4 * number)
    counts = model.basecall(tmp_path / "run", out=tmp_path / "out/calls.bam", by_barcode=True)
    assert counts["barcodes"] == {"barcode01": 8, "liver": 4, "unclassified": 4}
    assert "pod5_skip" in counts["warnings"][0]
    rows = table(tmp_path / "out/calls_summary.tsv")
    for barcode in counts["barcodes"]:
        with pysam.AlignmentFile(tmp_path / "out" / barcode / "calls.bam", check_sq=False) as bam:
            (group,) = bam.header["RG"]
            records = list(bam)
        assert [r.query_name for r in records] == [row["read_id"] for row in rows if row["alias"] == barcode]
        tags = dict(records[0].tags)
        assert tags["RG"] == group["ID"]
        assert tags.get("BC") == (None if barcode == "unclassified" else f"SQK-RBK004_{barcode}")
    assert [group[key] for key in ("PU", "PM", "LB", "DT")] == [
        "FAX1",
        "bench",
        "gut_1",
        "2024-05-01T12:00:00.000+00:00",
    ]
    assert group["DS"].startswith("runid=run1 basecall_model=wavesmith-")
    assert [tags[key] for key in ("st", "er", "sv")] == ["2024-05-01T12:00:02.000+00:00", "signal_positive", "medmad"]
    assert (rows[0]["experiment_id"], rows[0]["sample_id"]) == ("'=trial", "gut_1")


@pytest.mark.parametrize(
    ("recorded", "run"),
    [
        ({"chemistry": "r9.4.1"}, {"flow_cell": "FLO-MIN114"}),
        ({"sample_rate": 4000}, {"rate": 5000}),
        ({"molecule": "dna"}, {"kit": "sqk-rna002"}),
        ({}, {"flow_cell": "FLO-MIN114", "rate": 5000}),
    ],
)
def test_the_reads_that_a_model_is_wrong_for_are_left_out(write_pod5, tmp_path, recorded, run):
    folder = shutil.copytree(CALLER / "model", tmp_path / "model")
    card = json.loads((folder / "model.json").read_text())
    card["settings"]["signal"] |= recorded
    (folder / "model.json").write_text(json.dumps(card))
    reads = [write_pod5(tmp_path / "right.pod5"), write_pod5(tmp_path / "wrong.pod5", 4, **run)]
    counts = wavesmith.basecall(folder, *reads, out=tmp_path / "calls.fastq")
    assert (counts["written"], counts["wrong_chemistry"], len(table(tmp_path / "calls_summary.tsv"))) == (4, 4, 4)
    assert [warning.kind for warning in counts["warnings"]] == ["chemistry"] and "`any_chemistry`" in counts[
        "warnings"
    ][0]
    with pytest.raises(WavesmithError, match="the model is wrong for all"):
        wavesmith.basecall(folder, reads[1], out=tmp_path / "none.fastq")
    assert not (tmp_path / "none.fastq").exists()
    counts = wavesmith.basecall(folder, *reads, out=tmp_path / "calls.fastq", any_chemistry=True)
    highest = [max(entry.get_quality_array()) for entry in pysam.FastxFile(tmp_path / "calls.fastq")]
    assert min(highest[:4]) > 5 and highest[4:] == [3] * 4
    assert counts["wrong_chemistry"] == 4 and [text[:18] for text in counts["warnings"]] == ["The model is wrong"]


def test_a_pores_drift_is_taken_out(model, write_pod5, tmp_path):
    files = [write_pod5(tmp_path / f"{drift}.pod5", drift, flow_cell="FLO-MIN114", drift=drift) for drift in (0, 6)]
    reads = list(stream_reads(files, print))
    assert reads[4].current == pytest.approx(reads[0].raw * 0.125, abs=1e-3)
    model.basecall(*files, out=tmp_path / "calls.bam", any_chemistry=True)
    shifts = [record.get_tag("sm") for record in pysam.AlignmentFile(tmp_path / "calls.bam", check_sq=False)]
    assert shifts[4] == pytest.approx(shifts[0] + 6, abs=0.01)
    (other, *_) = stream_reads([write_pod5(tmp_path / "r9.pod5", drift=6)], print)
    assert other.current == pytest.approx(other.raw * 0.125)


@pytest.mark.parametrize("flow_cell", ["FLO-MIN114", "FLO-NEW999"])
def test_a_reads_own_expected_level_outranks_the_table(write_pod5, tmp_path, flow_cell):
    path = write_pod5(tmp_path / "a.pod5", flow_cell=flow_cell, expected_open_pore_level=207.61)
    (read, *_) = stream_reads([path], print)
    assert read.current == pytest.approx(read.raw * 0.125 + 10, abs=1e-3)


@pytest.mark.parametrize(
    ("ending", "options", "lost"),
    [("MUX_CHANGE", {}, 40), ("MUX_CHANGE", {"trim": False}, 0), ("SIGNAL_POSITIVE", {}, 0)],
)
def test_a_blocked_end_is_cut_with_its_signal(model, write_pod5, tmp_path, monkeypatch, ending, options, lost):
    lengths = []

    def blocked(raw_qualities, thresholds):
        lengths.append(len(raw_qualities))
        return np.r_[np.full(lengths[-1] - 40, 30.0), np.full(20, 2), 30, np.full(19, 2)]

    monkeypatch.setattr("wavesmith.tasks.basecaller.calling.caller.calibrated", blocked)
    model.basecall(write_pod5(tmp_path / "a.pod5", ending=ending), out=tmp_path / "calls.bam", **options)
    for record, length in zip(pysam.AlignmentFile(tmp_path / "calls.bam", check_sq=False), lengths, strict=True):
        stride, *moves = record.get_tag("mv")
        assert record.query_length == sum(moves) == length - lost and moves[0] == 1
        assert record.get_tag("ns") - record.get_tag("ts") == stride * len(moves)


def test_a_weak_models_bases_are_no_blockage():
    qualities = np.random.default_rng(0).uniform(4, 8, 500)
    assert bases_before_blockage(qualities) == bases_before_blockage(np.r_[qualities, np.ones(900)]) == 500


def test_a_chimera_gets_a_supplementary_record(tmp_path):
    random = np.random.default_rng(0)
    genome = as_letters(random.integers(1, 5, 9000))
    (tmp_path / "genome.fasta").write_text(f">one\n{genome}\n")
    reference = Reference(tmp_path / "genome.fasta")
    sequence = genome[500:2000] + reverse_complement(genome[6000:6400] + genome[6403:6800])
    qualities = (random.integers(5, 40, len(sequence)) + 33).astype("u1").tobytes().decode()
    read = Read("a", np.zeros(5 * len(sequence), np.int16), 0, 1, 4000, "a.pod5", {})
    called = CalledRead(Call("a", sequence, qualities, 9), read, Scaling(0, 0, 1), np.ones(len(sequence)), 5, False)
    record = Record(called, "model", "pa", None, reference.hits(sequence))
    (tmp_path / "a.sam").write_text(sam_header(reference.lengths, [record.read_group()], "") + record.sam())
    first, second = pysam.AlignmentFile(tmp_path / "a.sam")
    assert (first.flag, second.flag) == (0, 2048 + 16) and first.has_tag("mv") and not second.has_tag("mv")
    assert second.get_reference_sequence() == genome[second.reference_start : second.reference_end]
    assert second.infer_read_length() == len(sequence) and qualities.endswith(second.qual[::-1])
    assert first.get_tag("SA").startswith(f"one,6001,-,{second.query_length}M3D")
    assert second.get_tag("SA") == f"one,501,+,{first.cigarstring},60,0;"
    row = summary_cells(record, True)
    assert (row["alignment_genome_start"], row["alignment_direction"], row["alignment_num_correct"]) == (
        "500",
        "+",
        str(first.query_alignment_length),
    )
    assert (row["alignment_num_supplementary_alignments"], row["alignment_accuracy"]) == ("1", "1.0")


def test_rnas_adapter_is_trimmed_and_its_tail_is_not():
    random = np.random.default_rng(0)
    parts = [(52, 1, 400), (90, 3, 200), (62, 8, 2400), (100, 1, 1500), (85, 18, 5000)]
    current = np.concatenate([random.normal(*part) for part in parts])
    start, shift, _ = find_scaling(current, SignalSettings(scaling="medmad"), chemistry="rna004")
    assert 2800 <= start <= 3000 and shift == pytest.approx(np.median(current[3000:]), abs=1.5)
    assert find_scaling(current[:900], SignalSettings(), chemistry="rna004").start == 0


@pytest.mark.parametrize(("name", "is_rna"), [("5khz/short", False), ("rna004/test", True)])
def test_tags_agree_with_dorados(shared, name, is_rna):
    reads = {read.id: read for read in stream_reads([shared / f"r10/{name}.pod5"], print)}
    agreeing = []
    for theirs in pysam.AlignmentFile(shared / f"r10/{name}_calls.bam", check_sq=False):
        read = reads[theirs.query_name]
        scaling = find_scaling(read.current, SignalSettings(), chemistry=read.chemistry.name)
        called = CalledRead(Call(read.id, theirs.query_sequence, theirs.qual, 0), read, scaling, np.ones(1), 6, is_rna)
        ours = {tag[:2]: tag[5:] for tag in Record(called, "", "pa", None, []).sam().split()[11:]}
        assert all(ours[tag] == str(theirs.get_tag(tag)) for tag in ("mx", "ch", "rn", "st", "dx"))
        is_trimmed_alike = not is_rna or abs(scaling.start - theirs.get_tag("ts")) <= 100
        agreeing.append((abs(float(ours["qs"]) - theirs.get_tag("qs")) < 0.01, is_trimmed_alike))
    assert (np.mean(agreeing, 0) >= ([0.95, 0.9] if is_rna else 1)).all()


def test_inspect_describes_reads(cli, write_pod5, tmp_path):
    write_pod5(tmp_path / "barcode02/a.pod5", flow_cell="FLO-MIN114", kit="sqk-nbd114-24", rate=5000)
    write_pod5(tmp_path / "b.pod5", first=3)
    (tmp_path / "c.pod5").write_text("not reads")
    found = wavesmith.inspect(tmp_path)
    assert (found["reads"], found["barcodes"], len(found["problems"])) == (8, {"barcode02": 4}, 1)
    assert "000000000003" in found["warnings"][0] and "differ in chemistry" in found["warnings"][1]
    assert "R10.4.1 DNA at 5,000 Hz (FLO-MIN114, SQK-NBD114-24): 4" in cli("inspect", tmp_path)[1]
    assert cli("inspect", tmp_path / "c.pod5")[0] == cli("inspect", tmp_path, "--label-column=x")[0] == 2
    (tmp_path / "calls.fastq.gz").touch()
    assert "holds sequences, not signal" in cli("inspect", tmp_path / "calls.fastq.gz")[2]
