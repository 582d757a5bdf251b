"""Sensor files, in the forms that loggers write them."""

import io

import numpy as np
import pytest
from scipy.signal import resample_poly

import wavesmith
from wavesmith.audio.decode import AudioFile
from wavesmith.audio.sensor_rates import rate_stated
from wavesmith.audio.synthetic import write_wav
from wavesmith.data.corpus import load_corpus
from wavesmith.data.recording import ReadOptions
from wavesmith.data.sensor_scale import chosen_scale
from wavesmith.data.sources import list_recordings
from wavesmith.errors import AudioError, WavesmithError

AXES = np.random.default_rng(0).normal(0, 0.1, (400, 3)).round(5) + np.array([0, 0, 9.81])
CENTRED = AXES - AXES.mean(0)


def text(head, first, separator=",", mark=".", end="\n", foot=()):
    """`first` gives the cells that stand before the axes in each row."""
    rows = [separator.join([*first(i), *(f"{v:.5f}".replace(".", mark) for v in row)]) for i, row in enumerate(AXES)]
    return end.join([*head, *rows, *foot]) + end


def seconds(i):
    return [f"{i / 200:.3f}"]


def nothing(i):
    return []


def read(source, rate=200, **options):
    return np.concatenate(list(AudioFile(source, rate=rate, **options))).astype(float)


FORMS = {
    "seconds": text(["time,x,y,z"], seconds),
    "title": text(["Logger 7", "File name,run1.csv", "", "Time (s),X (g),Y (g),Z (g)"], seconds, end="\r\n"),
    "german": text(["Zeit [ms];X;Y;Z"], lambda i: [f"{5 * i},0"], ";", ","),
    "line of units": text(["t\tax\tay\taz", "ms\tm/s²\tm/s²\tm/s²"], lambda i: [str(5 * i)], "\t"),
    "rate in title": text(["# Sample rate: 200 Hz", "# x y z"], nothing, " "),
    "rate in cells": text(["Sampling Frequency (kHz),0.2,", "x,y,z"], nothing),
    "dates": text(["Timestamp,x,y,z"], lambda i: [f"31/12/2025 23:59:{58 + i / 200:06.3f}"]),
    "midnight": text(
        ["x0,x,y,z"], lambda i: [f"23:59:{59 + i / 200:06.3f}" if i < 200 else f"0:00:{i / 200 - 1:06.3f}"]
    ),
    "unix": text(["timestamp,x,y,z"], lambda i: [str(1_700_000_000_000 + 5 * i + (i % 3 == 1))]),
    "pandas": text([",timeUs,Temp,status,x,y,z"], lambda i: [str(i), str(5000 * i), str(20 + i % 2), "OK"]),
    "cut off": text(["time,x,y,z"], seconds, foot=["2.000,0.1"]),
}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "latin-1"])
@pytest.mark.parametrize("form", FORMS)
def test_a_loggers_text_gives_its_axes_and_its_rate(tmp_path, form, encoding):
    path = tmp_path / "log.CSV"
    path.write_bytes(FORMS[form].encode(encoding))
    assert AudioFile(path).header() == (2.0, 3, 200)
    np.testing.assert_allclose(read(path, channel=2), CENTRED[:, 2], atol=3e-4)
    np.testing.assert_allclose(read(path.read_bytes()), CENTRED.mean(1), atol=3e-4)
    assert [recording.path for recording in list_recordings(path).recordings] == [str(path)]


@pytest.mark.parametrize("array", [AXES, AXES.T, AXES[None], np.column_stack([np.arange(400) / 200, AXES])])
def test_an_array_has_its_axes_in_either_order(tmp_path, array):
    np.save(tmp_path / "a.npy", array)
    np.testing.assert_allclose(read(tmp_path / "a.npy", given_rate=200), CENTRED.mean(1), atol=3e-4)


def test_one_column_may_have_decimal_commas_under_a_header(tmp_path):
    rows = [f"{value:.5f}".replace(".", ",") for value in AXES[:, 0]]
    (tmp_path / "a.csv").write_text("\n".join(["accel", *rows]))
    np.testing.assert_allclose(read(tmp_path / "a.csv", given_rate=200), CENTRED[:, 0], atol=3e-4)
    (tmp_path / "a.csv").write_text("\n".join(rows))
    with pytest.raises(AudioError, match="decimal marks"):
        read(tmp_path / "a.csv", given_rate=200)


def test_a_fractional_rate_is_resampled_exactly(tmp_path):
    tone = 0.3 * np.sin(2 * np.pi * 7 * np.arange(2560) / 51.2)
    np.save(tmp_path / "a.npy", tone)
    ours = read(tmp_path / "a.npy", 64, given_rate=51.2)
    np.testing.assert_allclose(ours[50:3100], resample_poly(tone, 5, 4)[50:3100], atol=2e-3)


def pickled():
    file = io.BytesIO()
    np.save(file, np.array([{}] * 50))
    return file.getvalue()


@pytest.mark.parametrize(
    ("content", "given", "cause"),
    [
        (text(["x,y,z"], nothing), 0, "states no sample rate"),
        (text([], seconds), 0, "states no sample rate"),
        (text(["time,x,y,z"], lambda i: [str(5 * i)]), 0, "times have no unit"),
        (text(["time,x,y,z"], lambda i: [f"10:00:{i // 200:02d}"]), 0, "too coarse"),
        (FORMS["seconds"], 100, "100 Hz, but its times show 200 Hz"),
        (FORMS["rate in title"], 100, "its title says 200 Hz"),
        (text(["time,x,y,z"], lambda i: seconds(i + 90 * (i > 99))), 0, "gap after sample 100"),
        (text(["time,x,y,z"], lambda i: seconds(i % 300)), 0, "backwards after sample 300"),
        (FORMS["seconds"].replace(f",{AXES[1, 1]:.5f},", ",,"), 0, "line 3 has an empty cell"),
        (FORMS["seconds"].replace(f",{AXES[50, 1]:.5f},", ",NaN,"), 0, "line 52 has 'NaN'"),
        (text(["time_s,x,y,z"], lambda i: [str(i / 20)]), 0, "20 Hz, is outside 50"),
        (pickled(), 200, "Python objects"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_is_in_doubt_is_refused(tmp_path, content, given, cause):
    (tmp_path / "a.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    with pytest.raises(AudioError, match=cause):
        read(tmp_path / "a.csv", given_rate=given)


@pytest.mark.parametrize("unit", [1e-9, 1, 1e7])
def test_any_unit_keeps_the_ratio_of_two_files_levels(tmp_path, unit):
    for name, gain in {"a": 1, "b": 40}.items():
        np.save(tmp_path / f"{name}.npy", unit * (gain * CENTRED[:, 0] + 5000))
    with rate_stated(200):
        options = ReadOptions(sample_rate=200, sensor_scale=chosen_scale(tmp_path, ReadOptions()))
        corpus = load_corpus(tmp_path, options)
    quiet, loud = (corpus.samples(row).astype(float) for row in range(2))
    np.testing.assert_allclose(loud, 40 * quiet, atol=loud.std() / 100)
    assert np.corrcoef(quiet, CENTRED[:, 0])[0, 1] > 0.9999


def test_manifests_and_labels_are_not_taken_for_sensor_files(tmp_path):
    (tmp_path / "log.csv").write_text(FORMS["seconds"])
    others = {
        "manifest.csv": ["path,rpm", *(f"{i}.csv,{i}" for i in range(30))],
        "numbered.csv": ["file,rpm", *(f"{i},{3 * i}" for i in range(30))],
        "events.csv": ["start,end,class", *(f"{i},{i + 0.5},1" for i in range(30))],
        "log.txt": [f"{i / 20}\t{i / 20 + 0.03}\tknock" for i in range(30)],
        "README.txt": ["Recorded at 200 Hz."],
    }
    for name, lines in others.items():
        (tmp_path / name).write_text("\n".join(lines))
    assert [recording.id for recording in list_recordings(tmp_path).recordings] == ["log.csv"]
    assert len(list_recordings(tmp_path / "manifest.csv").recordings) == 30
    write_wav(tmp_path / "sound.wav", CENTRED[:, 0])
    assert [recording.id for recording in list_recordings(tmp_path).recordings] == ["sound.wav"]


def test_inspect_takes_the_rate_from_the_flag_or_the_manifest(tmp_path):
    pytest.importorskip("torch")
    np.save(tmp_path / "a.npy", AXES)
    assert "states no sample rate" in wavesmith.inspect(tmp_path)["problems"][0]["cause"]
    summary = wavesmith.inspect(tmp_path, rate=50)
    assert (summary["training_rate"], summary["seconds"]["max"], summary["channels"]) == (50, 8, {"3": 1})
    (tmp_path / "list.csv").write_text("path,label,Sample Rate (Hz)\na.npy,x,400")
    assert wavesmith.inspect(tmp_path / "list.csv")["sample_rates"] == {"400": 1}
    with pytest.raises(WavesmithError, match="line 2: states 400 Hz"):
        wavesmith.inspect(tmp_path / "list.csv", rate=50)


@pytest.mark.parametrize("rate", [50, 128, 1000, 3999])
def test_a_low_rate_has_bands_that_each_hear_their_own_tone(rate):
    torch = pytest.importorskip("torch")
    from wavesmith.nn.frontends.mel import MelSettings

    settings = MelSettings(sample_rate=rate, subtract_mean=0, **MelSettings().at_rate(rate))
    centres = np.arange(1, settings.bands + 1) / (settings.bands + 1) / 2
    tones = torch.from_numpy(np.sin(2 * np.pi * centres[:, None] * np.arange(1024))).float()
    assert settings.build()(tones)[0].mean(1).argmax(1).tolist() == list(range(settings.bands))
    assert settings.build()(tones[:, : rate // 10])[0].isfinite().all()
