import shutil

import numpy as np
import pytest

from wavesmith.audio.synthetic import write_wav
from wavesmith.data.corpus import load_corpus
from wavesmith.errors import WavesmithError
from wavesmith.inference import robustness
from wavesmith.inference.robustness import Robustness, altered_clips


def altered(corpus, channel):
    return [np.concatenate(list(clip.blocks)) for clip in altered_clips(corpus, channel)]


def test_a_recordings_noise_and_room_depend_on_its_audio_alone(voices, tmp_path):
    corpus = load_corpus(voices).select(range(6))
    shutil.copy(corpus.recordings[4].path, tmp_path / "renamed.wav")
    for channel in Robustness.if_asked(True, None, None).channels.values():
        among_others = altered(corpus, channel)[4]
        np.testing.assert_array_equal(altered(load_corpus(tmp_path), channel)[0], among_others)
        assert not np.allclose(among_others, corpus.samples(4), atol=1e-3)


def test_the_users_sounds_are_used_and_named(voices, tmp_path, capsys):
    hum = 0.5 * np.sin(2 * np.pi * 100 * np.arange(48000) / 48000)
    write_wav(tmp_path / "noise/deep/hum.wav", np.concatenate([np.zeros(20 * 48000), hum]), 48000)
    (tmp_path / "noise/broken.wav").write_text("not audio")
    write_wav(tmp_path / "rooms/echo.wav", np.array([0, 0, 0.5, 0, 0, 0.25]))
    channels = Robustness.if_asked(True, tmp_path / "noise", tmp_path / "rooms").channels
    assert "broken.wav" in capsys.readouterr().err
    assert all(channels[name].description.startswith("1 recording from") for name in ("noise", "room"))

    corpus = load_corpus(voices).select(range(4))
    for row, (noisy, echoing) in enumerate(
        zip(*(altered(corpus, channels[n]) for n in ("noise", "room")), strict=True)
    ):
        clean = corpus.samples(row).astype(float)
        added = noisy - clean
        assert added.var() == pytest.approx(clean.var() / 10, rel=0.01)
        assert abs(np.fft.rfft(added)).argmax() * 16000 / len(added) == pytest.approx(100, abs=2)
        assert np.corrcoef(echoing, np.convolve(clean, [2, 0, 0, 1])[:-3])[0, 1] > 0.9999


def test_a_long_recording_is_altered_in_pieces_and_keeps_its_length(voices, monkeypatch):
    monkeypatch.setattr(robustness, "_PIECE_SECONDS", 1)
    corpus = load_corpus(voices).select([0])
    for channel in Robustness.if_asked(True, None, None).channels.values():
        pieces = list(next(altered_clips(corpus, channel)).blocks)
        assert len(pieces) == 2 and sum(map(len, pieces)) == corpus.lengths[0]


def test_unusable_sounds_and_idle_options_are_refused(tmp_path):
    write_wav(tmp_path / "quiet/nothing.wav", np.zeros(16000))
    (tmp_path / "empty").mkdir()
    for folder, cause in (("quiet", "is silent"), ("empty", "holds no recordings"), ("absent", "no such")):
        for sounds in ((tmp_path / folder, None), (None, tmp_path / folder)):
            with pytest.raises(WavesmithError, match=f"(?s){folder}.*{cause}"):
                Robustness.if_asked(True, *sounds)
    with pytest.raises(WavesmithError, match="sounds for `robustness`"):
        Robustness.if_asked(False, tmp_path, None)
    assert Robustness.if_asked(False, None, None) is None
