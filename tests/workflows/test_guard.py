"""The guard on outputs, by itself."""

import os
import pickle
import random
from pathlib import Path
from unittest.mock import Mock

import pytest

from wavesmith import ledger, outputs
from wavesmith.digests import digest
from wavesmith.files import original_text, spreadsheet_cell
from wavesmith.outputs import Guard, OutputRefused, is_as_written


def write(path, content, owner="", **options):
    with Guard(**options).writing(path, owner) as file:
        file.write(content)


def refusal(path, owner="", **options):
    before = path.read_bytes()
    with pytest.raises(OutputRefused) as caught:
        write(path, b"new", owner, **options)
    assert path.read_bytes() == before and path.name in str(pickle.loads(pickle.dumps(caught.value)))
    return caught.value.reason


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.csv"


def test_only_an_unchanged_output_is_replaced(out):
    write(out, b"one")
    write(out, b"two")
    assert is_as_written(out)
    twin = out.with_name("twin.csv")
    twin.write_bytes(b"two")
    out.write_bytes(b"tw0")
    assert (refusal(out), refusal(twin)) == ("edited", "foreign")
    assert not any(map(is_as_written, [out, twin, out.parent, out / "below", Path("/")]))
    write(out, b"three", overwrite=True)
    assert out.read_bytes() == b"three"


def test_an_edit_during_the_write_is_kept(out):
    write(out, b"one")
    with pytest.raises(OutputRefused), Guard().writing(out) as file:
        file.write(b"two")
        out.write_bytes(b"corrected")
    assert out.read_bytes() == b"corrected" and not list(out.parent.glob("*partial*"))


@pytest.mark.parametrize("content", [b"", b"events"])
def test_two_owners_never_share_a_file(out, content):
    write(out, content, "siteA/night.wav")
    assert refusal(out, "siteB/night.wav") == "other_owner"
    write(out, content, "siteB/night.wav", overwrite=True)
    assert refusal(out, "siteA/night.wav") == "other_owner"
    assert b"site" not in out.with_name(ledger.LEDGER).read_bytes()


def test_an_empty_file_is_free_unless_it_is_a_label_file(out):
    out.touch()
    write(out, b"table")
    labels = out.with_name("night.txt")
    write(labels, b"a false alarm", "night.wav")
    labels.write_bytes(b"")
    assert refusal(labels, "night.wav") == "edited"


def test_a_line_of_format_2_counts_for_any_owner_and_a_torn_line_harms_no_other(out):
    out.write_bytes(b"old")
    out.with_name(ledger.LEDGER).write_text(digest(b"out.csv\0old") + "\n0123456789abcdef 0123")
    write(out, b"new", "night.wav")
    assert is_as_written(out) and refusal(out, "other.wav") == "other_owner"


def test_overwrite_spares_inputs_and_models(out, tmp_path):
    write(out, b"one")
    (tmp_path / "soft").symlink_to(out)
    os.link(out, tmp_path / "hard")
    for link in ("soft", "hard"):
        assert refusal(out, inputs=[tmp_path / link], overwrite=True) == "input"
        assert refusal(tmp_path / link, inputs=[out], overwrite=True) == "input"
    for name in ("a.wav", "model.json", "model.safetensors"):
        (tmp_path / name).write_bytes(b"precious")
    assert refusal(tmp_path / "a.wav", inputs=[tmp_path], overwrite=True) == "input"
    for name in ("model.json", "model.safetensors", ledger.LEDGER):
        assert refusal(tmp_path / name, overwrite=True) == "model"


def test_the_same_content_leaves_the_file_and_the_ledger_untouched(out):
    write(out, b"one")
    before = out.stat().st_ino, out.with_name(ledger.LEDGER).read_bytes()
    write(out, b"one")
    assert (out.stat().st_ino, out.with_name(ledger.LEDGER).read_bytes()) == before


def test_a_kill_before_the_replace_is_harmless(out, monkeypatch):
    write(out, b"one")
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Path, "replace", lambda *_: exit())
        write(out, b"two")
    write(out, b"three")
    assert out.read_bytes() == b"three"


def test_a_guard_learns_of_another_commands_writes(out):
    guard = Guard()
    guard.claim(out, "a")
    write(out, b"one", "b")
    with pytest.raises(OutputRefused) as caught:
        guard.claim(out, "a")
    assert caught.value.reason == "other_owner"


def test_the_formula_apostrophe_is_reversible():
    rng = random.Random(0)
    for _ in range(5000):
        text = "".join(rng.choices("'=+-@ \t1.a", k=rng.randrange(5)))
        assert original_text(spreadsheet_cell(text)) == text
    assert spreadsheet_cell("=1") == "'=1" and original_text("'tis") == "'tis"


def test_a_folder_is_listed_once_and_its_ledger_is_read_once(tmp_path, monkeypatch):
    def write_all(text):
        guard = Guard()
        for number in range(50):
            guard.write(tmp_path / f"{number}.txt", text, str(number))

    write_all("one")
    listings = Mock(wraps=outputs.remove_abandoned_partials)
    parsing = Mock(wraps=ledger._LINE)
    monkeypatch.setattr(outputs, "remove_abandoned_partials", listings)
    monkeypatch.setattr(ledger, "_LINE", parsing)
    write_all("two")
    assert listings.call_count == 1
    assert sum(call.args[0].count("\n") for call in parsing.findall.call_args_list) <= 2 * 100  # Two lines a write.
    write_all("two")
    assert len((tmp_path / ledger.LEDGER).read_text().splitlines()) == 2 * 100
