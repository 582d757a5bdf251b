import pandas as pd

from wavesmith.timed import Annotation


def test_it_unpacks_as_an_event_a_turn_or_a_span():
    assert tuple(Annotation(1, 2, "wren", 0.9, "night.wav", 0, "detect")) == (1, 2, "wren", 0.9)
    assert tuple(Annotation(1, 2, "Ada", channel=1)) == (1, 2, "Ada")
    assert tuple(Annotation(1, 2)) == (1, 2)


def test_pandas_names_its_columns():
    table = pd.DataFrame([Annotation(1, 2, "wren", 0.9, "night.wav"), Annotation(3, 4, "owl")])
    assert list(table) == ["start", "end", "label", "score", "recording", "channel", "origin"]
    assert table["label"].tolist() == ["wren", "owl"]
