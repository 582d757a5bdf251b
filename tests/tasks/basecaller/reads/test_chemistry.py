import pytest

from wavesmith.errors import WavesmithError
from wavesmith.settings import updated
from wavesmith.tasks.basecaller.reads.chemistry import Chemistry
from wavesmith.tasks.basecaller.reads.scaling import SignalSettings

R10 = Chemistry.of_run({"flow_cell_product_code": "FLO-PRO114M", "sequencing_kit": "sqk-lsk114"}, 5000.0)
RNA002 = Chemistry.of_run({"flowcell_type": "flo-min106", "sequencing_kit": "sqk-rna002"}, 3012.0)


def test_a_run_names_its_chemistry_and_a_model_keeps_it():
    assert Chemistry("r10.4.1", "dna", 5000, "FLO-PRO114M", "SQK-LSK114") == R10
    assert [str(R10), str(RNA002)] == ["R10.4.1 DNA at 5,000 Hz", "RNA002 at 3,012 Hz"]
    assert updated(SignalSettings(), R10.as_settings()).trained_on == R10
    with pytest.raises(WavesmithError, match="is not for rna"):
        updated(SignalSettings(), R10.as_settings() | {"molecule": "rna"})


def test_only_what_is_known_on_both_sides_can_differ():
    assert R10.differences(RNA002) == ["molecule", "chemistry", "sample rate"]
    assert RNA002.differences(Chemistry(molecule="dna", sample_rate=3000)) == ["molecule"]
    assert R10.differences(Chemistry()) == R10.differences(Chemistry("r10.4.1", kit="SQK-RBK114-24")) == []
