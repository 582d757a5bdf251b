import json
import runpy
import shutil
import subprocess
import sys

import numpy as np
import pytest
from scipy import signal
from sklearn.metrics import roc_curve

import wavesmith
from support import ROOT
from wavesmith import plugins
from wavesmith.audio.decode import read_audio
from wavesmith.audio.synthetic import write_wav

STORED = ROOT / "tests/stored/format-1/presets"
CHANNELS = ["clean", "telephone", "codec", "noise", "room"]


@pytest.fixture(scope="module")
def few_words(new_words, tmp_path_factory):
    folder = tmp_path_factory.mktemp("few_words")
    for number, path in enumerate(sorted(new_words.glob("word[01]/*/clip.wav"))):
        write_wav(folder / path.parts[-3][-1] / path.parts[-2] / f"{number}.wav", read_audio(path))
    return folder


def test_speakers_are_altered_on_the_test_side_only(cli, speaker_run, new_voices, tmp_path):
    run = shutil.copytree(speaker_run, tmp_path / "run")
    enrolled, tested = (sorted(new_voices.glob(f"*/session{number}/*.wav")) for number in (0, 1))
    trials = [(a.parts[-3] == b.parts[-3], a, b) for a in enrolled for b in tested]
    lines = [f"{int(same)} {a.relative_to(new_voices)} {b.relative_to(new_voices)}" for same, a, b in trials]
    (tmp_path / "trials.txt").write_text("\n".join(lines))
    code, output, _ = cli("evaluate", run, new_voices, "--trials", tmp_path / "trials.txt", "--robustness", "--json")
    result = json.loads(output)
    figures = result["robustness"]
    assert code == 0 and list(figures) == CHANNELS and figures["clean"]["eer"] == result["eer"]
    assert "synthetic" in figures["noise"]["description"] and "synthetic" in figures["room"]["description"]
    assert "Opus at 12 kbit/s" in (run / "report.html").read_text()

    model = wavesmith.load(run)
    band = signal.ellip(6, 0.5, 60, [300, 3400], "bandpass", fs=16000, output="sos")
    vectors = {path: model.embed(path) for path in enrolled}
    vectors |= {path: model.embed(signal.sosfilt(band, read_audio(path).astype(float))) for path in tested}
    scores = [vectors[a] @ vectors[b] for _, a, b in trials]
    accepts, hits, _ = roc_curve([same for same, _, _ in trials], scores, drop_intermediate=False)
    assert figures["telephone"]["eer"] == pytest.approx(np.interp(0, accepts + hits - 1, accepts), abs=0.005)


@pytest.mark.parametrize(
    ("name", "figure"), [("classifier-fast", "accuracy"), ("pretrain-fast", "accuracy"), ("number-fast", "loss")]
)
def test_each_task_gives_its_own_figure_and_a_room_without_echo_changes_nothing(
    name, figure, few_words, tmp_path, monkeypatch
):
    monkeypatch.setattr(plugins, "ENCODERS", {})
    monkeypatch.setattr(plugins, "TASKS", {})
    runpy.run_path(str(ROOT / "examples/own_parts.py"))
    write_wav(tmp_path / "dry.wav", np.array([0, 0.5, 0]))
    model = wavesmith.load(STORED / name)
    result = model.evaluate(few_words, robustness=True, rooms=tmp_path)
    values = {channel: figures[figure] for channel, figures in result.pop("robustness").items()}
    assert list(values) == CHANNELS and values["clean"] == result[figure] == pytest.approx(values["room"], rel=1e-4)
    assert result == model.evaluate(few_words)
    assert figure != "loss" or len({round(value, 6) for value in values.values()}) == 4


def test_an_exported_model_shows_the_table_without_torch(few_words):
    script = "import sys, wavesmith.cli.main as cli; sys.exit(cli.main(sys.argv[1:]) or 'torch' in sys.modules)"
    command = [sys.executable, "-c", script, "evaluate", STORED / "int8", few_words, "--robustness"]
    table = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()[-6:]
    assert [line.split()[0] for line in table] == ["Channel", *CHANNELS]


def test_a_basecaller_is_refused(cli):
    code, _, error = cli("evaluate", STORED / "basecaller-fast", STORED / "chunks", "--robustness")
    assert code == 2 and "--robustness does not apply" in error
