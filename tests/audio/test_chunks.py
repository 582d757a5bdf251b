"""WAV files and their kin are read to their real end, and at their real rate."""

import io
import runpy
import struct

import av
import numpy as np
import pytest

from wavesmith.audio.decode import AudioFile
from wavesmith.audio.seeking import seek_span
from wavesmith.audio.synthetic import wav_bytes
from wavesmith.errors import AudioError

SOUND = np.random.default_rng(0).uniform(-0.9, 0.9, 48_000).astype(np.float32)
FORMS = {
    "wav": ("wav", "pcm_s16le", {}),
    "24 bits": ("wav", "pcm_s24le", {}),
    "rf64": ("wav", "pcm_s16le", {"rf64": "always"}),
    "w64": ("w64", "pcm_s16le", {}),
    "aiff": ("aiff", "pcm_s16be", {}),
}


def chunk(name, content):
    return name + struct.pack("<I", len(content)) + content + bytes(len(content) % 2)


TRAILERS = {
    "none": b"",
    "list": chunk(b"LIST", b"INFO" + chunk(b"ICMT", b"a note " * 200)),
    "several": chunk(b"iXML", b"<x/>" * 300 + b"\n") + chunk(b"abcd", b"own" * 300),
    "id3": b"ID3\3\0\0\0\0\x08\0" + b"t" * 1024,
}


def written(samples, form):
    name, codec, options = FORMS[form]
    with av.open(file := io.BytesIO(), "w", name, options) as container:
        stream = container.add_stream(codec, 16_000, layout="mono")
        frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
        frame.sample_rate = 16_000
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return file.getvalue()


def with_old_header(form):
    early = written(SOUND[:8000], form)
    return early + written(SOUND, form)[len(early) :]


def check(source, expected=SOUND):
    audio = AudioFile(source)
    np.testing.assert_allclose(np.concatenate(list(audio)), expected, atol=1e-3)
    assert audio.header().seconds == pytest.approx(len(expected) / 16_000, abs=0.01)
    return audio


@pytest.mark.parametrize("form", FORMS)
def test_sound_past_an_old_header_is_read(tmp_path, monkeypatch, form):
    assert not check(written(SOUND, form)).warning
    (tmp_path / "crashed").write_bytes(with_old_header(form))
    audio = check(tmp_path / "crashed")
    assert "wrong header" in audio.warning
    monkeypatch.delattr(AudioFile, "__iter__")
    np.testing.assert_allclose(seek_span(audio, audio.origin, 30_000, 40_000), SOUND[30_000:40_000], atol=1e-3)


@pytest.mark.parametrize("form", FORMS)
def test_a_file_cut_short_is_read_and_told_of(form):
    content = written(SOUND, form)[: len(written(SOUND[:8000], form))]
    assert "is cut short" in check(content, SOUND[:8000]).warning


@pytest.mark.parametrize("trailer", TRAILERS)
@pytest.mark.parametrize(
    ("stated", "is_wrong"), [(96_000, False), (2**32 - 1, False), (0, True), (1000, True), (2 * 10**9, True)]
)
def test_metadata_is_never_taken_for_sound(trailer, stated, is_wrong):
    content = wav_bytes(SOUND)
    assert bool(check(content[:40] + struct.pack("<I", stated) + content[44:] + TRAILERS[trailer]).warning) == is_wrong


@pytest.mark.parametrize("tail", [bytes(9000), b"x" * 100, chunk(b"abcd", b"own" * 900), TRAILERS["list"][:700]])
def test_padding_and_odd_chunks_after_a_right_header_change_nothing(tail):
    assert not check(wav_bytes(SOUND) + tail).warning


def test_sound_that_looks_like_a_chunk_is_sound():
    content = wav_bytes(SOUND)
    content = content[:40] + struct.pack("<I", 1000) + content[44:1044] + b"abcd\x10\0\0\0" + content[1052:]
    assert sum(map(len, AudioFile(content))) == len(SOUND)


def test_a_joined_file_is_told_of():
    assert "another WAV file" in check(wav_bytes(SOUND) * 2).warning


def test_a_length_that_passed_32_bits_is_found(tmp_path):
    with (tmp_path / "long.wav").open("wb") as file:
        file.write(wav_bytes(SOUND, 192_000) + b"\1" * 1000)
        file.truncate(44 + 96_000 + 2**32)
    assert AudioFile(tmp_path / "long.wav").header().seconds == pytest.approx((48_000 + 2**31) / 192_000, abs=0.01)


@pytest.mark.parametrize("is_first", [False, True])
@pytest.mark.parametrize(("stated", "line"), [(25_000, b"TE: 10\n"), (12_500, b"TE:20\r\n"), (250_000, b"TE: 10\n")])
def test_guanos_time_expansion_is_undone(stated, line, is_first):
    guano = chunk(b"guan", b"GUANO|Version: 1.0\nNOTE: 3\n" + line)
    content = wav_bytes(SOUND, stated)
    audio = AudioFile(content[:36] + guano + content[36:] if is_first else content + guano, rate=250_000)
    np.testing.assert_allclose(np.concatenate(list(audio)), SOUND, atol=1e-3)
    assert audio.source_rate == audio.header().rate == 250_000 and not audio.warning


def test_rates_go_up_to_1_mhz():
    for rate in (384_002, 500_000, 1_000_000):
        assert sum(map(len, AudioFile(wav_bytes(SOUND, rate)))) == pytest.approx(48_000 * 16_000 / rate, abs=1)
    with pytest.raises(AudioError, match="sample rate"):
        list(AudioFile(wav_bytes(SOUND, 1_000_001)))


@pytest.mark.parametrize("form", FORMS)
def test_any_damage_to_a_header_gives_sound_or_an_audio_error(form):
    random = np.random.default_rng(0)
    outcomes = set()
    for _ in range(60):
        content = bytearray(written(SOUND[:2000], form) + chunk(b"guan", b"TE: 10\n"))
        content[random.integers(110)] = random.choice([0, 1, 127, 255])
        try:
            outcomes.add(bool(list(AudioFile(bytes(content)))))
        except AudioError:
            outcomes.add(False)
    assert outcomes == {True, False}


def test_the_expanded_bat_case_is_its_direct_recording(shared, tmp_path, monkeypatch):
    monkeypatch.setattr("sys.argv", ["make_bats.py", str(tmp_path)])
    runpy.run_path(str(shared / "cases/0.2/make_bats.py"))
    files = {path.stem: AudioFile(path, rate=192_000, least_rate=96_000) for path in (tmp_path / "new").iterdir()}
    samples = {name: np.concatenate(list(file)) for name, file in files.items()}
    assert np.array_equal(samples["expanded"], samples["direct"])
    assert [len(own) for own in samples.values()] == pytest.approx([57_600] * 4, abs=1)
