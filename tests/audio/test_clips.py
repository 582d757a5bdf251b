"""The forms in which a program may hold a recording, and files with damage."""

import io
import struct

import av
import numpy as np
import pytest

import wavesmith
from wavesmith.audio.clips import open_audio
from wavesmith.audio.synthetic import wav_bytes
from wavesmith.data.corpus import load_corpus

TONE = (0.3 * np.sin(np.arange(16_000) / 5)).astype(np.float32)


def samples_of(audio):
    return np.concatenate(list(open_audio(audio).blocks))


def mp3_bytes(samples):
    with av.open(file := io.BytesIO(), "w", "mp3") as container:
        stream = container.add_stream("mp3", 16_000, layout="mono")
        frame = av.AudioFrame.from_ndarray(samples[None], "fltp", "mono")
        frame.sample_rate = 16_000
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return file.getvalue()


@pytest.mark.parametrize(
    "form",
    [
        lambda: TONE.tolist(),
        lambda: TONE[None],
        lambda: (TONE * 32768).astype(np.int16),
        lambda: (TONE * 2**31).astype(np.int32),
        lambda: wav_bytes(TONE),
        lambda: bytearray(wav_bytes(TONE)),
        lambda: io.BytesIO(wav_bytes(TONE)),
    ],
)
def test_every_form_gives_the_same_samples(form):
    np.testing.assert_allclose(samples_of(form()), TONE, atol=1e-3)


def test_tensors_serve_as_samples_and_as_labels():
    torch = pytest.importorskip("torch")
    tensor = torch.from_numpy(TONE).requires_grad_()
    np.testing.assert_allclose(samples_of(tensor.bfloat16()), TONE, atol=5e-3)
    data = wavesmith.from_arrays(
        torch.stack([tensor, -tensor]), labels=torch.tensor([3, 7]), speakers=list(torch.tensor([0.1, 2]))
    )
    assert [(r.label, r.speaker) for r in load_corpus(data).recordings] == [("3", "0.1"), ("7", "2.0")]


@pytest.mark.parametrize(
    ("audio", "cause"),
    [
        (np.stack([TONE, TONE]), "channels first"),
        ((TONE * 32768).astype(np.int32), "16-bit values as int32"),
        (np.stack([TONE, -TONE], 1), "channels cancel"),
        (io.StringIO("RIFF"), "open as text"),
        (b"no audio at all", "cannot be decoded"),
        ({"array": TONE}, "expected floats"),
        ([[0.1, 0.2], [0.3]], "not an array"),
    ],
)
def test_a_wrong_form_is_named(audio, cause):
    with pytest.raises(wavesmith.AudioError, match=cause):
        samples_of(audio)


def test_a_damaged_mp3_is_read_past_its_bad_packets():
    whole = mp3_bytes(np.tile(TONE, 4))
    junk = np.random.default_rng(0).bytes(1500)
    length = len(samples_of(whole))
    trailing = open_audio(whole + junk)
    assert sum(map(len, trailing.blocks)) >= length and not trailing.warnings
    assert len(samples_of(whole + whole)) >= 1.95 * length
    middle = len(whole) // 2
    damaged = open_audio(whole[:middle] + junk + whole[middle + len(junk) :])
    assert sum(map(len, damaged.blocks)) == pytest.approx(length, abs=576)
    assert "is damaged" in damaged.warnings[0]


def test_tags_that_are_not_utf_8_do_no_harm():
    content = wav_bytes(TONE)
    tags = b"LIST" + struct.pack("<I", 16) + b"INFOINAM" + struct.pack("<I", 4) + b"s\xed\xff\0"
    np.testing.assert_allclose(samples_of(content[:36] + tags + content[36:]), TONE, atol=1e-3)


def test_a_file_past_the_length_limit_is_refused_from_its_header(tmp_path):
    size = 13 * 3600 * 2 * 1000
    header = wav_bytes(TONE, 1000)[:44]
    with (tmp_path / "long.wav").open("wb") as file:
        file.write(b"RIFF" + struct.pack("<I", size + 36) + header[8:40] + struct.pack("<I", size))
        file.truncate(size + 44)
    with pytest.raises(wavesmith.AudioError, match="longer than the limit"):
        next(iter(open_audio(tmp_path / "long.wav").blocks))


@pytest.mark.parametrize(("name", "has_lost_sound"), [("glitch", True), ("joined", False), ("trailing_junk", False)])
def test_real_damaged_files(shared, name, has_lost_sound):
    clip = open_audio(shared / f"cases/{name}.mp3")
    assert sum(map(len, clip.blocks)) > 3 * 16_000 and bool(clip.warnings) == has_lost_sound
