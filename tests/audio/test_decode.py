import wave

import av
import numpy as np
import pytest

from wavesmith.audio.arrays import from_array
from wavesmith.audio.decode import is_silent, read_audio
from wavesmith.errors import AudioError
from wavesmith.inference.vad import speech_segments


def tone(rate, seconds=1.0):
    return 0.5 * np.sin(2 * np.pi * 440 * np.arange(int(rate * seconds)) / rate)


def write_channels(path, channels, rate):
    with wave.open(str(path), "wb") as out:
        out.setparams((len(channels), 2, rate, 0, "NONE", ""))
        out.writeframes((np.stack(channels, 1) * 32767).astype("<i2").tobytes())


def test_every_shared_format_matches_the_reference(shared):
    with wave.open(str(shared / "formats/clean.wav")) as file:
        reference = np.frombuffer(file.readframes(file.getnframes()), "<i2") / 32768
    paths = sorted((shared / "formats").iterdir())
    assert len(paths) == 23
    for path in paths:
        samples = read_audio(path).astype(float)
        assert 0 <= len(samples) - len(reference) <= 330, path.name
        samples = samples[: len(reference)]
        assert np.corrcoef(samples, reference)[0, 1] > 0.95, path.name
        level = 0.5 if "right_only" in path.name else 1.0
        assert samples.std() / reference.std() == pytest.approx(level, rel=0.08), path.name


@pytest.mark.parametrize(("rate", "channels"), [(8000, 1), (16000, 2), (44100, 2), (48000, 6), (16000, 12)])
def test_any_rate_and_layout_gives_the_same_tone(tmp_path, rate, channels):
    write_channels(tmp_path / "10:30 é.wav", [tone(rate)] * channels, rate)
    np.testing.assert_allclose(read_audio(tmp_path / "10:30 é.wav")[100:-100], tone(16000)[100:-100], atol=2e-3)


def test_an_array_reads_like_its_file(tmp_path):
    write_channels(tmp_path / "a.wav", [tone(44100), 0 * tone(44100)], 44100)
    array = (np.stack([tone(44100), 0 * tone(44100)], 1) * 32767).astype(np.int16)
    np.testing.assert_allclose(from_array(array, 44100), read_audio(tmp_path / "a.wav"), atol=3e-4)


@pytest.mark.parametrize("array", [np.zeros(0), np.full(2000, np.nan), np.zeros((2, 16000)), np.array(["a"])])
def test_bad_arrays_are_refused(array):
    with pytest.raises(AudioError, match="the array"):
        from_array(array, 16000)


@pytest.mark.parametrize(("content", "kind"), [(b"", "empty"), (b"not audio" * 99, "broken"), (None, "missing")])
def test_bad_files_are_named(tmp_path, content, kind):
    if content is not None:
        (tmp_path / "bad.wav").write_bytes(content)
    with pytest.raises(AudioError, match=r"bad\.wav") as error:
        read_audio(tmp_path / "bad.wav")
    assert error.value.kind == kind


def test_a_playlist_does_not_open_other_files(tmp_path):
    write_channels(tmp_path / "real.wav", [tone(16000)], 16000)
    (tmp_path / "list.wav").write_text("ffconcat version 1.0\nfile real.wav\n")
    with pytest.raises(AudioError, match="cannot be decoded"):
        read_audio(tmp_path / "list.wav")


def test_a_file_cut_short_is_broken(tmp_path):
    path = tmp_path / "a.flac"
    with av.open(str(path), "w") as container:
        stream = container.add_stream("flac", rate=16000, layout="mono")
        frame = av.AudioFrame.from_ndarray((tone(16000, 5)[None] * 32767).astype(np.int16), "s16", "mono")
        frame.sample_rate = 16000
        container.mux(stream.encode(frame) + stream.encode(None))
    assert len(read_audio(path)) == 80000
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(AudioError) as error:
        read_audio(path)
    assert error.value.kind == "broken"


def test_a_rate_past_the_limit_is_refused(tmp_path):
    write_channels(tmp_path / "a.wav", [tone(1000)], 10)
    with pytest.raises(AudioError, match="sample rate"):
        read_audio(tmp_path / "a.wav")


def test_silence_may_have_an_offset_and_sound_may_come_late():
    assert is_silent(np.full(50000, 0.25, np.float16))
    assert not is_silent(np.append(np.zeros(50000), 0.01 * tone(16000, 0.1)).astype(np.float16))


def test_speech_is_told_from_other_sound(shared):
    speech = read_audio(shared / "formats/clean.wav")
    assert all(sum(end - start for start, end in speech_segments([speech * gain])) > 2 for gain in (1, 0.01))
    for name in ("running_tap", "exercise_bike", "boiler", "washing_machine"):
        assert not speech_segments([read_audio(shared / f"noise/{name}.opus")[:160000]]), name
