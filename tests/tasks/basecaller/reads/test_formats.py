"""The readers, against descriptions of real files and against pyslow5's own reading."""

import csv
import logging
from itertools import pairwise

import numpy as np
import pyslow5
import pytest

from wavesmith.tasks.basecaller.reads.files import read_sizes, reads_between, stream_reads


@pytest.fixture(scope="module")
def blow5(slow5, tmp_path_factory):
    path = tmp_path_factory.mktemp("blow5") / "a.blow5"
    source = pyslow5.Open(str(slow5), "r")
    file = pyslow5.Open(str(path), "w")
    file.write_header({"run_id": "synthetic"})
    for record in source.seq_reads():
        file.write_record({key: record[key] for key in file.get_empty_record()})
    file.close()
    return path


def test_every_real_format_matches_its_description(shared):
    folder = shared / "nanopore/formats"
    problems = []
    expected = list(csv.DictReader((folder / "expected.tsv").read_text().splitlines(), delimiter="\t"))
    for row in expected:
        (read,) = stream_reads([folder / row["file"]], lambda *fault: problems.append(fault), {row["read_id"]})
        assert (len(read.raw), read.raw.sum(dtype=np.int64)) == (int(row["samples"]), int(row["raw_sum"]))
        assert read.sample_rate == float(row["sample_rate"])
        assert read.current.mean() == pytest.approx(float(row["mean_pa"]), abs=0.01)
    assert len(expected) > 20 and not problems


def assert_read_in_pieces(path):
    places = [place for place, _ in read_sizes(path, None)]
    pieces = [list(reads_between(path, start, end, pytest.fail, None)) for start, end in pairwise([*places, None])]
    whole = [(read.id, read.checksum) for read in stream_reads([path], pytest.fail)]
    assert whole and [(read.id, read.checksum) for (read,) in pieces] == whole


def test_a_file_can_be_read_from_any_read(write_pod5, slow5, blow5, tmp_path):
    expected = [record["signal"].tolist() for record in pyslow5.Open(str(slow5), "r").seq_reads()]
    for path in (write_pod5(tmp_path / "a.pod5"), slow5, blow5):
        assert_read_in_pieces(path)
        assert [read.raw.tolist() for read in stream_reads([path], pytest.fail)] == expected
    assert list(blow5.parent.iterdir()) == [blow5], "no index is written beside the reads"
    assert not logging.getLogger("pyslow5").handlers, "they would pile up, one for each read"


def test_real_files_can_be_read_from_any_read(shared):
    for name in ("r941_multi_gzip.fast5", "r94_single.fast5", "rna002.blow5", "r1041_4khz.pod5"):
        assert_read_in_pieces(shared / "nanopore/formats" / name)


def test_damage_in_a_blow5_file_costs_only_the_reads_that_it_touches(blow5, tmp_path):
    content = bytearray(blow5.read_bytes())
    places = [place for place, _ in read_sizes(blow5, None)]
    content[places[1] + 20 : places[1] + 60] = bytes(40)
    (tmp_path / "a.blow5").write_bytes(content[: places[3] + 100])
    causes = []
    reads = list(stream_reads([tmp_path / "a.blow5"], lambda name, cause: causes.append(cause)))
    assert [read.id[-1] for read in reads] == ["0", "2"]
    assert "cannot be parsed" in causes[0] and "cut short" in causes[1]
