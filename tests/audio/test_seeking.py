from contextlib import closing

import av
import numpy as np
import pytest

from wavesmith.audio.decode import AudioFile
from wavesmith.audio.excerpts import Excerpts
from wavesmith.audio.seeking import seek_span
from wavesmith.audio.synthetic import Voice

RANDOM = np.random.default_rng(0)
SPEECH = Voice.draw(RANDOM).speak(4, RANDOM).astype(np.float32)


def encoded(path, codec, rate, gap=0):
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate, layout="mono")
        for start in range(0, len(SPEECH), 1600):
            frame = av.AudioFrame.from_ndarray(SPEECH[None, start : start + 1600], "flt", "mono")
            frame.sample_rate = 16_000
            frame.pts = start
            for packet in stream.encode(frame):
                packet.pts = packet.dts = packet.pts + gap * (start > 16_000)
                container.mux(packet)
        container.mux([] if gap else stream.encode(None))
    return AudioFile(path)


def check_spans(audio, whole, tolerance=0.0):
    for first in (0, 333, 17_001, 40_007, len(whole) - 4100, len(whole) - 9):
        end = min(first + 4000, len(whole))
        np.testing.assert_allclose(seek_span(audio, audio.origin, first, end), whole[first:end], 0, tolerance)


@pytest.mark.parametrize(
    ("name", "codec", "rate", "tolerance"),
    [
        ("a.wav", "pcm_s16le", 8_000, 0),
        ("a.flac", "flac", 44_100, 0),
        ("a.mp3", "mp3", 22_050, 0),
        ("a.opus", "libopus", 48_000, 1e-3),
        ("a.m4a", "aac", 16_000, 1e-2),
    ],
)
def test_a_sought_span_is_that_of_the_whole_file(tmp_path, monkeypatch, name, codec, rate, tolerance):
    audio = encoded(tmp_path / name, codec, rate)
    whole = np.concatenate(list(audio))
    monkeypatch.delattr(AudioFile, "__iter__")
    check_spans(audio, whole, tolerance)


def test_what_comes_before_a_span_is_not_decoded(tmp_path):
    audio = encoded(tmp_path / "a.wav", "pcm_f32le", 16_000)
    whole = np.concatenate(list(audio))
    content = bytearray(audio.source.read_bytes())
    content[1000:9000] = b"\xff" * 8000  # not a number, which a reading from the start refuses
    audio.source.write_bytes(content)
    assert seek_span(audio, audio.origin, 40_000, 50_000).tolist() == whole[40_000:50_000].tolist()


@pytest.mark.parametrize(("name", "gap"), [("gap.mka", 8000), ("flac.ogg", 0)])
def test_a_file_whose_timestamps_mislead_is_read_from_its_start(tmp_path, name, gap):
    audio = encoded(tmp_path / name, "flac", 16_000, gap)
    check_spans(audio, np.concatenate(list(audio)))


@pytest.mark.parametrize(
    ("name", "codec", "rate"),
    [("a.flac", "flac", 44_100), ("a.mp3", "mp3", 22_050), ("a.opus", "libopus", 48_000), ("a.m4a", "aac", 16_000)],
)
def test_an_excerpt_is_found_without_reading_the_file_through(tmp_path, monkeypatch, name, codec, rate):
    path = encoded(tmp_path / name, codec, rate).source
    whole = np.concatenate(list(AudioFile(path, rate=rate)))
    monkeypatch.delattr(AudioFile, "span")
    with closing(Excerpts(path, None)) as excerpts:
        for start, end in ((3.5, 9), (2.2, 2.6)):
            np.testing.assert_allclose(
                excerpts.between(start, end), whole[round(start * rate) : round(end * rate)], 0, 1e-2
            )
