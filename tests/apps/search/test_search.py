"""Searching by example, on a synthetic archive."""

import csv
import shutil
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import fractional_matrix_power
from scipy.spatial.distance import mahalanobis
from sklearn.linear_model import Ridge
from sklearn.preprocessing import normalize

import wavesmith
from archives import call, kinds_of, scene, write_scene
from support import ROOT, small_whisper
from wavesmith.apps.search.queries import direction_of
from wavesmith.apps.search.ranking import merged
from wavesmith.apps.search.whitening import Whitening
from wavesmith.audio.synthetic import write_wav
from wavesmith.errors import WavesmithError
from wavesmith.inference.work import Findings
from wavesmith.inference.workers import pack, unpack
from wavesmith.operations.index import plan
from wavesmith.workflows.indexes import open_index_model

PRESETS = ROOT / "tests/stored/format-2/presets"


def rows_in(path):
    with Path(path).open() as file:
        return list(csv.DictReader(file))


def test_a_90_ms_call_is_found_without_the_archives_audio(truth, cli):
    shutil.rmtree("archive")
    assert cli("search", "index", "rising.wav", "--out", "hits.csv", "--top", 3)[0] == 0
    rows = rows_in("hits.csv")
    assert list(rows[0]) == ["path", "start", "end", "score", "source_path"]
    hits = wavesmith.search("index", "rising.wav")
    assert [row["path"] for row in rows] == [hit.path for hit in hits[:3]]
    assert kinds_of(hits[:3], truth) == ["rising"] * 3 and all(hit.end - hit.start == 1 for hit in hits[:3])
    assert all(better.score >= worse.score for better, worse in pairwise(hits))


@pytest.mark.parametrize("form", ["tight", "clean", "clean in silence", "long", "times"])
def test_an_example_may_come_in_any_form(form, truth):
    samples = {
        "tight": scene(5, 0.09, [(0, "low")]),
        "clean": call("low", 0.5),
        "clean in silence": np.pad(call("low", 0.5), 8000),
        "long": scene(5, 6, [(3.3, "low")]),
        "times": scene(5, 6, [(1.2, "rising"), (3.95, "low")]),
    }
    write_wav(Path("example.wav"), samples[form])
    example = [{"path": "example.wav", "start": 3.95, "end": 4.04}] if form == "times" else "example.wav"
    assert kinds_of(wavesmith.search("index", example, top=3), truth) == ["low"] * 3


def test_a_call_across_two_windows_is_found_and_so_are_those_at_the_ends(truth):
    for name, time in {"across": 2.955, "first": 0, "last": 5.3}.items():
        write_scene(Path(f"archive/{name}.wav"), len(name), 5.4, [(time, "low")])
        truth[f"{name}.wav"] = (time + 0.045, "low")
    wavesmith.index("spectrum", "archive", out="index")
    hits = wavesmith.search("index", "low.wav", top=6, per_file=1)
    assert all(hit.start <= truth[hit.path][0] <= hit.end and truth[hit.path][1] == "low" for hit in hits)


@pytest.mark.parametrize("count", [3, 40])
def test_the_direction_is_a_ridge_regressions(count):
    units = normalize(np.random.default_rng(0).normal(size=(count, 8)))
    expected = Ridge(0.5, fit_intercept=False).fit(units, np.ones(count)).coef_
    assert direction_of(3 * units, np.ones(count, bool)) == pytest.approx(expected / np.linalg.norm(expected), abs=1e-5)


def test_a_counter_example_pushes_its_like_down(truth):
    def lead(**options):
        hits = wavesmith.search("index", "both.wav", **options)
        scores = list(zip(kinds_of(hits, truth), (hit.score for hit in hits), strict=True))
        return max(s for kind, s in scores if kind == "low") / min(s for kind, s in scores if kind == "rising")

    assert lead(not_="low.wav") < 0.8 < 1 < lead()


def test_a_reviewed_table_gives_both_kinds_and_its_rows_are_not_offered_again(truth):
    first = wavesmith.search("index", "both.wav", out="hits.csv", top=6)
    kinds = kinds_of(first, truth)
    assert sorted(kinds) == ["low"] * 3 + ["rising"] * 3
    lines = Path("hits.csv").read_text().splitlines()
    answers = {"low": iter(["0", "", "unsure"]), "rising": iter(["TRUE", "", ""])}
    verdicts = ["Verdict", *(next(answers[kind]) for kind in kinds)]
    Path("reviewed.csv").write_text("\n".join(f"{line},{cell}" for line, cell in zip(lines, verdicts, strict=True)))
    Path("archive").rename("moved")
    second = wavesmith.search("index", "reviewed.csv")
    assert kinds_of(second[:2], truth) == ["rising"] * 2
    offered = {hit[:2] for hit in second}
    assert [hit[:2] in offered for hit in first] == [not verdict for verdict in verdicts[1:]]
    wavesmith.index("spectrum", "moved", out="index")
    assert [hit[:4] for hit in wavesmith.search("index", "reviewed.csv")] == [hit[:4] for hit in second]


def test_hits_go_into_a_dataframe_and_back(truth):
    pandas = pytest.importorskip("pandas")
    table = pandas.DataFrame(wavesmith.search("index", "rising.wav", top=2))
    table["verdict"] = [True, True]
    assert kinds_of(wavesmith.search("index", table, top=1), truth) == ["rising"]


def test_one_file_cannot_fill_the_list(truth):
    write_scene(Path("archive/busy.wav"), 100, 60, [(0.4 + 3 * n, "rising") for n in range(20)])
    wavesmith.index("spectrum", "archive", out="index")
    paths = [hit.path for hit in wavesmith.search("index", "rising.wav", top=10)]
    assert len(paths) == 10 and paths.count("busy.wav") == 2
    assert [hit.path for hit in wavesmith.search("index", "rising.wav", top=10, per_file=10)].count("busy.wav") >= 7
    wavesmith.index("spectrum", "archive/busy.wav", out="alone")
    assert sorted(hit.start for hit in wavesmith.search("alone", "rising.wav", top=20)) == list(range(0, 60, 3))


def test_neighbouring_windows_merge():
    scores = np.array([0.1, 0.7, 0.8, 0.6, 0.3, 0.0, -np.inf, 0.5])
    assert list(merged(scores))[:2] == [(1, 4, 0.8), (7, 8, 0.5)]


@given(st.lists(st.floats(-1, 1) | st.just(-np.inf), min_size=1, max_size=30))
def test_hits_never_touch_and_come_best_first(values):
    scores = np.array(values)
    hits = list(merged(scores))
    assert all(score == scores[first:end].max() and np.isfinite(scores[first:end]).all() for first, end, score in hits)
    assert all(left[1] < right[0] for left, right in pairwise(sorted(hits)))
    assert all(better[2] >= worse[2] for better, worse in pairwise(hits))


def test_whitening_gives_a_shrunken_mahalanobis_distance():
    random = np.random.default_rng(0)
    rows = (random.normal(size=(500, 6)) @ random.normal(0, 8, (6, 6)) + 9).astype(np.int8)
    covariance = np.cov(rows.T, bias=True)
    scale = covariance.diagonal().mean() + 1
    inverse = fractional_matrix_power(covariance / scale + (0.15 + 3 * 6 / 500) * np.eye(6), -0.9) / scale
    expected = [mahalanobis(row, rows.mean(0), inverse) for row in rows[:5]]
    assert np.linalg.norm(Whitening.fit(rows)(rows[:5]), axis=1) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["archive", "rising.wav"], "is not an index"),
        (["index", "absent.wav"], "no such file"),
        (["index", "broken.wav"], "cannot be decoded"),
        (["index", "silent.wav"], "is silent"),
        (["index", "late.csv"], "after the end of its file"),
        (["index", "maybe.csv"], "its verdict is 'maybe'"),
        (["index", "no.csv"], "no example to search for"),
        (["index", "rising.wav", "--not", "no.csv"], "is a reviewed table"),
        (["index", "rising.wav", "--top", "0"], "--top 0"),
        (["index", "rising.wav", "--out", "no.csv"], "is left alone"),
        (["index", "no.csv", "--out", "no.csv", "--overwrite"], "is also an input"),
    ],
)
def test_a_mistake_is_named(arguments, cause, truth, cli):
    Path("broken.wav").write_bytes(b"not audio")
    write_wav(Path("silent.wav"), np.zeros(4000))
    Path("late.csv").write_text("path,start,end\narchive/site0/0.wav,50,51\n")
    for verdict in ("maybe", "no"):
        Path(f"{verdict}.csv").write_text(f"path,verdict\nrising.wav,{verdict}\n")
    code, _, error = cli("search", "--out", "hits.csv", *arguments)
    assert code == 2 and cause in error and not Path("hits.csv").exists()


@pytest.mark.parametrize("kind", ["encoder", "classifier", "detector", "export"])
def test_any_audio_model_makes_an_index_that_outlives_it(kind, truth, tmp_path):
    if kind == "encoder":
        small_whisper(tmp_path / "model")
    elif kind == "export":
        wavesmith.export_model(PRESETS / "detector-fast", out="model")
    else:
        shutil.copytree(PRESETS / {"classifier": "classifier-multi-label", "detector": "detector-fast"}[kind], "model")
    result = wavesmith.index("model", "archive", out="other", workers=1)
    assert bool(result["warnings"]) == (kind == "export")
    with pytest.raises(WavesmithError, match="another model"):
        wavesmith.index("model", "archive", out="index")
    planned = plan(open_index_model("model", "cpu"), ["rising.wav"], Path("unused"), {})
    items = list(planned.items(Findings(), None))
    assert list(unpack(pack(planned.work)).outcomes(items)) == list(planned.work.outcomes(items))
    shutil.rmtree("model")
    assert wavesmith.index("other", "archive", out="other")["new"] == 0
    shutil.copy("archive/site0/2.wav", "copy.wav")
    best = wavesmith.search("other", [{"path": "copy.wav", "start": 3, "end": 4}])[0]
    assert best[:3] == ("site0/2.wav", 3, 4) and best.score > 0.999
    assert Path("other/vectors/1.bin").stat().st_size / 108 * 3600 < 2.6e6


def test_a_basecaller_is_refused(truth):
    with pytest.raises(WavesmithError, match="cannot index recordings"):
        wavesmith.index(ROOT / "tests/stored/format-1/basecaller", "archive", out="other")
