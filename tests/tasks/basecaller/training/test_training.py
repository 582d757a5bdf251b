"""What a basecaller's training chooses, and what it warns of."""

import json
import shutil

import numpy as np
import pytest

import wavesmith
from support import SMALL_BASECALLER
from wavesmith.errors import WavesmithError
from wavesmith.models.store import read_model
from wavesmith.settings import check
from wavesmith.tasks.basecaller.chunks.folder import open_chunks
from wavesmith.tasks.basecaller.simulation.from_table import generate_levels, write_chunks, write_reads
from wavesmith.tasks.basecaller.training.hold_out import split
from wavesmith.tasks.basecaller.training.settings import BasecallerSettings, DataSettings
from wavesmith.tasks.basecaller.training.start import kept_calibration


@pytest.fixture(scope="module")
def other_pore(tmp_path_factory):
    folder = tmp_path_factory.mktemp("other-pore")
    write_chunks(folder, 180 - generate_levels(), range(100, 130))
    (folder / "signal.toml").write_text('scaling = "medmad"\nchemistry = "r10.4.1"\nsample_rate = 5000\n')
    return folder


def validations(run):
    return [row for row in map(json.loads, (run / "metrics.jsonl").read_text().splitlines()) if "mean_accuracy" in row]


def test_the_share_that_is_held_out_can_be_set(chunks):
    sizes = [tuple(map(len, split(chunks, None, DataSettings(validation_share=share))[:2])) for share in (0.05, 0.25)]
    assert sizes == [(456, 24), (360, 120)]


def test_a_validation_reads_other_chunks_are_not_trained_on(chunks, tmp_path):
    write_chunks(tmp_path, generate_levels(), range(58, 62))
    training, validation, warnings = split(chunks, tmp_path, DataSettings())
    assert len(training.reads) == 58 and not training.reads & validation.reads and not warnings
    for valid, settings in [(chunks, DataSettings()), (tmp_path, DataSettings(separate_reads=False))]:
        assert [warning.kind for warning in split(chunks, valid, settings)[2]] == ["leak"]


@pytest.mark.parametrize("is_digitised", [True, False])
def test_reads_without_ids_are_told_apart_by_their_scaling(tmp_path, is_digitised):
    random = np.random.default_rng(0)
    reads = random.permutation(np.repeat(np.arange(100), 6))
    raw = random.normal(0, 60, (len(reads), 3600))
    signals = (raw.round() if is_digitised else raw) / random.integers(50, 90, 100)[reads, None]
    np.save(tmp_path / "chunks.npy", signals.astype(np.float16))
    np.save(tmp_path / "references.npy", np.ones((len(reads), 9), np.uint8))
    np.save(tmp_path / "reference_lengths.npy", np.full(len(reads), 9))
    training, validation, warnings = split(tmp_path, None, DataSettings())
    assert len(validation) == 30 and bool(set(reads[training.rows]) & set(reads[validation.rows])) != is_digitised
    assert [warning.kind for warning in warnings] == ([] if is_digitised else ["leak"])


def test_real_reads_without_ids_stay_on_one_side(shared, tmp_path):
    source = shared / "nanopore/train"
    for array in source.glob("*.npy"):
        (tmp_path / array.name).symlink_to(array)
    training, validation, warnings = split(tmp_path, None, DataSettings())
    reads = open_chunks(source).all_reads
    assert len(validation) > 200 and not set(reads[training.rows]) & set(reads[validation.rows]) and not warnings


def test_validation_chunks_that_are_scaled_otherwise_are_warned_of(other_pore, tmp_path):
    valid = shutil.copytree(other_pore, tmp_path / "valid", ignore=shutil.ignore_patterns("origin.tsv"))
    assert not split(other_pore, valid, DataSettings())[2]
    (valid / "signal.toml").write_text('scaling = "quantile"\nsample_rate = 5000\n')
    assert "have another scaling, so" in " ".join(split(other_pore, valid, DataSettings())[2])


def test_a_start_that_fits_is_trained_gently(basecaller_run, chunks, tmp_path):
    wavesmith.train("basecaller", chunks, out=tmp_path, init=basecaller_run, steps=2)
    settings = read_model(tmp_path).card.settings
    assert settings["optimiser"]["rate"] <= 5e-4 and settings["simulate"]["share"] == 0


def test_a_simulator_setting_is_warned_of_where_no_chunk_is_synthetic(chunks, tmp_path, capsys):
    for weight, is_warned in ((1.5, False), (1.0, True)):
        settings = SMALL_BASECALLER | {"simulate.hint_weight": weight}
        wavesmith.train("basecaller", chunks, out=tmp_path / str(weight), settings=settings, steps=1)
        assert ("simulate.hint_weight has no effect" in capsys.readouterr().err) == is_warned


def test_a_starts_qualities_are_not_refitted_to_a_few_errors(basecaller_run):
    start = read_model(basecaller_run)
    settings = check(BasecallerSettings, start.card.settings, basecaller_run)
    few, many, bad = (np.arange(bases) < wrong for bases, wrong in [(1000, 20), (100_000, 2000), (1000, 300)])
    assert kept_calibration(settings, start, few) == start.card.thresholds != {}
    assert kept_calibration(settings, start, many) == kept_calibration(settings, start, bad) == {}


def test_a_start_of_another_chemistry_learns_anew_and_the_watched_set_shows_the_loss(
    basecaller_run, chunks, other_pore, tmp_path
):
    settings = {"data.watch": str(chunks), "data.validation_chunks": 12}
    figures = wavesmith.train("basecaller", other_pore, out=tmp_path, init=basecaller_run, steps=200, settings=settings)
    first = validations(tmp_path)[0]
    assert first["step"] == 0 and first["mean_accuracy"] < 0.7 < 0.8 < figures["mean_accuracy"]
    assert figures["watched_accuracy"] < first["watched_accuracy"] - 0.1
    assert "training has taken the mean accuracy from" in " ".join(figures["warnings"])


def test_a_run_takes_its_chemistry_from_the_folder_and_resumes(other_pore, chunks, tmp_path):
    older = SMALL_BASECALLER | {"signal.chemistry": "r9.4.1"}
    wavesmith.train("basecaller", chunks, out=tmp_path / "old", steps=1, settings=older)
    for steps in (1, 2):
        figures = wavesmith.train("basecaller", other_pore, out=tmp_path / "new", init=tmp_path / "old", steps=steps)
    assert figures["steps"] == 2 and read_model(tmp_path / "new").card.settings["signal"]["chemistry"] == "r10.4.1"
    with pytest.raises(WavesmithError, match=r"signal\.chemistry: r10\.4\.1 -> r9\.5"):
        changed = {"signal.chemistry": "r9.5"}
        wavesmith.train("basecaller", other_pore, out=tmp_path / "new", init=tmp_path / "old", settings=changed)


def test_chunks_of_no_recorded_chemistry_take_the_starts_only_if_it_fits(basecaller_run, chunks, other_pore, tmp_path):
    start = tmp_path / "start"
    wavesmith.train(
        "basecaller", chunks, out=start, init=basecaller_run, steps=1, settings={"signal.chemistry": "r9.5"}
    )
    for source, chemistry in [(chunks, "r9.5"), (other_pore, None)]:
        data = shutil.copytree(source, tmp_path / f"{chemistry}-data", ignore=shutil.ignore_patterns("signal.toml"))
        for steps in (1, 2):
            wavesmith.train("basecaller", data, out=tmp_path / f"{chemistry}-run", init=start, steps=steps)
            assert read_model(tmp_path / f"{chemistry}-run").card.settings["signal"].get("chemistry") == chemistry


def test_synthetic_chunks_alone_teach_a_network_to_call_the_real_ones(chunks, tmp_path):
    settings = SMALL_BASECALLER | {"simulate.share": 1.0, "data.chunks": 150}
    assert wavesmith.train("basecaller", chunks, out=tmp_path, steps=300, settings=settings)["mean_accuracy"] > 0.85


def test_sequence_that_was_trained_on_is_warned_of_though_its_reads_are_new(basecaller_run, chunks, tmp_path):
    copy = shutil.copytree(chunks, tmp_path / "copy", ignore=shutil.ignore_patterns("origin.tsv"))
    np.save(copy / "indices.npy", np.arange(20))
    write_chunks(tmp_path / "new", generate_levels(), range(200, 203))
    model = wavesmith.load(basecaller_run)
    assert "of the test sequence (21-mers) is in the training labels" in " ".join(model.evaluate(copy)["warnings"])
    assert not model.evaluate(tmp_path / "new")["warnings"]


def test_with_nothing_aligned_there_are_no_error_rates(cli, basecaller_run, tmp_path):
    write_reads(tmp_path / "a.slow5", tmp_path / "genome.fasta", 180 - generate_levels(), count=2, bases=300)
    run = shutil.copytree(basecaller_run, tmp_path / "run")
    code, output, _ = cli("evaluate", run, tmp_path / "a.slow5", "--reference", tmp_path / "genome.fasta")
    assert code == 0 and ["Errors", "n/a"] in map(str.split, output.splitlines())
