"""When a recording began: from its name and from its metadata."""

from datetime import datetime
from pathlib import PurePath

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wavesmith.apps.summary.clock import Clock
from wavesmith.apps.summary.name_times import time_by_format, time_in_name
from wavesmith.audio.recorder_tags import RecorderTags, read_tags
from wavesmith.errors import WavesmithError

NAMES = {
    "20240528_103000.WAV": "2024-05-28T10:30:00",
    "243B1F026488F56E_20240528_103000.WAV": "2024-05-28T10:30:00",
    "20240528_103000_123.WAV": "2024-05-28T10:30:00",
    "5E886054.WAV": "2020-04-04T10:24:20+00:00",
    "S4A01234_20240528_103000.wav": "2024-05-28T10:30:00",
    "SM301234_0+1_20240528$103000.wav": "2024-05-28T10:30:00",
    "120304_20240528_103000.wav": "2024-05-28T10:30:00",
    "20240101_20240528_103000.wav": "2024-05-28T10:30:00",
    "SwiftOne_20240528_103000(-0400).wav": "2024-05-28T10:30:00-04:00",
    "site_20240528T103000+1000.flac": "2024-05-28T10:30:00+10:00",
    "2024-05-28T10-30-00Z.flac": "2024-05-28T10:30:00+00:00",
    "67416022.120304103000.wav": "2012-03-04T10:30:00",
    "20240528103000.wav": "2024-05-28T10:30:00",
    "20240528T1030.wav": "2024-05-28T10:30:00",
    "GMT20240528-103000_Recording.m4a": "2024-05-28T10:30:00+00:00",
    "2024-05-28 10.30.00 Weekly/audio1234567.m4a": "2024-05-28T10:30:00",
    "WhatsApp Audio 2024-05-28 at 3.05.11 PM.ogg": "2024-05-28T15:05:11",
    "Recording 28-05-2024 10h30m00.m4a": "2024-05-28T10:30:00",
    "May 28, 2024 12.30 AM.m4a": "2024-05-28T00:30:00",
    "28May2024_103000.wav": "2024-05-28T10:30:00",
    "2024-05-28/103000.wav": "2024-05-28T10:30:00",
    "2024/05/28/10-30-00.wav": "2024-05-28T10:30:00",
}


@pytest.mark.parametrize("name", NAMES)
def test_recorders_names(name):
    found = time_in_name(PurePath(name))
    assert found.start.isoformat() == NAMES[name] and found.has_hour


@pytest.mark.parametrize("name", ["ZOOM0001.WAV", "XC824040.flac", "20240528_103000/001.wav", "1089-134691-0007.wav"])
def test_names_with_no_time(name):
    assert time_in_name(PurePath(name)) is None


@pytest.mark.parametrize("name", ["AUD-20240528-WA0001.opus", "20240528_0001.wav", "2024-05-28_001.wav"])
def test_a_serial_number_after_a_date_is_no_time(name):
    assert time_in_name(PurePath(name)) == (datetime(2024, 5, 28), False)


@pytest.mark.parametrize(
    ("name", "order", "date"),
    [
        ("03-04-2024_103000", "dmy", "2024-04-03"),
        ("03042024_103000", "mdy", "2024-03-04"),
        ("120304-103000", "ymd", "2012-03-04"),
    ],
)
def test_a_date_that_reads_two_ways_is_refused_until_its_order_is_given(name, order, date):
    with pytest.raises(WavesmithError, match="its date could be"):
        time_in_name(PurePath(f"{name}.wav"))
    assert str(time_in_name(PurePath(f"{name}.wav"), order).start) == f"{date} 10:30:00"


def test_a_name_that_contradicts_the_given_order_is_refused():
    with pytest.raises(WavesmithError, match="is no date in"):
        time_in_name(PurePath("28-05-2024_103000.wav"), "mdy")


def test_a_name_format_reads_any_other_name():
    assert time_by_format(PurePath("unit7_149_2024_1030.wav"), "%j_%Y_%H%M").start == datetime(2024, 5, 28, 10, 30)
    assert time_by_format(PurePath("cry-1430218353124.3gp"), "cry-%s").start.isoformat() == "2015-04-28T10:52:33+00:00"


def test_real_recorders_metadata(shared):
    def tags(name):
        return read_tags(shared / "others/recorders" / name)

    assert tags("metadata.wav").start.isoformat() == "2020-04-04T10:25:00+00:00"
    assert tags("audiomoth_gps.wav").start.isoformat() == "2024-05-28T10:00:00+00:00"
    assert tags("STE-000.wav").originated == datetime(2023, 11, 5, 17, 54, 35)
    for path in (shared / "formats").iterdir():
        assert read_tags(path).seconds == pytest.approx(3.44, abs=0.15), path


def test_the_hour_that_summer_time_skips_is_not_recorded():
    name = "20240331_003000.wav"
    clock = Clock({name: RecorderTags(0)}, True, {"time_zone": "Europe/Madrid", "recorder_zone": "UTC"})
    assert [(time.hour, seconds) for time, seconds in clock.hours(name, 0, 3600)] == [(1, 1800), (3, 1800)]


def test_zones_are_never_guessed():
    with pytest.raises(WavesmithError, match="recorder_zone"):
        Clock({"20240331_003000.wav": RecorderTags(0)}, True, {"time_zone": "UTC+2"})
    with pytest.raises(WavesmithError, match="different time zones"):
        Clock(dict.fromkeys(["20240331_003000Z.wav", "20240331_003000+0200.wav"], RecorderTags(0)), True, {})


@given(st.datetimes(datetime(2001, 1, 1), datetime(2024, 1, 1)), st.floats(0, 9000), st.floats(0.01, 40_000))
def test_a_stretch_is_shared_out_whole_among_its_hours(time, start, seconds):
    name = f"{time:%Y%m%d_%H%M%S}.wav"
    pieces = list(Clock({name: RecorderTags(0)}, True, {}).hours(name, start, start + seconds))
    assert sum(own for _, own in pieces) == pytest.approx(seconds, abs=1e-4)
    assert len({(at.date(), at.hour) for at, _ in pieces}) == len(pieces) and max(own for _, own in pieces) <= 3600
