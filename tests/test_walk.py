import os
import subprocess
from pathlib import Path

import pytest

import wavesmith
from wavesmith.data.formats.folders import list_folder
from wavesmith.data.recording import ReadOptions
from wavesmith.errors import WavesmithError
from wavesmith.tasks.basecaller.reads.files import find_read_files
from wavesmith.walk import walk_files


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def walked(folder):
    problems = {}
    return [name for _, name in walk_files(folder, {".wav"}, problems.__setitem__)], problems


def test_files_come_sorted_without_hidden_ones(tmp_path):
    shown = ["a.wav", "a/b.WAV", "a-b/c.wav", "a/a/z.wav", "B.wav", "x.wav/y.wav"]
    touch(tmp_path, *shown, ".hidden/a.wav", "a/._b.wav", "__MACOSX/a.wav", "notes.txt", "wav")
    assert walked(tmp_path) == (sorted(shown, key=Path), {})


def test_links_are_followed_and_a_bad_one_costs_only_itself(tmp_path):
    touch(tmp_path, "data/a/1.wav", "disk/2.wav")
    links = {"linked": "../disk", "a/up": "..", "self": "self", "self.wav": "self.wav", "unplugged": "../nowhere"}
    for name, target in links.items():
        (tmp_path / "data" / name).symlink_to(target)
    names, problems = walked(tmp_path / "data")
    assert names == ["a/1.wav", "linked/2.wav"] and list(problems) == ["self", "self.wav", "unplugged"]
    listing = list_folder(tmp_path / "data", ReadOptions())
    assert [recording.id for recording in listing.recordings] == names
    assert [problem.id for problem in listing.problems] == list(problems)


def test_a_folder_that_cannot_be_read_costs_only_itself(tmp_path, monkeypatch):
    def scandir(path, real=os.scandir):
        if path.endswith("locked"):
            raise PermissionError(13, "Permission denied")
        return real(path)

    touch(tmp_path, "locked/1.wav", "open/2.wav")
    monkeypatch.setattr(os, "scandir", scandir)
    assert walked(tmp_path) == (["open/2.wav"], {"locked": "is a folder that cannot be read (Permission denied)"})
    with pytest.raises(WavesmithError, match="locked: cannot be read"):
        walked(tmp_path / "locked")


def test_reads_in_linked_folders_are_found_once(tmp_path):
    pytest.importorskip("pod5")
    touch(tmp_path, "run/a.pod5", "disk/b.pod5")
    for name, target in {"more": "../disk", "more_again": "../disk", "self": "self"}.items():
        (tmp_path / "run" / name).symlink_to(target)
    problems = {}
    assert [path.name for path in find_read_files([tmp_path / "run"], problems.__setitem__)] == ["a.pod5", "b.pod5"]
    assert list(problems) == [str(tmp_path / "run/self")]


def test_real_linked_reads(shared, tmp_path):
    pytest.importorskip("pod5")
    subprocess.run(["sh", shared / "cases/0.2/make_linked_reads.sh", shared, "linked"], cwd=tmp_path, check=True)
    assert wavesmith.inspect(tmp_path / "linked/run")["reads"] == 6
