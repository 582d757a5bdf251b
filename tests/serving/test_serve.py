import json
import shutil
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

import numpy as np
import pytest
import requests

import wavesmith
from conversations import write_sound
from servers import serving
from support import ROOT
from wavesmith.audio.decode import read_audio
from wavesmith.audio.synthetic import wav_bytes
from wavesmith.serving.guard import Access

STORED = ROOT / "tests/stored/format-1/presets"
TOKEN = "a-secret-of-this-test"


@pytest.fixture(scope="module")
def clips(new_voices):
    return sorted(new_voices.rglob("*.wav"))


@pytest.fixture(scope="module")
def gallery(speaker_run, voices, tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    wavesmith.export_model(speaker_run, out=folder / "model", data=voices / "synthetic000")
    wavesmith.enrol(folder / "model", voices, out=folder / "gallery")
    return folder / "gallery"


@pytest.fixture(scope="module")
def server(gallery):
    with serving(gallery, "--max-megabytes=1", "--max-seconds=10", "--queue=4", "--allow-host=voices.test") as running:
        yield running


def begun(server, clip):
    """A request whose body is half sent. Returns the connection and the rest."""
    request = requests.Request("POST", f"{server.url}/embed", files={"file": clip.read_bytes()}).prepare()
    connection = HTTPConnection("127.0.0.1", server.port, timeout=60)
    connection.request("POST", "/embed", request.body[:100], dict(request.headers))
    return connection, request.body[100:]


def test_answers_are_those_of_the_commands(cli, server, gallery, clips):
    model = wavesmith.load(gallery).model
    assert server.post("embed", clips[0]).json()["embedding"] == pytest.approx(model.embed(clips[0]), abs=1e-6)
    printed = json.loads(cli("verify", gallery.parent / "model", *clips[:2], "--threshold=0.3", "--json")[1])
    answer = server.post("verify", *clips[:2], threshold=0.3).json()
    assert answer.keys() == {*printed, "warning_kinds"} and answer["score"] == pytest.approx(printed["score"], abs=1e-6)
    assert (answer["same"], answer["speech"]) == (printed["same"], printed["speech"])
    turns = server.post("diarize", clips[0], speakers=1).json()["turns"]
    assert [turn["end"] for turn in turns] == [turn.end for turn in model.diarize(clips[0], speakers=1).turns]
    described = server.request("GET", "openapi.json").json()["paths"]
    assert {*server.request("GET", "health").json()["operations"], "health"} == {path[1:] for path in described}


def test_a_call_needs_a_channel_and_no_speech_is_said(server, clips, tmp_path):
    first, second = (np.resize(read_audio(path), 32000) for path in (clips[0], clips[4]))
    call = write_sound(tmp_path / "call.wav", np.stack([np.pad(first, (0, 32000)), np.pad(second, (32000, 0))], 1))
    for operation, files in (("identify", [call]), ("verify", [clips[0], call])):
        refusal = server.post(operation, *files)
        assert refusal.status_code == 422 and "Choose one with `channel`" in refusal.text
        assert server.post(operation, *files, channel=1).status_code == 200
    assert "Choose one with `channel`" in server.post("enrol", call, name="Ann").text
    assert "has no channel 2" in server.post("enrol", call, name="Ann", channel=2).text
    answer = server.post("identify", write_sound(tmp_path / "tone.wav", 0.3 * np.sin(np.arange(32000) / 6))).json()
    assert answer["name"] is None and "no_speech" in answer["warning_kinds"]


@pytest.mark.parametrize(
    ("task", "operation"), [("classifier", "classify"), ("pretrain", "features"), ("detector", "detect")]
)
def test_each_model_offers_its_own_work(request, calls, task, operation):
    model = request.getfixturevalue("detector_run") if task == "detector" else STORED / f"{task}-fast"
    clip = calls / "synthetic000.wav"
    expected = getattr(wavesmith.load(model), operation)(clip)
    with serving(model) as server:
        answer = server.post(operation, clip).json()
        assert server.post("embed", clip).status_code == 404
    if task == "classifier":
        assert answer["probabilities"] == pytest.approx(expected.probabilities)
    elif task == "detector":
        assert [event["start"] for event in answer["events"]] == [event.start for event in expected] != []
    else:
        np.testing.assert_allclose(answer["features"], expected, atol=1e-5)


def test_an_acknowledged_enrolment_survives_a_kill_and_no_audio_is_kept(gallery, clips, tmp_path):
    shutil.copytree(gallery.parent, tmp_path / "copy")
    (tmp_path / "scratch").mkdir()
    places = {name: str(tmp_path / "scratch") for name in ("TMPDIR", "WAVESMITH_CACHE")}
    with serving(tmp_path / "copy/gallery", **places) as server, ThreadPoolExecutor(4) as clients:
        answers = list(
            clients.map(lambda n: server.post("enrol", *clips[4 * n : 4 * n + 2], name=f"Zoë {n}"), range(4))
        )
        assert [answer.json()["added"] for answer in answers] == [2] * 4
        assert server.post("identify", clips[0], threshold=0.5).json()["name"] == "Zoë 0"
        assert server.post("enrol", clips[2], b"no audio", name="Half").status_code == 422
    after = wavesmith.load(tmp_path / "copy/gallery")
    assert [after.people.get(name) for name in ("Zoë 0", "Zoë 3", "Half")] == [2, 2, None]
    assert not [path for path in (tmp_path / "scratch").rglob("*") if path.is_file() and path.stat().st_size > 1000]
    assert after.enrol(clips[0], name="Zoë 0")["added"] == 0


def test_bad_requests_get_their_cause(server, clips):
    noise = np.random.default_rng(0).normal(0, 0.1, 11 * 16000)
    playlist = f"ffconcat version 1.0\nfile '{clips[0]}'\n".encode()
    answers = [
        (server.post("embed", b""), 422, "empty"),
        (server.post("embed", playlist), 422, "cannot be decoded"),
        (server.post("embed", wav_bytes(0 * noise[:16000])), 422, "silent"),
        (server.post("embed", wav_bytes(noise)), 413, "limit of 10 s"),
        (server.post("verify", *[wav_bytes(noise[:96000])] * 2), 413, "limit"),
        (server.post("embed", bytes(1_100_000)), 413, "1 MB"),
        (server.post("embed", file=str(clips[0])), 422, "file"),
        (server.post("embed", *clips[:2]), 422, "Send file once"),
        (server.post("verify", clips[0]), 422, "at least 2"),
        (server.post("verify", *clips[:2], treshold=0.5), 422, "Unexpected treshold"),
        (server.post("verify", *clips[:2], threshold="nan"), 422, "threshold"),
        (server.post("enrol", clips[0], name=" "), 422, "not blank"),
        (server.request("POST", "embed", data=b"x", headers={"Content-Type": "multipart/form-data"}), 400, "boundary"),
    ]
    for answer, status, words in answers:
        assert (answer.status_code, words in answer.json()["error"]) == (status, True), answer.text


def test_a_body_of_no_stated_size_is_limited_too(server):
    head = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n'
    headers = {"Content-Type": "multipart/form-data; boundary=b"}
    assert (
        server.request("POST", "embed", data=iter([head, *[bytes(100_000)] * 11]), headers=headers).status_code == 413
    )


def test_foreign_hosts_and_origins_are_refused(server, clips):
    for headers, status in [
        ({"Host": "other.test"}, 403),
        ({"Origin": "http://other.test"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": server.url}, 200),
        ({"Host": "Voices.test", "Origin": "https://voices.test"}, 200),
    ]:
        assert server.post("embed", clips[0], headers=headers).status_code == status, headers
    assert server.request("GET", "", headers={"Host": "localhost.other.test"}).status_code == 403
    local, public = (Access(frozenset(), is_loopback, None) for is_loopback in (True, False))
    assert local.knows("[::1]:80") and public.knows("192.0.2.1:80") and not local.knows("192.0.2.1:80")


def test_a_full_queue_answers_at_once_and_frees_the_places_of_clients_that_left(server, clips):
    def status_becomes(status):
        return any(server.post("embed", clips[0]).status_code == status or time.sleep(0.05) for _ in range(100))

    stalled = [begun(server, clips[0])[0] for _ in range(4)]
    assert status_becomes(503) and server.request("GET", "health").ok
    for connection in stalled:
        connection.close()
    assert status_becomes(200)


def test_a_token_is_checked_and_a_stop_finishes_the_requests_in_hand(gallery, clips):
    with serving(gallery.parent / "model", WAVESMITH_TOKEN=TOKEN) as server:
        for token, status in ((TOKEN, 200), ("wrong", 401), ("é", 401)):
            assert server.post("embed", clips[0], headers={"Authorization": f"Bearer {token}"}).status_code == status
        assert server.post("embed", clips[0]).status_code == 401
    with serving(gallery.parent / "model") as server:
        connection, rest = begun(server, clips[0])
        assert server.request("GET", "health").ok
        server.process.send_signal(signal.SIGTERM)
        time.sleep(0.5)
        connection.send(rest)
        assert json.load(connection.getresponse())["embedding"]
        assert server.process.wait(20) in (0, -signal.SIGTERM)


def test_what_cannot_be_served_is_refused_before_listening(cli, monkeypatch):
    monkeypatch.delenv("WAVESMITH_TOKEN", raising=False)
    assert "needs a token" in cli("serve", STORED / "speaker-fast", "--host=0.0.0.0")[2]
    assert "cannot be served" in cli("serve", STORED / "basecaller-fast")[2]
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "Cannot listen" in cli("serve", STORED / "speaker-fast", "--port", taken.getsockname()[1])[2]
