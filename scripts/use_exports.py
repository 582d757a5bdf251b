"""Run each command of an exported model, on the demos in FOLDER. check_install.sh calls it without torch."""

import json
import subprocess
import sys
import urllib.request
from pathlib import Path

demo = Path(sys.argv[1])
command = [sys.executable, "-m", "wavesmith"]
voices, words, calls = (demo / f"synthetic-{name}test" for name in ("", "words-", "calls-"))
first, second = sorted(voices.rglob("*.wav"))[:2]
for arguments in (
    ["embed", demo / "speaker", voices, "--out", demo / "embeddings.npz"],
    ["verify", demo / "speaker", first, second],
    ["enrol", demo / "speaker", voices, "--out", demo / "gallery"],
    ["identify", demo / "gallery", first, "--out", demo / "names.csv"],
    ["diarize", demo / "speaker", first, "--out", demo / "turns.html"],
    ["classify", demo / "classifier", words, "--out", demo / "labels.csv"],
    ["detect", demo / "detector", calls, "--out", demo / "events.csv"],
    ["evaluate", demo / "classifier", words],
    ["evaluate", demo / "detector", calls],
):
    subprocess.run([*command, *arguments], check=True, stdout=subprocess.DEVNULL)
with subprocess.Popen([*command, "serve", demo / "gallery", "--port=0"], stdout=subprocess.PIPE, text=True) as server:
    try:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        print(json.load(direct.open(f"{server.stdout.readline().strip()}/health")))
    finally:
        server.terminate()
