"""The page, in a real browser."""

import json
import os
import re
import shutil
import signal
import subprocess
import threading

import pytest

import wavesmith
from conversations import conversation, write_sound
from support import TALKERS

A, _, C = TALKERS
NAME = "<img src=x onerror=alert(1)> & co.wav"
VISIT = """<script>
addEventListener("load", () => {
  const audio = document.querySelector("audio");
  const lanes = document.querySelector(".lanes");
  const turn = document.querySelectorAll(".lane")[1].lastElementChild;
  const zoom = document.querySelector("input");
  const narrow = lanes.clientWidth;
  zoom.value = 1;
  zoom.dispatchEvent(new Event("input"));
  audio.addEventListener("timeupdate", () => {
    if (audio.currentTime < Number(turn.dataset.start) + 0.3) return;
    console.log("SEEN " + JSON.stringify({
      title: document.querySelector("h2").textContent,
      images: document.images.length,
      fetched: performance.getEntriesByType("resource").length,
      seconds: audio.duration,
      played: [audio.played.start(0), audio.paused],
      speaking: [...document.querySelectorAll(".speaking")].map(name => name.textContent),
      cursor: (document.querySelector(".cursor").offsetLeft - turn.offsetLeft) / turn.offsetWidth,
      zoom: lanes.clientWidth / narrow,
      shares: [...document.querySelectorAll(".shares td:nth-child(4)")].map(cell => parseInt(cell.textContent)),
    }) + " END");
  });
  turn.click();
});
</script>"""


def seen_in_chromium(page, profile):
    browser = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if browser is None:
        pytest.skip("needs Chromium")
    flags = ["--headless", "--disable-gpu", "--enable-logging=stderr", f"--user-data-dir={profile}"]
    flags += ["--autoplay-policy=no-user-gesture-required", "--mute-audio", "--remote-debugging-port=0"]
    flags += ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    flags += ["--no-sandbox"] if os.geteuid() == 0 else []  # it does not start as root otherwise
    command = [browser, *flags, page.as_uri()]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True) as process:
        deadline = threading.Timer(90, os.killpg, (process.pid, signal.SIGKILL))
        deadline.start()
        try:
            for line in process.stderr:
                assert "Uncaught" not in line
                if found := re.search("SEEN (.*) END", line):
                    return json.loads(found[1])
        finally:
            deadline.cancel()
            os.killpg(process.pid, signal.SIGKILL)
    pytest.fail("the page never played")


def test_a_click_plays_that_turn(diarizer_run, tmp_path):
    write_sound(tmp_path / "talks" / NAME, conversation([A, C, A, C, A])[0].sum(1))
    page = tmp_path / "page.html"
    turns = wavesmith.diarize(diarizer_run, tmp_path / "talks", out=page, speakers=2)[NAME].turns
    page.write_text(page.read_text(encoding="utf-8") + VISIT, encoding="utf-8")
    seen = seen_in_chromium(page, tmp_path / "profile")
    assert (seen["title"], seen["images"], seen["fetched"]) == (NAME, 0, 0)
    assert seen["seconds"] == pytest.approx(26, abs=0.2)
    assert seen["played"] == [pytest.approx(turns[3].start, abs=0.05), False]
    assert seen["speaking"] == ["speaker2"] and 0 < seen["cursor"] < 1
    assert seen["zoom"] == pytest.approx(2, abs=0.01) and seen["shares"] == pytest.approx([60, 40], abs=4)
