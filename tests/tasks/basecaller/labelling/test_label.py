"""`label` from move tables. The synthetic current spells its bases, so each chunk is its own label's oracle."""

import gzip
import json
import tomllib

import numpy as np
import pysam
import pytest

import wavesmith
from wavesmith.errors import WavesmithError
from wavesmith.tasks.basecaller.chunks.folder import open_chunks
from wavesmith.tasks.basecaller.sequences.bases import as_letters, reverse_complement

STRIDE = 5
TRIM = 15
BASES = 900
DNA = ("FLO-MIN114", "SQK-LSK114")
RNA = ("FLO-MIN106", "SQK-RNA002")
GENOME = as_letters(np.cumsum(np.random.default_rng(0).integers(1, 4, 3 * BASES)) % 4 + 1)  # no base follows itself


def spelled(strand, seed):
    """Raw values and the move table, in the direction of the signal."""
    frames = np.random.default_rng(seed).integers(1, 4, len(strand))
    moves = np.zeros(frames.sum(), int)
    moves[np.cumsum(frames) - frames] = 1
    levels = [400 + 100 * "ACGT".index(base) for base in strand]
    return np.concatenate([np.full(TRIM, 400), np.repeat(levels, STRIDE * frames)]), moves


def write_slow5(path, signals, chemistry=DNA):
    lines = [
        "#slow5_version\t0.2.0\n#num_read_groups\t1",
        f"@flow_cell_product_code\t{chemistry[0]}\n@run_id\tsynthetic\n@sequencing_kit\t{chemistry[1]}",
        "#char*\tuint32_t\tdouble\tdouble\tdouble\tdouble\tuint64_t\tint16_t*",
        "#read_id\tread_group\tdigitisation\toffset\trange\tsampling_rate\tlen_raw_signal\traw_signal",
        *(f"{name}\t0\t8192\t0\t1024\t5000\t{len(raw)}\t{','.join(map(str, raw))}" for name, raw in signals.items()),
    ]
    path.write_text("\n".join([*lines, ""]))
    return path


def sam_line(name, sequence, moves, *tags, flag=4, position=0, cigar="*"):
    table = ",".join(map(str, [STRIDE, *moves]))
    fields = [name, flag, "genome" if position else "*", position, 60, cigar, "*", 0, 0, sequence, "5" * len(sequence)]
    return "\t".join(
        map(str, [*fields, f"mv:B:c,{table}", f"ts:i:{TRIM}", f"ns:i:{TRIM + STRIDE * len(moves)}", *tags])
    )


def write_sam(path, lines):
    path.write_text("\n".join([f"@SQ\tSN:genome\tLN:{len(GENOME)}", *lines, ""]))
    return path


def wrongly_labelled(folder):
    """The base that began before a chunk is not in its label."""
    signals, labels, lengths = open_chunks(folder).load()
    wrong = 0
    for signal, label, length in zip(signals, labels, lengths, strict=True):
        bases = np.unique(signal, return_inverse=True)[1] + 1
        spelling = bases[np.diff(bases, prepend=0) != 0].tolist()
        wrong += label[:length].tolist() not in (spelling, spelling[1:])
    assert len(signals) >= 4
    return wrong


def miscalled(truth):
    """With a wrong base in every hundred, and the MD tag that mends them."""
    call = "".join("CGTA"["ACGT".index(base)] if place % 100 == 50 else base for place, base in enumerate(truth))
    return call, "MD:Z:50" + "99".join(truth[50::100]) + "49"


@pytest.mark.parametrize("chemistry", [DNA, RNA])
@pytest.mark.parametrize("flag", [0, 16])
@pytest.mark.parametrize("source", ["its alignment", "a reference", "nothing"])
def test_labels_are_reference_bases_where_there_are_any(tmp_path, chemistry, flag, source):
    truth = GENOME[BASES : 2 * BASES]
    call, mismatches = miscalled(truth)
    strand = reverse_complement(truth) if flag else truth
    raw, moves = spelled(strand[::-1] if chemistry == RNA else strand, seed=flag)
    if source == "its alignment":
        line = sam_line("a", call, moves, mismatches, flag=flag, position=BASES + 1, cigar=f"{BASES}M")
    else:
        line = sam_line("a", reverse_complement(call) if flag else call, moves)
    (tmp_path / "genome.fasta").write_text(f">genome\n{GENOME}\n")
    result = wavesmith.label(
        write_sam(tmp_path / "calls.sam", [line]),
        write_slow5(tmp_path / "reads.slow5", {"a": raw}, chemistry),
        out=tmp_path / "data",
        reference=tmp_path / "genome.fasta" if source == "a reference" else None,
        chunk=1202,
    )
    used = "calls" if source == "nothing" else "reference"
    assert result["labelled_from"] == {"reference": 0, "calls": 0, used: result["training_chunks"]}
    assert wrongly_labelled(tmp_path / "data") == (result["training_chunks"] if used == "calls" else 0)
    signal = tomllib.loads((tmp_path / "data/signal.toml").read_text())
    assert (signal["chemistry"], signal["sample_rate"]) == ("r10.4.1" if chemistry == DNA else "rna002", 5000)


def test_the_parts_of_a_split_read_find_their_signal_in_a_bam(cli, tmp_path):
    strands = [GENOME[:BASES], GENOME[2 * BASES :]]
    (first, first_moves), (second, second_moves) = map(spelled, strands, [1, 2])
    lines = [
        sam_line("part-1", strands[0], first_moves, "pi:Z:whole", "sp:i:0"),
        sam_line("part-2", strands[1], second_moves, "pi:Z:whole", f"sp:i:{len(first)}"),
        sam_line("elsewhere", strands[0], first_moves),
        sam_line("trimmed", strands[0][20:], first_moves),
    ]
    pysam.view("-b", "-o", str(tmp_path / "calls.BAM"), str(write_sam(tmp_path / "a.sam", lines)), catch_stdout=False)
    reads = write_slow5(tmp_path / "reads.slow5", {"whole": np.append(first, second), "trimmed": first})
    code, output, error = cli(
        "label", tmp_path / "calls.BAM", reads, "--out", tmp_path / "data", "--chunk=1000", "--json"
    )
    assert code == 0 and json.loads(output)["training_chunks"] >= 16 and wrongly_labelled(tmp_path / "data") == 0
    assert "no signal" in error and "disagree" in error


def test_an_unaligned_sam_file_serves_and_a_bad_part_does_not_spoil_its_read(tmp_path):
    raw, moves = spelled(GENOME[:BASES], seed=4)
    lines = [sam_line("bad", GENOME[:100], moves, "pi:Z:a"), sam_line("good", GENOME[:BASES], moves, "pi:Z:a")]
    (tmp_path / "calls.sam").write_text("\n".join(["@HD\tVN:1.6", *lines, ""]))
    reads = write_slow5(tmp_path / "reads.slow5", {"a": raw})
    wavesmith.label(tmp_path / "calls.sam", reads, out=tmp_path / "data", chunk=1000)
    assert wrongly_labelled(tmp_path / "data") == 0


def test_a_call_that_misses_the_reference_is_no_label(tmp_path):
    (raw, moves), (other, other_moves) = map(spelled, [GENOME[:BASES], GENOME[2 * BASES :]], [4, 5])
    reads = write_slow5(tmp_path / "reads.slow5", {"a": raw, "b": other})
    aligned = sam_line("a", GENOME[:BASES], moves, f"MD:Z:{BASES}", flag=0, position=1, cigar=f"{BASES}M")
    calls = write_sam(tmp_path / "calls.sam", [aligned, sam_line("b", GENOME[2 * BASES :], other_moves)])
    (tmp_path / "part.fasta").write_text(f">part\n{GENOME[:BASES]}\n")
    for options in ({}, {"reference": tmp_path / "part.fasta"}):
        result = wavesmith.label(calls, reads, out=tmp_path / "data", chunk=1000, **options)
        assert result["labelled_from"]["calls"] == 0 < result["dropped"]["unaligned"] and not result["warnings"]
    result = wavesmith.label(calls, reads, out=tmp_path / "data", chunk=1000, aligned_only=False)
    assert result["labelled_from"]["calls"] and result["warnings"][0].kind == "labels_are_calls"


def test_a_model_is_not_judged_by_its_own_calls(model, slow5, tmp_path):
    model.basecall(slow5, out=tmp_path / "calls.bam")
    wavesmith.label(tmp_path / "calls.bam", slow5, out=tmp_path / "data", chunk=600, min_identity=0)
    with pytest.raises(WavesmithError, match="own calls"):
        model.evaluate(tmp_path / "data")
    another = model._saved.folder.parents[1] / "basecaller-crf"
    assert "labels_are_calls" in wavesmith.load(another).evaluate(tmp_path / "data")["warning_kinds"]


def test_a_sam_file_whose_records_cannot_be_found_again_is_refused(tmp_path):
    raw, moves = spelled(GENOME[:BASES], seed=4)
    record = f"{sam_line('a', GENOME[:BASES], moves)}\n".encode()
    reads = write_slow5(tmp_path / "reads.slow5", {"a": raw})
    for content, cause in [(record, "has no header"), (gzip.compress(b"@HD\tVN:1.6\n" + record), "not gzipped")]:
        (tmp_path / "calls.sam").write_bytes(content)
        with pytest.raises(WavesmithError, match=cause):
            wavesmith.label(tmp_path / "calls.sam", reads, out=tmp_path / "data")


@pytest.mark.parametrize("name", ["calls.sam.gz", "calls.cram", "calls.fastq", "reads.pod5"])
def test_calls_of_another_format_are_not_taken_for_a_model(cli, tmp_path, name):
    (tmp_path / name).touch()
    code, _, error = cli("label", tmp_path / name, tmp_path, "--out", tmp_path / "data")
    assert code == 2 and f"{name}: is not a model, or calls in a .bam or .sam file" in error


def test_what_cannot_be_labelled_is_refused_with_its_cause(tmp_path):
    raw, moves = spelled(GENOME[:BASES], seed=3)
    good = sam_line("a", GENOME[:BASES], moves)
    reads = write_slow5(tmp_path / "reads.slow5", {"a": raw})
    for line, options, cause in [
        (good.partition("\tmv:")[0], {}, "calls.sam: no record has a move table"),
        (good.replace("a", "b", 1), {}, "calls.sam: none of its reads"),
        (sam_line("a", GENOME[:BASES], moves, flag=0, position=1, cigar=f"{BASES}M"), {}, "no MD tag"),
        (sam_line("a", GENOME[:100], moves), {}, "calls.sam: its records have moves that disagree"),
        (good, {"aligned_only": True}, "unaligned"),
        (good, {"chunk": 50_000}, "no read is that long"),
        ("not\ta\trecord", {}, "calls.sam: is damaged"),
    ]:
        with pytest.raises(WavesmithError, match=cause):
            wavesmith.label(write_sam(tmp_path / "calls.sam", [line]), reads, out=tmp_path / "data", **options)
        assert not list(tmp_path.glob("data/**/*.npy"))
