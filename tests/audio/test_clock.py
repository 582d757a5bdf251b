"""Sound stays at the time that its container gives it, and further tracks are channels."""

import io
from fractions import Fraction

import av
import numpy as np
import pytest

from wavesmith.audio.decode import AudioFile
from wavesmith.audio.seeking import seek_span
from wavesmith.errors import AudioError

RATE = 16_000
FORMS = [("matroska", "libopus"), ("matroska", "aac"), ("matroska", "pcm_u8"), ("mp4", "aac"), ("ogg", "libopus")]


def beeps(*starts, seconds=4):
    times = np.arange(seconds * RATE) / RATE
    sounding = sum((start <= times) & (times < start + 0.2) for start in starts)
    return (0.5 * np.sin(2 * np.pi * 700 * times) * sounding).astype(np.float32)


def encoded(form, codec, *tracks, shift=lambda seconds: 0, video=False, layout="mono", rate=RATE):
    """`shift` gives the seconds by which a packet is stamped late."""
    with av.open(file := io.BytesIO(), "w", form) as container:
        streams = [container.add_stream(codec, rate, layout=layout) for _ in tracks]
        if video:
            picture = container.add_stream("mpeg4", 1, width=16, height=16)
            container.mux([*picture.encode(av.VideoFrame(16, 16, "yuv420p")), *picture.encode(None)])
        for stream, samples in zip(streams, tracks, strict=True):
            packets = []
            for start in range(0, len(samples), 800):
                frame = av.AudioFrame.from_ndarray(samples[None, start : start + 800], "flt", "mono")
                frame.sample_rate = RATE
                frame.time_base = Fraction(1, RATE)
                frame.pts = start
                packets += stream.encode(frame)
            for packet in [*packets, *stream.encode(None)]:
                packet.pts += round(shift(packet.pts * packet.time_base) / packet.time_base)
                packet.dts = packet.pts
                container.mux(packet)
    return file.getvalue()


def read(source, channel=None):
    audio = AudioFile(source, channel)
    return np.concatenate(list(audio)), audio


def onsets(samples, level=0.1):
    loud = np.flatnonzero(np.abs(samples) > level)
    return (loud[np.diff(loud, prepend=-RATE) > RATE / 4] / RATE).tolist()


@pytest.mark.parametrize(("form", "codec"), FORMS)
def test_a_dropout_is_filled_and_told_of(form, codec):
    clean = onsets(read(encoded(form, codec, beeps(0.5, 3.4)))[0])
    samples, audio = read(encoded(form, codec, beeps(0.5, 3.4), shift=lambda at: 10 * (at > 2.5)))
    assert onsets(samples) == pytest.approx([clean[0], clean[1] + 10], abs=0.01) and "has no sound" in audio.warning
    assert np.array_equal(seek_span(audio, audio.origin, 13 * RATE, 14 * RATE), samples[13 * RATE : 14 * RATE])


@pytest.mark.parametrize(("form", "codec"), [("mp4", "aac"), ("matroska", "flac")])
def test_sound_that_starts_after_the_picture_keeps_its_time(form, codec):
    samples, audio = read(encoded(form, codec, beeps(0.5), shift=lambda at: 4, video=True))
    assert onsets(samples) == pytest.approx([4.5], abs=0.005) and not audio.warning
    assert np.array_equal(seek_span(audio, audio.origin, 0, 5 * RATE), samples[: 5 * RATE])


def test_a_piece_of_a_longer_stream_starts_with_its_own_sound():
    assert onsets(read(encoded("matroska", "flac", beeps(0.5), shift=lambda at: 900))[0]) == pytest.approx([0.5], 0.01)


@pytest.mark.parametrize("seed", range(4))
def test_many_dropouts_add_up(seed):
    random = np.random.default_rng(seed)
    places = random.uniform(1, 3, 8)
    lengths = random.choice([0.02, 0.04, 0.3, 1.5], 8)
    content = encoded("matroska", "libopus", beeps(0.5, 3.4), shift=lambda at: lengths[places < at].sum())
    assert onsets(read(content)[0]) == pytest.approx([0.5, 3.4 + lengths.sum()], abs=0.05)


def test_jitter_and_a_late_burst_of_packets_are_no_gaps():
    random = np.random.default_rng(0)
    clean = read(encoded("matroska", "libopus", beeps(0.5, 3)))[0]
    for shift in (lambda at: random.uniform(-0.009, 0.009) * (at > 0), lambda at: max(2.2 - at, 0) * 0.9 * (at > 2)):
        samples, audio = read(encoded("matroska", "libopus", beeps(0.5, 3), shift=shift))
        assert np.array_equal(samples, clean) and not audio.warning


def test_a_jump_of_hours_is_not_filled():
    samples, audio = read(encoded("matroska", "flac", beeps(0.5, 3), shift=lambda at: 9000 * (at > 2)))
    assert len(samples) == 4 * RATE and "jumps too far" in audio.warning and "cut short" not in audio.warning


@pytest.mark.parametrize("codec", ["libopus", "flac"])
@pytest.mark.parametrize("second_clock", [0, 100])
def test_chained_ogg_streams_follow_each_other(codec, second_clock):
    content = encoded("ogg", codec, beeps(0.5)) + encoded("ogg", codec, beeps(0.5), shift=lambda at: second_clock)
    samples, audio = read(content)
    assert onsets(samples) == pytest.approx([0.5, 4.5], abs=0.03) and not audio.warning


@pytest.mark.parametrize("junk", [bytes(1000), np.random.default_rng(0).bytes(1000)], ids=["zeros", "noise"])
@pytest.mark.parametrize(("form", "codec"), [("mp3", "mp3"), ("mp4", "aac"), ("flac", "flac"), ("ogg", "libopus")])
def test_sound_after_damage_keeps_its_time(form, codec, junk):
    hiss = np.random.default_rng(0).normal(0, 0.003, 6 * RATE).astype(np.float32)
    whole = encoded(form, codec, beeps(0.5, 5.4, seconds=6) + hiss)
    middle = len(whole) // 2
    samples, audio = read(whole[:middle] + junk + whole[middle + len(junk) :])
    # Some releases of FFmpeg write an MP3 with part of the codec's delay left in.
    assert onsets(samples)[-1] == pytest.approx(onsets(read(whole)[0])[-1], abs=0.005) and audio.warning


@pytest.mark.parametrize(("form", "codec"), [("mp3", "mp3"), ("matroska", "flac")])
def test_a_stream_cut_short_is_read_and_told_of(form, codec):
    whole = encoded(form, codec, beeps(0.5, 1.5, 2.5, 3.5))
    assert not read(whole)[1].warning and "is cut short" in read(whole[: len(whole) // 2])[1].warning


def test_silence_is_made_for_many_channels():
    content = encoded("matroska", "aac", beeps(0.5, 3), shift=lambda at: 2 * (at > 2), layout="7.1")
    assert np.diff(onsets(read(content, 2)[0])) == pytest.approx([4.5], abs=0.01)


def test_further_tracks_are_channels():
    tracks = [beeps(0.5, seconds=2), beeps(9, seconds=10)]
    content = encoded("matroska", "pcm_f32le", *tracks)
    padded = [np.pad(track, (0, 10 * RATE - len(track))) for track in tracks]
    assert AudioFile(content).header().channels == 2
    for channel, expected in [(0, padded[0]), (1, padded[1]), (None, np.mean(padded, 0))]:
        samples, audio = read(content, channel)
        np.testing.assert_allclose(samples, expected, atol=3e-4)
        assert audio.source_channels == 2 and not audio.warning
        assert np.array_equal(seek_span(audio, audio.origin, 9 * RATE, 10 * RATE), samples[9 * RATE :])
    with pytest.raises(AudioError, match="has no channel 2"):
        read(content, 2)
    stereo = encoded("mp4", "alac", beeps(0.5), beeps(3), layout="stereo", rate=48_000)
    assert [round(onsets(read(stereo, channel)[0])[0], 1) for channel in range(4)] == [0.5, 0.5, 3, 3]


@pytest.mark.parametrize(
    ("name", "channel", "spoken"),
    [
        ("late_audio.mp4", None, [(4.3, 10.0), (11.1, 15.9)]),
        ("dropout.webm", None, [(0.3, 6.0), (17.1, 21.9)]),
        ("dropout.m4a", None, [(0.3, 6.0), (17.1, 21.9)]),
        ("stale_header.wav", None, [(0.3, 6.0), (7.1, 11.9)]),
        ("two_tracks.mkv", None, [(0.3, 6.0), (7.1, 11.9)]),
        ("two_tracks.mkv", 1, [(7.1, 11.9)]),
    ],
)
def test_real_speech_is_where_it_was_put(shared, name, channel, spoken):
    samples = read(shared / "cases/0.2" / name, channel)[0].astype(np.float32)
    energies = [np.square(samples[round(start * RATE) : round(end * RATE)]).sum() for start, end in spoken]
    assert min(energies) > 0.05 * sum(energies) and sum(energies) > 0.99 * np.square(samples).sum()


@pytest.mark.parametrize("seed", range(3))
def test_a_picture_between_joined_mp3_files_is_no_lost_sound(seed):
    whole = encoded("mp3", "mp3", beeps(0.5, 3.5))
    tag = b"ID3\3\0\0\0\4\0\0" + np.random.default_rng(seed).bytes(4 << 14)
    samples, audio = read(whole + tag + whole)
    assert len(samples) / RATE == pytest.approx(8, abs=0.5) and not audio.warning


def test_an_mp4_cut_short_is_broken(tmp_path):
    with av.open(str(tmp_path / "a.m4a"), "w", options={"movflags": "faststart"}) as container:
        stream = container.add_stream("aac", RATE, layout="mono")
        frame = av.AudioFrame.from_ndarray(beeps(0.5, 1.5, 2.5, 3.5)[None], "flt", "mono")
        frame.sample_rate = RATE
        container.mux([*stream.encode(frame), *stream.encode(None)])
    whole = (tmp_path / "a.m4a").read_bytes()
    with pytest.raises(AudioError, match="is cut short"):
        read(whole[: len(whole) // 2])
