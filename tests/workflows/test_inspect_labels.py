"""`inspect` reads DATA as `train` does."""

import numpy as np
import pytest

import wavesmith
from wavesmith.audio.synthetic import write_wav


@pytest.fixture
def sites(tmp_path):
    for seed, site in enumerate(("east", "west")):
        write_wav(tmp_path / site / "n.wav", np.random.default_rng(seed).normal(0, 0.1, 16_000))
        (tmp_path / site / "n.txt").write_text("0.1\t0.15\tx\n0.5\t0.55\ty\n")
    return tmp_path


def test_the_labels_suggest_the_task_and_it_can_be_named(sites, cli):
    found = wavesmith.inspect(sites)
    assert (found["kind"], found["task"], found["events"]) == ("corpus", "detector", {"x": 2, "y": 2})
    assert "4: x (2), y (2)" in cli("inspect", sites)[1]
    assert wavesmith.inspect(sites, task="classifier")["labels"] == {"east": 1, "west": 1}


def test_a_table_of_short_events_is_no_manifest_of_short_clips(sites):
    rows = [{"path": sites / "east/n.wav", "start": 0.1, "end": 0.11, "label": "x"}]
    found = wavesmith.inspect(rows)
    assert (found["recordings"], found["events"]) == (1, {"x": 1})
    assert wavesmith.inspect([rows[0] | {"end": 0.9}])["labels"] == {"x": 1}


@pytest.mark.parametrize(
    ("text", "cause"), [("0.1\t0.2\tX\n", "letter case"), ("0.1\t0.2\tx\nsoon\t0.4\tx\n", "line 2")]
)
def test_what_would_stop_training_is_said(sites, text, cause):
    (sites / "east/n.txt").write_text(text)
    assert any("would stop" in warning and cause in warning for warning in wavesmith.inspect(sites)["warnings"])


@pytest.mark.parametrize(
    ("name", "recordings", "events"),
    [
        ("raven_repeated_numbers", 2, 10),
        ("textgrid_low_count", 1, 8),
        ("raven_measurement", 1, 6),
        ("duration_column", 1, 10),
        ("birdnet_nocall", 1, 0),
        ("raven_many_files", 2, 10),
        ("sites", 2, 15),
        ("csv_per_recording", 1, 10),
        ("clips_folder/validated.tsv", 2, 0),
    ],
)
def test_the_real_cases(shared, name, recordings, events):
    found = wavesmith.inspect(shared / "cases/0.2" / name)
    assert (found["recordings"], sum(found["events"].values()), found["unlabelled"]) == (recordings, events, 0)
    assert all(label.startswith(("syl", "event")) for label in found["events"]) and not found["problems"]
