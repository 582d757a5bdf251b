"""From audio to people, on synthetic voices, with a model whose scores are known."""

import numpy as np

import wavesmith
from conversations import conversation, speak, write_sound
from support import TALKERS

A, B, C = TALKERS


def test_people_are_linked_and_found_in_the_turns_that_diarize_gives(diarizer_run, tmp_path):
    orders = {"one.wav": [A, B, A, B, A], "two.wav": [C, A, C, A]}
    for name, order in orders.items():
        write_sound(tmp_path / "talks" / name, conversation(order)[0].sum(1))
    write_sound(tmp_path / "talks/hush.wav", np.zeros(16_000))
    assert wavesmith.index(diarizer_run, tmp_path / "talks", out=tmp_path / "index", workers=1)["rows"] == 4
    found = wavesmith.voices(tmp_path / "index")
    diarized = wavesmith.load(diarizer_run).diarize_all(tmp_path / "talks")
    times = [(name, turn.start, turn.end) for name in orders for turn in diarized[name].turns]
    assert [turn[:3] for turn in found.turns] == times
    pairs = {(orders[turn.path][int(turn.start // 5)], turn.speaker) for turn in found.turns}
    assert len(pairs) == len(found.people) == 3 and (A, "speaker1") in pairs
    for person in found.people:
        assert (orders[person.path][int(person.start // 5)], person.label) in pairs
    example = write_sound(tmp_path / "example.wav", speak(A, 6, np.random.default_rng(5)))
    hits = wavesmith.search(tmp_path / "index", example)
    assert sorted(hit[:3] for hit in hits) == [turn[:3] for turn in found.turns if turn.speaker == "speaker1"]
