"""`basecall` after an interruption, with more files, and with any number of workers."""

import json
import re
import shutil
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

import wavesmith
from support import ROOT
from wavesmith.digests import digest
from wavesmith.inference.store import Store
from wavesmith.tasks.basecaller.calling import blocks, caller
from wavesmith.tasks.basecaller.calling.work import CallingWork

STORED = ROOT / "tests/stored"


@pytest.fixture(autouse=True)
def a_read_a_block(monkeypatch):
    monkeypatch.setattr(blocks, "_MOST_SAMPLES", 1)


@pytest.fixture
def reads(write_pod5, slow5, tmp_path):
    write_pod5(tmp_path / "reads/a.pod5")
    shutil.copy(slow5, tmp_path / "reads")
    return tmp_path / "reads"


def outputs(folder):
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*")}


@pytest.mark.parametrize("name", ["a.bam", "a.fastq.gz", "a.sam"])
def test_the_bytes_are_the_same_after_a_stop_inside_a_file(model, reads, tmp_path, monkeypatch, name):
    out = tmp_path / "out" / name
    whole = model.basecall(reads, out=out, workers=1)
    expected = outputs(out.parent)
    shutil.rmtree(out.parent)
    saved = []

    def save(store, outcomes, save=Store.save):
        save(store, outcomes)
        saved.append(True)
        if len(saved) % 3 == 0:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Store, "save", save)
        for workers in (1, 3):
            with pytest.raises(KeyboardInterrupt) as stop:
                model.basecall(reads, out=out, workers=workers)
            assert stop.tb and len(list(out.parent.iterdir())) == 1, "the store is closed, though the traceback lives"
    assert not outputs(out.parent)
    resumed = model.basecall(reads, out=out, workers=2)
    assert outputs(out.parent) == expected
    assert (resumed["resumed"], resumed["written"], resumed["bases"]) == (6, 8, whole["bases"])
    assert 0 < resumed["samples"] < whole["samples"] / 2


def test_only_new_or_changed_files_are_called_again(model, reads, write_pod5, tmp_path, monkeypatch):
    def run(**options):
        counts = model.basecall(reads, out=tmp_path / "calls.fastq", **options)
        return counts["resumed"], counts["written"]

    assert run() == (0, 8)
    with monkeypatch.context() as patch:
        patch.delattr(blocks, "read_sizes")
        patch.delattr(CallingWork, "outcomes")
        assert run() == (8, 8)
    write_pod5(reads / "b.pod5", first=4)
    assert run() == (8, 12)
    (reads / "a.pod5").unlink()
    assert run() == (8, 8)
    (reads / "b.pod5").unlink()
    write_pod5(reads / "b.pod5", first=20)
    assert run() == (4, 8)
    assert run(trim=False) == run(trim=False, restart=True) == (0, 8)


def test_a_read_that_fails_costs_only_itself(model, reads, tmp_path, monkeypatch):
    def scaled(self, read, scaled=caller.Caller._scaled):
        if read.id == "synthetic-read-2":
            raise FloatingPointError("odd")
        return scaled(self, read)

    monkeypatch.setattr(blocks, "_MOST_SAMPLES", 10**6)
    monkeypatch.setattr(caller.Caller, "_scaled", scaled)
    (reads / "gone").symlink_to(tmp_path / "nowhere")
    counts = model.basecall(reads, out=tmp_path / "calls.fastq")
    assert (counts["written"], counts["damaged"]) == (7, 2) and "synthetic-read-2" in counts["warnings"][-1]


def test_standard_output_gets_reads_in_order_before_the_last_is_called(model, reads, tmp_path, monkeypatch, capsys):
    model.basecall(reads, out=tmp_path / "calls.fastq")
    printed = []

    def save(store, outcomes, save=Store.save):
        printed.append(capsys.readouterr().out)
        save(store, outcomes)

    monkeypatch.setattr(Store, "save", save)
    for workers in (3, 1):
        printed.clear()
        model.basecall(reads, out="-", workers=workers)
        assert "".join(printed) + capsys.readouterr().out == (tmp_path / "calls.fastq").read_text()
    assert "".join(printed).count("\n+\n") >= 4


@given(st.lists(st.integers(1, 60), max_size=40), st.integers(1, 30))
def test_blocks_hold_every_read_once_and_are_bounded(chunks, size):
    cuts = blocks.cut(enumerate(chunks), size)
    assert [count for start, end, _ in cuts for count in chunks[start:end]] == chunks
    assert all(
        held == sum(chunks[start:end]) and (held <= 1.5 * size or len(chunks[start:end]) == 1)
        for start, end, held in cuts
    )


@pytest.fixture
def unfinished(tmp_path):
    """The journal names its file by a digest of the path, size and time, which the copy must have too."""
    work = STORED / "format-2/work"
    reads = shutil.copytree(work / "reads", tmp_path / "reads") / "a.slow5"
    stamp = digest(f"{reads.resolve()} {reads.stat().st_size} {reads.stat().st_mtime_ns}".encode())
    content = (work / ".half.fastq.unfinished/journal").read_bytes()
    journal = b""
    while content:
        end = 4 + int.from_bytes(content[:4])
        item = json.loads(zlib.decompress(content[4:end]))
        packed = zlib.compress(json.dumps([stamp, *item[1:]] if journal else item).encode())
        journal += len(packed).to_bytes(4) + packed
        content = content[end:]
    (tmp_path / ".half.fastq.unfinished").mkdir()
    (tmp_path / ".half.fastq.unfinished/journal").write_bytes(journal + b"\0\0\1\0torn")
    return tmp_path / ".half.fastq.unfinished"


@pytest.mark.parametrize("block_samples", [1, 10**6])
def test_what_format_2_left_unfinished_resumes_whole(unfinished, tmp_path, monkeypatch, block_samples):
    monkeypatch.setattr(blocks, "_MOST_SAMPLES", block_samples)
    model = STORED / "format-1/presets/basecaller-fast"
    counts = wavesmith.basecall(model, tmp_path / "reads", out=tmp_path / "half.fastq")
    assert (counts["resumed"], counts["written"]) == (3, 5) and not unfinished.exists()
    theirs = re.sub(r"\tf5:Z:\S+", "", (STORED / "format-2/work/whole.fastq").read_text()).splitlines()
    ours = (tmp_path / "half.fastq").read_text().splitlines()
    assert ours[:12] == theirs[:12] and ours[1::4] == theirs[1::4]
    summaries = [
        path.read_text().splitlines()
        for path in (tmp_path / "half_summary.tsv", STORED / "format-2/work/whole_summary.tsv")
    ]
    assert summaries[0][:4] == summaries[1][:4] and len(summaries[0]) == 6


def test_a_journal_of_another_command_is_kept_for_it(model, unfinished, tmp_path, capsys):
    assert model.basecall(tmp_path / "reads", out=tmp_path / "half.fastq", trim=False)["resumed"] == 0
    assert "another model, option or file" in capsys.readouterr().err
    assert model.basecall(tmp_path / "reads", out=tmp_path / "half.fastq")["resumed"] == 3
