"""The server's page, in a real browser."""

import shutil

import pytest

import wavesmith
from servers import serving
from support import ROOT

NAME = "<img src=x onerror=alert(1)> & co"


def test_a_person_enrols_a_dropped_file_and_verifies_one_from_the_microphone(new_voices, tmp_path):
    playwright = pytest.importorskip("playwright.sync_api", reason="needs Playwright")
    chromium = shutil.which("chromium") or pytest.skip("needs Chromium")
    clip = new_voices / "synthetic100/session0/clip0.wav"
    wavesmith.enrol(ROOT / "tests/stored/format-1/presets/speaker-fast", new_voices, out=tmp_path / "gallery")
    flags = ["--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream"]
    flags += [f"--use-file-for-fake-audio-capture={clip}", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with serving(tmp_path / "gallery") as server, playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=chromium, args=flags).new_page()
        errors = []
        fetched = []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: fetched.append(request.url))
        page.goto(server.url)

        def shows(selector, text):
            playwright.expect(page.locator(selector)).to_contain_text(text, timeout=30_000)

        page.select_option("#operation", "enrol")
        page.fill("#name", NAME)
        dropped = page.evaluate_handle(
            "bytes => { const d = new DataTransfer(); d.items.add(new File([new Uint8Array(bytes)], 'a')); return d }",
            list(clip.read_bytes()),
        )
        page.dispatch_event("#drop", "drop", {"dataTransfer": dropped})
        shows("#headline", "1 clips added")
        shows("#problems", NAME)  # as two names for one voice
        assert page.locator("img").count() == 0

        page.select_option("#operation", "verify")
        page.set_input_files("#file", clip)
        shows("#prompt", "the second")
        page.click("#record")
        shows("#record", "Stop")
        page.wait_for_timeout(2500)
        page.click("#record")
        shows("table", "score")

        page.select_option("#operation", "embed")
        page.set_input_files("#file", {"name": "notes.txt", "mimeType": "text/plain", "buffer": b"no audio"})
        shows("#problems", "notes.txt: cannot be decoded")
    assert not errors and all(url.removeprefix("blob:").startswith(server.url) for url in fetched)
