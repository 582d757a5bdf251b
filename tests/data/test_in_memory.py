from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from wavesmith.audio.synthetic import write_wav
from wavesmith.data.in_memory import as_source
from wavesmith.data.recording import ReadOptions
from wavesmith.data.sources import list_recordings
from wavesmith.errors import WavesmithError

PATHS = ["cat/1.wav", "dog/2.wav"]
COLUMNS = {"path": PATHS, "label": ["cat", "dog"]}
FORMS = {
    "frame": lambda: pd.DataFrame(COLUMNS),
    "indexed": lambda: pd.DataFrame(COLUMNS).set_index("path"),
    "series": lambda: pd.Series(PATHS, index=[7, 3]),
    "columns": lambda: COLUMNS,
    "rows": lambda: pd.DataFrame(COLUMNS).to_dict("records"),
    "pairs": lambda: zip(*COLUMNS.values(), strict=True),
    "paths": lambda: map(Path, PATHS),
    "array": lambda: np.array(PATHS),
    "folders": lambda: ["cat", "dog"],
}


@pytest.fixture(autouse=True)
def clips(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for path in PATHS:
        write_wav(tmp_path / path, np.ones(10))


@pytest.mark.parametrize("form", FORMS)
def test_every_form_lists_the_same_from_any_folder(form, tmp_path, monkeypatch):
    source = as_source(FORMS[form]())
    assert as_source(FORMS[form]()) == source
    monkeypatch.chdir(tmp_path / "cat")
    recordings = list_recordings(source, ReadOptions(keep_cells=True)).recordings
    assert [r[:3] for r in recordings] == [(path, str(tmp_path / path), path[:3]) for path in PATHS]
    assert recordings[0].cells == (("path", "cat/1.wav"), ("label", "cat"))


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        ([3, None], ["3", ""]),
        (pd.array(["=a", pd.NA], "string"), ["=a", ""]),
        ([["a", "b"], []], ["a;b", ""]),
    ],
)
def test_gaps_and_lists_in_a_column(cells, labels):
    assert [r.label for r in list_recordings(pd.DataFrame({"path": PATHS, "label": cells})).recordings] == labels


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ([], "holds no recordings"),
        ({"who": ["a"]}, "no `path` column"),
        ({"path": "a.wav"}, "dictionary of columns"),
        ([np.zeros(9)], "from_arrays"),
        (b"RIFF", "from_arrays"),
        (["a.csv"], "manifest by itself"),
    ],
)
def test_what_cannot_be_a_manifest_is_named(data, cause):
    with pytest.raises(WavesmithError, match=cause):
        as_source(data)
