"""An index of voices that a release stored, as scripts/store_voice_index.py wrote it with that release."""

import json
import shutil
from pathlib import Path

import wavesmith
from conversations import conversation, write_sound

STORED = Path(__file__).parent / "format-3/voice-index"


def test_a_stored_index_keeps_its_people_and_grows(tmp_path):
    index = shutil.copytree(STORED / "index", tmp_path / "index")
    expected = json.loads((STORED / "turns.json").read_text())
    write_sound(tmp_path / "more/e.wav", conversation([8, 9])[0].sum(1))
    assert wavesmith.index(index, tmp_path / "more", out=index, speakers=2, workers=1)["new"] == 1
    turns = wavesmith.voices(index).turns
    assert [list(turn[:4]) for turn in turns if turn.path < "d"] == expected
    assert {"d.wav", "e.wav"} <= {turn.path for turn in turns}
    assert {"speaker2", "speaker3"}.isdisjoint(turn.speaker for turn in turns)
    hits = {hit[:3] for hit in wavesmith.search(index, "Ada")}
    assert hits and {hit[0] for hit in hits} >= {path for path, *_, speaker in expected if speaker == "Ada"}
