"""Options, and messages in the caller's words."""

import pickle
import signal
import time

import pytest

from wavesmith import console
from wavesmith.cli.interrupts import interrupts_honoured
from wavesmith.errors import WavesmithError
from wavesmith.inference.options import DiarizeOptions, WindowOptions
from wavesmith.notices import Notice, flags_named, in_callers_words
from wavesmith.options import check_options


@pytest.mark.parametrize(
    ("written", "for_python"),
    [
        ("Give --false-accept, or --threshold.", "Give `false_accept`, or `threshold`."),
        ("--out a--b.csv: is a folder", "`out` a--b.csv: is a folder"),
        ("--loud.wav and clips/--soft: are silent", "--loud.wav and clips/--soft: are silent"),
        (
            "Run `wavesmith calibrate M D --out NEW`, or give --threshold",
            "Run `wavesmith calibrate M D --out NEW`, or give `threshold`",
        ),
    ],
)
def test_flags_become_keywords_but_names_and_commands_stay(written, for_python):
    assert in_callers_words(written) == str(WavesmithError(written)) == Notice("kind", written) == for_python
    with flags_named():
        assert str(WavesmithError(written)) == written


def test_a_notice_is_worded_by_whoever_receives_it():
    sent = pickle.dumps(Notice("threshold", "Give --threshold."))
    with flags_named():
        received = pickle.loads(sent)
    assert (received, received.kind) == ("Give --threshold.", "threshold")


@pytest.mark.parametrize(
    ("declared", "given", "cause"),
    [
        (WindowOptions, {"window": 0.01}, "from 0.1 to 600"),
        (WindowOptions, {"window": float("nan")}, "from 0.1 to 600"),
        (WindowOptions, {"window": "1"}, "a number"),
        (WindowOptions, {"windows": 1}, "no option windows"),
        (DiarizeOptions, {"speakers": 2.5}, "a whole number from 1 to 100"),
        (DiarizeOptions, {"false_accept": 0}, "between 0 and 1"),
        (DiarizeOptions, {"channels": "left"}, "one of auto, mix, split"),
    ],
)
def test_an_option_out_of_its_range_is_refused(declared, given, cause):
    with pytest.raises(WavesmithError, match=cause):
        check_options(declared, given)


def test_a_log_gets_a_progress_line_now_and_then(monkeypatch, capsys):
    clock = iter(range(0, 10_000, 5))
    monkeypatch.setattr(console.time, "monotonic", lambda: next(clock))
    assert len(list(console.tracked(range(40), "Recordings", 40))) == 40
    monkeypatch.undo()
    lines = capsys.readouterr().err.splitlines()
    assert lines[0] == "Recordings: 2 of 40, after 0:00:10" and len(lines) == 6


@pytest.mark.parametrize("fault", [None, ImportError])
def test_an_interrupt_that_a_library_swallows_still_stops_the_command(fault):
    cleaned = []
    with pytest.raises(KeyboardInterrupt), interrupts_honoured():
        try:
            signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt:
            if fault:
                raise fault from None
        try:
            for _ in range(1000):
                time.sleep(0.01)
        finally:
            time.sleep(0.5)
            cleaned.append(True)
    assert fault or cleaned
