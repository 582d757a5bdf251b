import base64
import io
import json
import os
import shutil
import subprocess
import wave
from dataclasses import replace
from html.parser import HTMLParser

import pytest
from hypothesis import given
from hypothesis import strategies as st

import wavesmith
from support import SMALL_CLASSIFIER
from wavesmith.reports.charts import Axis, chart
from wavesmith.reports.history import read_history
from wavesmith.reports.verdicts import verdicts
from wavesmith.tasks.speaker.presenter import PRESENTER

HOSTILE = '<img src=x onerror="document.title=1">&amp;{0}'
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags = []
        self.text = ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def sources(self):
        return [own[key] for _, own in self.tags for key in ("src", "href") if key in own]


@pytest.fixture(scope="module")
def hostile_run(words, tmp_path_factory):
    folder = tmp_path_factory.mktemp("hostile")
    rows = [
        {"path": str(p), "label": HOSTILE + p.parts[-3], "speaker": p.parts[-2]} for p in sorted(words.rglob("*.wav"))
    ]
    (folder / "list.json").write_text(json.dumps(rows))
    settings = SMALL_CLASSIFIER | {
        "output.spectrum_model": False,
        "tracking.name": HOSTILE,
        "data.labels": "as_written",
    }
    wavesmith.train("classifier", folder / "list.json", out=folder / "<b>run", steps=1, settings=settings)
    return folder / "<b>run"


@pytest.mark.parametrize(
    ("run", "titles"),
    [
        ("speaker_run", ["EER", "95% interval", "Too few test speakers", "DET curve", "Scores", "Embedding map"]),
        (
            "hostile_run",
            ["Accuracy", "95% interval", "Confusion matrix", "Worst mistakes", HOSTILE + "word2", "<b>run"],
        ),
        ("pretrain_run", ["Each worker's validation loss", "Linear probe"]),
        ("basecaller_run", ["Median accuracy", "Identity", "Quality calibration", "A stretch of signal"]),
    ],
)
def test_every_run_ends_with_a_page_that_needs_nothing_else(request, run, titles):
    page = Page((request.getfixturevalue(run) / "report.html").read_text())
    assert not [
        title for title in [*titles, "Where the time went", "Training", "optimiser.rate"] if title not in page.text
    ]
    assert all(source.startswith("data:") for source in page.sources())
    assert [tag for tag, _ in page.tags].count("script") == (run == "hostile_run")  # the viewer's, for its mistakes
    assert not {"img", "link"} & {tag for tag, _ in page.tags} and "Not finished" not in page.text


def test_mistakes_can_be_played_unless_audio_is_left_out(cli, hostile_run, tmp_path):
    clip = Page((hostile_run / "report.html").read_text()).sources()[0].partition(",")[2]
    with wave.open(io.BytesIO(base64.b64decode(clip))) as played:
        assert 0.6 < played.getnframes() / played.getframerate() < 0.9
    assert cli("report", hostile_run, "--no-audio", "--out", tmp_path / "quiet.html")[0] == 0
    assert not Page((tmp_path / "quiet.html").read_text()).sources()


def test_a_run_still_going_has_a_page(speaker_run, tmp_path):
    run = shutil.copytree(
        speaker_run, tmp_path / "run", ignore=shutil.ignore_patterns("model", "details.json", "eval*")
    )
    lines = (run / "metrics.jsonl").read_text().splitlines(keepends=True)
    for count in (0, 3):
        (run / "metrics.jsonl").write_text("".join(lines[:count]) + lines[count][:20])
        text = Page(wavesmith.report(run).read_text()).text
        assert "Not finished" in text and "No result yet" in text


def test_an_evaluation_leads_the_page_only_while_its_model_is_the_runs(words, new_words, tmp_path):
    options = {"out": tmp_path, "settings": SMALL_CLASSIFIER | {"output.spectrum_model": False}}
    wavesmith.train("classifier", words, steps=0, **options)
    accuracy = wavesmith.evaluate(tmp_path, new_words)["accuracy"]
    assert f"Accuracy{accuracy:.2%}" in Page((tmp_path / "report.html").read_text()).text
    assert wavesmith.train("classifier", words, steps=30, **options)["best_step"] == 30
    assert str(new_words) not in (tmp_path / "report.html").read_text()


def test_runs_are_compared(cli, words, hostile_run, speaker_run, tmp_path):
    wavesmith.train("classifier", words, out=tmp_path / "other", steps=1, seed=5, settings=SMALL_CLASSIFIER)
    assert cli("report", hostile_run, tmp_path / "other", "--out", tmp_path / "both.html")[0] == 0
    text = Page((tmp_path / "both.html").read_text()).text
    assert "training.seed05" in text and "encoder.channels" not in text and "validated on different data" in text
    assert "different tasks" in cli("report", hostile_run, speaker_run)[2]


@pytest.mark.parametrize(
    ("errors", "plotted", "waiting", "expected"),
    [
        ([0.6, 0.5, 0.3, 0.2], None, 0, ["Still improving"]),
        ([0.6, 0.5, 0.2, 0.3], None, 0, ["Overfitting"]),
        ([0.6, 0.5, 0.3, 0.299], None, 0, ["Levelled off"]),
        ([0.6, 0.5, 0.2, 0.3], [0.4, 0.3, 0.2, 0.1], 0, ["No clear trend"]),
        ([0.6, 0.5, 0.3, 0.2], [0.4, 0.1, 0.2, 0.3], 0, ["No clear trend"]),
        ([0.5, 0.3, 0.2], None, 9, ["Too short to judge", "Starved for data"]),
    ],
)
def test_verdicts(speaker_run, errors, plotted, waiting, expected):
    history = read_history(speaker_run)
    validations = [
        history.validations[-1] | {"step": 30 * (n + 1), "cllr": error, "eer": eer, "best": error == min(errors)}
        for n, (error, eer) in enumerate(zip(errors, plotted or errors, strict=True))
    ]
    training = [record | {"data_seconds": waiting, "loss": -record["step"]} for record in history.training]
    said = verdicts(replace(history, validations=validations, training=training), PRESENTER)
    assert [name for name, _ in said] == expected


@pytest.mark.parametrize(("last", "expected"), [(0.996, "Levelled off"), (0.98, "Overfitting")])
def test_a_slip_from_a_nearly_perfect_score_is_no_overfitting(speaker_run, last, expected):
    history = read_history(speaker_run)
    validations = [
        history.validations[-1] | {"step": 30 * (n + 1), "share": share, "eer": 1 - share, "best": n == 2}
        for n, share in enumerate([0.9, 0.99, 0.998, last])
    ]
    identity = history.identity | {"monitor": {"name": "share", "higher_is_better": True}}
    training = [record | {"data_seconds": 0, "loss": -record["step"]} for record in history.training]
    said = verdicts(replace(history, identity=identity, validations=validations, training=training), PRESENTER)
    assert [name for name, _ in said] == [expected]


@given(
    st.lists(st.tuples(*[st.floats(-1e9, 1e9, width=32) | st.sampled_from([None, float("nan")])] * 2)),
    st.sampled_from(["linear", "log", "probit"]),
)
def test_any_points_stay_inside_a_chart(points, scale):
    dots = [own for tag, own in Page(chart(Axis("x"), Axis("y", scale), dots={"a": points})).tags if tag == "circle"]
    assert all(0 <= float(dot["cx"]) <= 500 and 0 <= float(dot["cy"]) <= 290 for dot in dots)
    assert len(dots) == sum(None not in point and sum(point) == sum(point) for point in points)


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
def test_chromium_shows_users_text_as_text(hostile_run, tmp_path):
    page = shutil.copy(hostile_run / "report.html", tmp_path / "page.html")
    flags = (
        "headless disable-gpu no-first-run disable-background-networking disable-component-update disable-sync dump-dom"
    )
    flags = [f"--{flag}" for flag in flags.split()] + ["--no-sandbox"] * (os.geteuid() == 0)
    command = [CHROMIUM, *flags, f"--user-data-dir={tmp_path}/profile", "--enable-logging=stderr", page.as_uri()]
    result = subprocess.run(command, capture_output=True, text=True, timeout=100)
    shown = Page(result.stdout)
    assert HOSTILE + "word0" in shown.text and {"svg", "audio"} <= {tag for tag, _ in shown.tags}
    assert "img" not in {tag for tag, _ in shown.tags} and "CONSOLE" not in result.stderr
