"""An index follows its archive, and can be read at any moment."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import wavesmith
from archives import scene, write_scene
from wavesmith.apps.index import editor, growth
from wavesmith.apps.index.snapshot import read_index
from wavesmith.audio.synthetic import write_wav
from wavesmith.errors import WavesmithError


def update(*inputs, out="index", **options):
    return wavesmith.index("spectrum", *(inputs or ["archive"]), out=out, **{"workers": 1} | options)


def contents(path="index"):
    with read_index(path) as index:
        return {entry.recording.id: index.vectors(entry).tobytes() for entry in index.entries()}


def on_disk():
    return b"".join(path.read_bytes() for path in Path("index").rglob("*") if path.is_file())


def test_only_what_is_new_or_changed_is_embedded_and_the_result_is_that_of_one_run(truth, monkeypatch):
    monkeypatch.setattr(editor, "_SHARD_BYTES", 5000)
    assert update()["new"] == 0
    write_scene(Path("archive/0-new.wav"), 50, 3)
    changed = scene(0, 12, [truth["site0/0.wav"]], level=0.001)
    changed[100_000:110_000] = 0
    write_wav(Path("archive/site0/0.wav"), changed)
    assert update()["new"] == 2
    update(out="fresh", workers=2)
    assert contents() == contents("fresh")
    assert wavesmith.search("index", "rising.wav") == wavesmith.search("fresh", "rising.wav")


def test_recordings_that_move_or_swap_are_not_embedded_again(truth):
    before = contents()
    shutil.copytree("archive", "elsewhere", copy_function=shutil.copy)
    shutil.rmtree("archive")
    for old, new in [("site0/0.wav", "x.wav"), ("site1/1.wav", "site0/0.wav"), ("x.wav", "site1/1.wav")]:
        Path("elsewhere", old).rename(Path("elsewhere", new))
    result = update("elsewhere")
    assert (result["new"], result["warnings"]) == (0, [])
    assert contents() == before | {"site0/0.wav": before["site1/1.wav"], "site1/1.wav": before["site0/0.wav"]}
    assert all(Path(hit.source_path).is_file() for hit in wavesmith.search("index", "rising.wav"))


def test_an_index_that_moves_with_its_archive_finds_it(truth, tmp_path):
    Path("both").mkdir()
    for name in ("index", "archive"):
        Path(name).rename(Path("both", name))
    best = wavesmith.search("both/index", "rising.wav")[0]
    assert Path(best.source_path) == tmp_path / "both/archive" / best.path
    assert update("both/archive", out="both/index")["new"] == 0


def test_a_removed_recording_leaves_no_trace(truth):
    before = contents()
    gone = [name for name in before if name.startswith("site1")]
    assert b"site1/3.wav" in on_disk()
    shutil.rmtree("archive/site1")
    update()
    assert contents() == {name: vectors for name, vectors in before.items() if name not in gone}
    assert b"site1" not in on_disk() and not any(before[name][:320] in on_disk() for name in gone)


@pytest.mark.parametrize("how", ["folder is gone", "folder is empty", "link is broken", "disk is unmounted"])
def test_recordings_that_are_out_of_reach_are_kept(how, truth, tmp_path, monkeypatch):
    write_scene(tmp_path / "disk/night.wav", 60, 2)
    inputs = ["archive", "disk"]
    if how == "link is broken":
        Path("archive/link").symlink_to(tmp_path / "disk")
        inputs = ["archive"]
    mounts = {tmp_path.anchor, str(tmp_path / "archive/card")}
    if how == "disk is unmounted":
        monkeypatch.setattr(os.path, "ismount", lambda path: str(path) in mounts)
        inputs = ["archive"]
    place = Path("disk").rename("archive/card") if how == "disk is unmounted" else Path("disk")
    assert update(*inputs)["recordings"] == 10
    place.rename("away")
    mounts.remove(str(tmp_path / "archive/card"))
    if how in ("folder is empty", "disk is unmounted"):
        place.mkdir()
    result = update(*filter(os.path.exists, inputs))
    assert len(contents()) == 10 and [warning.kind for warning in result["warnings"]] == ["missing"]
    update("archive", forget_others=True)
    assert contents().keys() == truth.keys()


def test_another_input_is_added_and_a_manifest_decides_its_own_rows(truth):
    write_scene(Path("more/a.wav"), 70, 9, [(6.3, "rising")])
    Path("parts.csv").write_text("path,start,end\nmore/a.wav,0,2\nmore/a.wav,5,9\n")
    Path("archive/site0").rename("archive/north")
    update("parts.csv")
    hits = wavesmith.search("index", "rising.wav", top=4)
    assert ("more/a.wav#5-9", 6, 7) in [hit[:3] for hit in hits] and len(contents()) == 11
    Path("parts.csv").write_text("path,start,end\nmore/a.wav,0,2\n")
    assert update("parts.csv")["new"] == 0
    assert contents().keys() == {*truth, "more/a.wav#0-2"}
    assert update(forget_others=True)["new"] == 0 and len(contents()) == 9


def test_a_reader_keeps_its_view_while_the_index_changes(truth):
    before = contents()
    with read_index("index") as index:
        Path("archive/site0/0.wav").unlink()
        write_scene(Path("archive/new.wav"), 80, 3)
        update()
        assert {entry.recording.id: index.vectors(entry).tobytes() for entry in index.entries()} == before


def test_an_unfinished_index_is_searched_refuses_a_second_writer_and_resumes(truth, monkeypatch):
    write_scene(Path("archive/a-long.wav"), 90, 125)
    commit = growth.IndexStore.commit
    seen = []

    def commit_and_stop(store):
        if seen:
            return
        commit(store)
        seen.extend(wavesmith.search("growing", "rising.wav"))
        with pytest.raises(WavesmithError, match="another command is changing"):
            update(out="growing")
        with Path("growing/vectors/1.bin").open("ab") as file:
            file.write(b"what a kill leaves" * 9000)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(growth, "_COMMIT_SECONDS", 0)
        patch.setattr(growth.IndexStore, "commit", commit_and_stop)
        update(out="growing")
    assert seen and 0 < update(out="growing")["new"] < 10
    update()
    assert contents("growing") == contents()
    assert Path("growing/vectors/1.bin").stat().st_size == Path("index/vectors/1.bin").stat().st_size


def test_a_broken_file_costs_only_itself_and_silence_is_never_a_hit(truth):
    Path("archive/site0/0.wav").write_bytes(b"no longer audio")
    write_wav(Path("archive/silent.wav"), np.zeros(40_000))
    assert [problem["id"] for problem in update()["problems"]] == ["site0/0.wav"]
    assert {hit.path for hit in wavesmith.search("index", "rising.wav")} == truth.keys() - {"site0/0.wav"}


def test_other_settings_and_other_folders_are_left_alone(truth):
    before = contents()
    with pytest.raises(WavesmithError, match="was made with"):
        update(sample_rate=8000)
    with pytest.raises(WavesmithError, match="holds other work"):
        update("rising.wav", out="archive", overwrite=True)
    assert wavesmith.index("index", "archive", out="index")["new"] == 0 and contents() == before
    assert update(sample_rate=8000, overwrite=True)["new"] == 9
    assert wavesmith.inspect("index")["sample_rate"] == 8000


def test_a_first_attempt_that_fails_leaves_no_index(truth):
    Path("empty").mkdir()
    with pytest.raises(WavesmithError, match="No recording can be used"):
        update("empty", out="new")
    assert update(out="new")["new"] == 9


def test_inspect_describes_it_and_damage_is_named(truth, cli):
    found = wavesmith.inspect("index")
    assert (found["recordings"], found["vectors"], found["sample_rate"]) == (9, 108, 16_000)
    assert found["hours"] == pytest.approx(0.03) and "of sounds" in cli("inspect", "index")[1]
    os.truncate("index/vectors/1.bin", 100)
    for command in (["inspect", "index"], ["index", "spectrum", "archive", "--out", "index"]):
        code, _, error = cli(*command)
        assert code == 2 and "1.bin: is missing or cut short" in error
    Path("index/recordings.sqlite").write_bytes(b"not a database" * 100)
    assert "recordings.sqlite: cannot be used" in cli("inspect", "index")[2]
