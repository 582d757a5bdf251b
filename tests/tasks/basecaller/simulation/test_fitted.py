"""The simulator that is fitted to the user's chunks, and the sketch of the sequence that a model saw."""

import gzip
import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import wavesmith
from wavesmith.errors import WavesmithError
from wavesmith.tasks.basecaller.chunks.folder import open_chunks
from wavesmith.tasks.basecaller.chunks.overlap import share_within, sketch
from wavesmith.tasks.basecaller.sequences.bases import as_bases, as_letters, reverse_complement
from wavesmith.tasks.basecaller.simulation.fitted import HINT_BASES, FittedSimulator
from wavesmith.tasks.basecaller.simulation.from_table import generate_levels
from wavesmith.tasks.basecaller.simulation.level_table import read_level_table
from wavesmith.tasks.basecaller.simulation.pore_model import fit_pore_model, kmers
from wavesmith.tasks.basecaller.simulation.resquiggle import base_starts, redrawn_starts
from wavesmith.tasks.basecaller.training.objective import NO_HINT, hint_loss
from wavesmith.tasks.basecaller.training.settings import SimulateSettings
from wavesmith.tasks.basecaller.training.synthetic_share import fit_simulator


def loaded(folder, count):
    signals, labels, lengths = open_chunks(folder).sample(count).load()
    return signals, [row[:length] for row, length in zip(labels, lengths, strict=True)]


def agreement(model, table):
    """The correlation of a model's levels with a table's, at the offset that suits them."""
    bases = np.random.default_rng(0).integers(1, 5, 5000)
    size = round(np.emath.logn(4, len(table)))
    return max(np.corrcoef(model.levels(bases), table[kmers(bases, (first, size))])[0, 1] for first in range(-9, 1))


@given(st.integers(0, 10**6), st.integers(1, 4), st.integers(0, 9))
def test_the_alignment_of_current_is_the_cheapest_of_all(seed, bases, spare):
    random = np.random.default_rng(seed)
    levels = random.normal(0, 2, bases)
    signal = random.normal(0, 2, bases + spare)
    brief = max(0, -np.log(0.04 * len(signal) / bases)) + 1

    def cost(starts):
        errors = np.abs(signal - np.repeat(levels, np.diff(starts)))
        return np.minimum(errors**2 / 2, errors + 0.5).sum() + brief * (np.diff(starts) < 3).sum()

    cuts = itertools.combinations(range(1, len(signal)), bases - 1)
    least = min(cost([0, *cut, len(signal)]) for cut in cuts)
    assert cost(base_starts(signal, levels, 1.0)) == pytest.approx(least, abs=1e-3)


def test_redrawn_alignments_follow_their_probabilities():
    random = np.random.default_rng(0)
    levels = np.array([0.0, 0.8, -0.5])
    signal = np.repeat(levels, 3) + random.normal(0, 1, 9)
    paths = [(0, *cut, 9) for cut in itertools.combinations(range(1, 9), 2)]
    errors = np.abs([signal - np.repeat(levels, np.diff(path)) for path in paths])
    weights = np.exp(-np.minimum(errors**2 / 2, errors + 0.5).sum(1)) * np.diff(paths).prod(1) ** 2
    start = base_starts(signal, levels, 1.0)
    drawn = [tuple(redrawn_starts(signal, levels, 1.0, start, random)) for _ in range(4000)]
    assert [drawn.count(path) / len(drawn) for path in paths] == pytest.approx(weights / weights.sum(), abs=0.02)


def test_a_simulator_learns_the_levels_dwell_and_noise_of_its_chunks(chunks):
    signals, labels = loaded(chunks, 150)
    simulator = FittedSimulator(signals, labels)
    assert agreement(simulator.model, generate_levels()) > 0.98
    made, made_labels, hints = simulator.chunks(60, signals.shape[1], np.random.default_rng(0))
    assert np.mean(list(map(len, made_labels))) == pytest.approx(np.mean(list(map(len, labels))), rel=0.04)
    steps = [np.quantile(np.abs(np.diff(rows)), [0.25, 0.5, 0.95]) for rows in (made, signals)]
    assert steps[0] == pytest.approx(steps[1], rel=0.15)
    assert share_within(sketch(np.concatenate(made_labels)), sketch(np.concatenate(labels))) < 0.01
    told = "".join("ACGT"[int(digit)] for digit in np.base_repr(hints[0, len(hints[0]) // 2], 4).zfill(HINT_BASES))
    assert told in as_letters(made_labels[0])


def test_the_loss_on_hints_is_the_mean_over_synthetic_frames_and_bases():
    random = np.random.default_rng(0)
    bases = random.integers(0, 4, (3, HINT_BASES))
    numbers = np.repeat(bases @ 4 ** np.arange(HINT_BASES), 5)
    hints = torch.tensor(np.stack([np.full(15, NO_HINT), numbers]))
    scores = torch.tensor(random.normal(size=(2, 3, 4, HINT_BASES)))
    logs = scores[1].log_softmax(1)
    chosen = [logs[frame, base, place] for (frame, place), base in np.ndenumerate(bases)]
    assert float(hint_loss(scores.flatten(2), hints)) == pytest.approx(-np.mean(chosen), abs=1e-5)
    assert hint_loss(scores[:1].flatten(2), hints[:1]) == 0


def test_levels_learned_from_real_reads_are_the_published_ones(shared, tmp_path):
    folder = shared / "r10"
    wavesmith.label(folder / "calls.bam", folder / "train.pod5", out=tmp_path / "data")
    model, _ = fit_pore_model(*loaded(tmp_path / "data", 200))
    assert agreement(model, read_level_table(folder / "levels/r10.4.1_400bps_9mer.tsv.gz").levels) > 0.97


def test_a_gzipped_table_gives_its_levels_and_spreads(chunks, tmp_path):
    levels = generate_levels()
    spreads = np.linspace(1, 2, len(levels))
    rows = zip(map("".join, itertools.product("acgu", repeat=5)), levels, spreads, strict=True)
    text = "kmer\tmean\tsd\r\n" + "".join(f"{kmer}\t{level}\t{spread}\r\n" for kmer, level, spread in rows)
    (tmp_path / "levels.tsv.gz").write_bytes(gzip.compress(text.encode()))
    table = read_level_table(tmp_path / "levels.tsv.gz")
    model, _ = fit_pore_model(*loaded(chunks, 60), table)
    assert table.levels.tolist() == levels.tolist() and agreement(model, levels) > 0.99
    assert sorted(model.spread[1]) == spreads.tolist()
    (tmp_path / "cut.gz").write_bytes(gzip.compress(text.encode())[:200])
    with pytest.raises(WavesmithError, match=r"cut\.gz: cannot be read"):
        read_level_table(tmp_path / "cut.gz")


@pytest.mark.parametrize("is_own", [True, False])
def test_a_table_of_another_pore_is_warned_of(chunks, tmp_path, capsys, is_own):
    levels = generate_levels() if is_own else np.random.default_rng(0).permutation(generate_levels())
    rows = zip(map("".join, itertools.product("ACGT", repeat=5)), levels, strict=True)
    (tmp_path / "levels.tsv").write_text("".join(f"{kmer}\t{level}\n" for kmer, level in rows))
    fit_simulator(open_chunks(chunks).sample(40), SimulateSettings(share=0.5, levels=str(tmp_path / "levels.tsv")))
    assert ("another pore's" in capsys.readouterr().err) != is_own


@pytest.mark.parametrize("share", [0, 0.3, 1])
def test_a_sketch_estimates_the_share_of_kmers_seen_on_either_strand(share):
    random = np.random.default_rng(0)
    seen = as_letters(random.integers(1, 5, 100_000))
    common = round(share * 10_000)
    tested = reverse_complement(seen[:common]) + "N" + as_letters(random.integers(1, 5, 10_000 - common))
    assert share_within(sketch(as_bases(tested)), sketch(as_bases(seen))) == pytest.approx(share, abs=0.04)


def test_synthetic_sequence_lacks_a_pair_of_bases_that_the_real_one_lacks():
    random = np.random.default_rng(0)
    labels = [as_bases(as_letters(random.integers(1, 5, 200)).replace("CG", "CA")).astype(int) for _ in range(40)]
    levels = np.repeat([generate_levels()[kmers(label, (-2, 5))] for label in labels], 8, 1)
    signals = (levels + random.normal(0, 0.1 * levels.std(), levels.shape)).astype(np.float32)
    made = " ".join(map(as_letters, FittedSimulator(signals, labels).chunks(40, 1600, random).labels))
    assert made.count("CG") < 0.03 * made.count("GC")
