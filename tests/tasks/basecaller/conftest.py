import uuid
from datetime import UTC, datetime

import pod5
import pytest

import wavesmith
from support import ROOT
from wavesmith.tasks.basecaller.reads.files import stream_reads
from wavesmith.tasks.basecaller.simulation.from_table import generate_levels, write_reads


@pytest.fixture(scope="session")
def model():
    return wavesmith.load(ROOT / "tests/stored/format-1/presets/basecaller-fast")


@pytest.fixture(scope="session")
def slow5(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reads")
    write_reads(folder / "reads.slow5", folder / "genome.fasta", generate_levels(), count=4, bases=150)
    return next(folder.glob("*.slow5"))


@pytest.fixture(scope="session")
def write_pod5(slow5):
    """The same signals under any run's description."""
    signals = [read.raw for read in stream_reads([slow5], print)]
    began = datetime(2024, 5, 1, 12, tzinfo=UTC)

    def write(
        path, first=0, flow_cell="FLO-MIN106", kit="sqk-rbk004", rate=4000, ending="SIGNAL_POSITIVE", drift=0, **more
    ):
        words = "protocol_name protocol_run_id sequencer_position sequencer_position_type software system_type"
        run = pod5.RunInfo(
            **dict.fromkeys(words.split(), ""),
            **{"acquisition_id": "run1", "acquisition_start_time": began, "protocol_start_time": began},
            **{"adc_max": 4095, "adc_min": -4096, "context_tags": {}, "tracking_id": {}, "system_name": "bench"},
            **{"experiment_name": "=trial", "sample_id": "gut\t1", "flow_cell_id": "FAX1"},
            **{"flow_cell_product_code": flow_cell, "sequencing_kit": kit, "sample_rate": rate},
        )
        end = pod5.EndReason(pod5.EndReasonEnum[ending], False)
        path.parent.mkdir(parents=True, exist_ok=True)
        with pod5.Writer(path) as writer:
            for number, raw in enumerate(signals, first):
                place = (pod5.Pore(7, 2, "not_set"), pod5.Calibration(0, 0.125), number, 8000, 200.0)
                signal = {"signal": raw + 8 * drift, "open_pore_level": 197.61 + drift}  # that of FLO-MIN114
                writer.add_read(pod5.Read(uuid.UUID(int=number), *place, end, run, **signal, **more))
        return path

    return write
