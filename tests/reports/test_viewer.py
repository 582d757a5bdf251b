import io
import re

import numpy as np
import pytest
from matplotlib.image import imread

from wavesmith.reports.charts import Axis, chart
from wavesmith.reports.page import table
from wavesmith.reports.spectrograms import spectrogram


@pytest.mark.parametrize(("seconds", "blocks", "level"), [(2, 1, 0.5), (2, 7, 1e-4), (120, 13, 0.1)])
def test_a_short_call_is_drawn_at_its_time_and_pitch(seconds, blocks, level):
    samples = np.random.default_rng(0).normal(0, 0.003, seconds * 16_000)
    first = round(0.7 * len(samples))
    samples[first - 160 : first + 160] += np.hanning(320) * np.sin(2 * np.pi * 6000 * np.arange(320) / 16_000)
    picture = spectrogram(np.array_split(level * samples, blocks), len(samples), 16_000, 400)
    shades = imread(io.BytesIO(picture.png))
    rows, columns = np.nonzero(shades == shades.min())
    assert shades.min() == 0 and np.median(shades) > 0.9
    assert (columns.mean() + 0.5) / shades.shape[1] == pytest.approx(0.7, abs=0.004)
    assert picture.top_hz * (1 - rows.mean() / shades.shape[0]) == pytest.approx(6000, abs=100)


@pytest.mark.parametrize("length", [1, 100, 5000])
def test_silence_and_a_few_samples_give_a_picture(length):
    assert imread(io.BytesIO(spectrogram([np.zeros(length)], length, 16_000, 400).png)).min() == 1


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("/home/ann/field work/a.wav", "a.wav"),
        (r"C:\Users\Ann Lee\a.wav: is silent", "a.wav: is silent"),
        ("noise /data/x/rain, rooms ~/me/rooms", "noise rain, rooms rooms"),
        ("site1/a.wav", "site1/a.wav"),
        ("/a/ or /i/, 3 / 4, in m/s", "/a/ or /i/, 3 / 4, in m/s"),
    ],
)
def test_a_page_shows_no_local_folders(text, shown):
    assert f"<td>{shown}</td>" in table((), [[text]])


def test_long_numbers_keep_clear_of_the_name_of_their_axis():
    drawn = chart(Axis("step"), Axis("Event F1", percent=True), lines={"F1": [(0, 0.6781), (1, 0.6795)]})
    ticks = re.findall(r'class="end" x="([\d.]+)"[^>]*>([^<]+)<', drawn)
    assert ticks and all(float(x) - 7.7 * len(words) > 15 for x, words in ticks)
