import json
import zlib

import numpy as np
import pytest
from scipy.io import wavfile

import wavesmith
from support import ROOT
from wavesmith.audio.clips import open_audio
from wavesmith.audio.synthetic import Voice
from wavesmith.errors import AudioError
from wavesmith.inference.pipeline import mean_pipeline
from wavesmith.tasks.speaker.hearing import hearing_pipeline
from wavesmith.tasks.speaker.several_voices import Divisions, Pieces, has_several_voices, speaking_channels
from wavesmith.timed import Annotation

MODEL = ROOT / "tests/stored/format-2/work/exported-speaker"


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def speech(seed, seconds, level=0.05):
    random = np.random.default_rng(seed)
    samples = np.resize(Voice.draw(random).speak(seconds, random), seconds * 16000)
    return (level * samples / samples.std()).astype(np.float32)


def call(agent, caller, crosstalk=0.01):
    """The agent speaks on channel 0, and then the caller on channel 1."""
    apart = np.stack([np.pad(agent, (0, len(caller))), np.pad(caller, (len(agent), 0))], 1)
    return apart + crosstalk * apart[:, ::-1]


@pytest.mark.parametrize(("shared", "noise"), [(0, 0.8), (1, 0.7), (5, 0.7)])
@pytest.mark.parametrize("owners", [[0, 0, 1, 1], [0, 1, 0, 1, 0, 0, 0, 0], np.repeat(range(5), 4)])
def test_voices_are_told_apart_on_any_scale(shared, noise, owners):
    """The direction that all vectors share puts strangers' cosines at 0, 0.4 and 0.94."""
    random = np.random.default_rng(0)
    stranger = 1 - shared**2 / (shared**2 + 1 + noise**2)

    def refused(owners):
        voices = shared + random.standard_normal((5, 100))
        vectors = unit(voices[owners] + noise * random.standard_normal((len(owners), 100)))
        return Divisions.of(vectors, np.full(len(owners), 1.5)).part_two_voices(stranger)

    assert sum(refused(owners) for _ in range(100)) > 95
    assert not any(refused([0] * len(owners)) for _ in range(100))


@pytest.mark.parametrize("size", [2, 3, 4])
def test_a_model_whose_vectors_vary_in_few_directions_refuses_nothing(size):
    random = np.random.default_rng(0)

    def embed(pieces):
        return unit(np.pad(random.standard_normal((len(pieces), size)), ((0, 0), (0, 60)), constant_values=1))

    assert not any(has_several_voices([np.zeros(24000)] * 5, 16000, embed) for _ in range(100))


def test_pieces_end_at_pauses_and_stay_few_and_evenly_spread():
    pieces = Pieces(100)
    pieces.add(np.arange(1000), [Annotation(0, 0.6), Annotation(1, 1.6), Annotation(2, 5), Annotation(9, 9.5)])
    assert [(piece[0], piece[-1], len(piece)) for piece in pieces.kept] == [
        (0, 159, 120),
        (200, 349, 150),
        (350, 499, 150),
    ]
    pieces = Pieces(100)
    pieces.add(np.arange(150_000), [Annotation(0, 1500)])
    assert [piece[0] for piece in pieces.kept] == list(range(0, 150_000, 32 * 150))


class ByLevel:
    """A stand-in for a good model, to which loud speech is one person and quiet speech another."""

    batch_samples = 10**6

    def __call__(self, waveforms, lengths):
        voices = np.random.default_rng(0).standard_normal((2, 100))
        is_loud = [row[:length].astype(float).std() > 0.04 for row, length in zip(waveforms, lengths, strict=True)]
        noise = [np.random.default_rng(zlib.crc32(row.tobytes())).standard_normal(100) for row in waveforms]
        return unit(voices[np.array(is_loud, int)] + 0.7 * np.array(noise))


def test_a_second_voice_in_time_is_refused_unless_the_caller_vouches():
    embedding = mean_pipeline(ByLevel(), 30, 16000)
    one, two = (np.concatenate([speech(1, 5, 0.15), np.zeros(8000), speech(2, 5, level)]) for level in (0.15, 0.01))
    assert 5 < hearing_pipeline(embedding).run([open_audio(one)])[0].seconds < 10.5
    with pytest.raises(AudioError, match=r"several voices.*wavesmith diarize.*one_voice") as refusal:
        hearing_pipeline(embedding).run([open_audio(two)])[0]
    assert refusal.value.kind == "several_voices"
    heard = hearing_pipeline(embedding, one_voice=True).run([open_audio(two)])[0]
    np.testing.assert_array_equal(heard.vector, embedding.run([open_audio(two)])[0])


def test_only_channels_with_speech_of_their_own_count():
    first, second = speech(1, 3), speech(2, 3)
    tone = 0.1 * np.sin(np.arange(48000) / 6)
    cases = [
        (call(first, second), [0, 1]),
        (call(first, second / 10, crosstalk=0), [0, 1]),
        (np.pad(np.stack([first, second], 1), ((8000, 0), (0, 0))), [0, 1]),
        (np.pad(np.stack([first, 0.5 * np.roll(first, 40)], 1), ((8000, 0), (0, 0))), []),
        (call(0 * first, first, crosstalk=0), [1]),
        (call(first, tone), [0]),
        (first, []),
    ]
    assert [speaking_channels(open_audio(samples)) for samples, _ in cases] == [channels for _, channels in cases]


def test_calls_that_share_an_agent_need_a_channel(cli, tmp_path):
    agent = speech(1, 3)
    calls = [tmp_path / "a.wav", tmp_path / "b.wav"]
    for seed, path in enumerate(calls, 2):
        wavfile.write(path, 16000, call(agent, speech(seed, 3)))
    wavfile.write(tmp_path / "agent.wav", 16000, agent)
    gallery = tmp_path / "gallery"
    commands = [
        ["enrol", MODEL, calls[0], "--name=Ann", "--out", gallery],
        ["verify", MODEL, *calls],
        ["verify", MODEL, tmp_path / "agent.wav", calls[0]],
        ["verify", gallery, "Ann", calls[1], "--threshold=0.5"],
        ["identify", gallery, calls[1], "--threshold=0.5", "--out", tmp_path / "names.csv"],
    ]
    for command in commands:
        code, _, error = cli(*command)
        assert code == 2 and "voices on channels 0 and 1" in error and "--channel" in error
        assert cli(*command, "--channel=2")[0] == 2 and cli(*command, "--channel=1")[0] == 0
    model = wavesmith.load(MODEL)
    verdict = json.loads(cli("verify", MODEL, *calls, "--channel=1", "--json")[1])
    callers = [model.embed(wavfile.read(path)[1][:, 1]) for path in calls]
    assert verdict["score"] == pytest.approx(np.dot(*callers), abs=1e-3)
    assert all(len(span) == 2 for spans in verdict["speech"] for span in spans)
    assert wavesmith.load(gallery).identify(calls[0], channel=1, threshold=0.5).score == pytest.approx(1, abs=1e-4)
