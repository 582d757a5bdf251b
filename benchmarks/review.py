"""`review`: the wait for the next row, and whether decisions survive kills. The sound is synthetic.

python review.py wait --formats wav flac mp3
python review.py kills
"""

import argparse
import csv
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import av
import numpy as np
import requests
from common import report

from wavesmith.files import write_csv

RATE = 16_000
CODECS = {"wav": "pcm_s16le", "flac": "flac", "mp3": "libmp3lame", "opus": "libopus"}
# From the key that decides until the next row's picture is in place and its sound has begun.
TIMED_KEY = """() => new Promise(done => {
  const began = performance.now();
  document.querySelector("audio").onplaying = () => done((performance.now() - began) / 1000);
  document.body.dispatchEvent(new KeyboardEvent("keydown", { key: "y", bubbles: true }));
})"""


def write_recording(path: Path, hours: float) -> None:
    """One minute is encoded, and its packets repeated. Frames of FLAC are numbered, so all of that is encoded."""
    samples = np.random.default_rng(0).normal(0, 0.002, 60 * RATE)
    samples += 0.1 * np.sin(np.arange(len(samples)) * 0.8) * (np.arange(len(samples)) % RATE < RATE // 5)
    with av.open(str(path), "w") as container:
        stream = container.add_stream(CODECS[path.suffix[1:]], RATE, layout="mono")
        packets = []
        for minute in range(round(hours * 60)):
            if path.suffix in (".wav", ".flac") or not packets:
                frame = av.AudioFrame.from_ndarray(samples[None].astype(np.float32), "flt", "mono")
                frame.sample_rate = RATE
                frame.pts = minute * len(samples)
                encoded = stream.encode(frame)
                packets = [(bytes(packet), packet.duration, packet.time_base) for packet in encoded]
                place = encoded[-1].pts + encoded[-1].duration
                container.mux(encoded)
                continue
            for content, duration, time_base in packets:
                packet = av.Packet(content)
                packet.stream, packet.time_base, packet.duration = stream, time_base, duration
                packet.pts = packet.dts = place
                place += duration
                container.mux(packet)


def write_table(sound: Path, starts: np.ndarray) -> Path:
    table = sound.with_name(f"{sound.suffix[1:]}.csv")
    rows = ([sound.name, start, start + 1, 1 - rank / len(starts), sound] for rank, start in enumerate(starts.tolist()))
    write_csv(table, ["path", "start", "end", "score", "source_path"], rows)
    return table


@contextmanager
def reviewing(table: Path) -> Iterator[tuple[subprocess.Popen, str]]:
    command = [sys.executable, "-m", "wavesmith", "review", str(table), "--port=0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        try:
            yield process, process.stdout.readline().strip()
        finally:
            process.kill()


def ask(url: str, path: str, **fields: object) -> object:
    with requests.Session() as session:
        session.trust_env = False
        answer = session.post(f"{url}/{path}", json=fields, timeout=120)
    answer.raise_for_status()
    return answer.json()


def wait(folder: Path, formats: list[str], hours: float, rows: int, steps: int) -> None:
    """The rows that are heard lie in the file's last hundredth. The others lie anywhere."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"]).new_page()
        for name in formats:
            sound = folder / f"long.{name}"
            write_recording(sound, hours)
            shares = np.random.default_rng(0).uniform(0, 0.997, rows)
            shares[: 2 * steps + 2] = 0.987 + shares[: 2 * steps + 2] / 100
            table = write_table(sound, (shares * hours * 3600).round(3))
            began = time.perf_counter()
            with reviewing(table) as (_, url):
                opening = time.perf_counter() - began
                cold = []
                for index in range(steps + 2, 2 * steps + 2):
                    began = time.perf_counter()
                    ask(url, "excerpt", index=index, version=ask(url, "rows", indices=[index])[0]["version"])
                    cold.append(time.perf_counter() - began)
                page.goto(url)
                page.click("#question")
                keyed = []
                for _ in range(steps):
                    page.wait_for_selector("body[aria-busy=false]")
                    page.wait_for_timeout(300)
                    keyed.append(page.evaluate(TIMED_KEY))
                page.goto("about:blank")
            sound.unlink()
            report(
                format=name,
                hours=hours,
                rows=rows,
                opening_seconds=round(opening, 2),
                key_to_sound_median=round(statistics.median(keyed), 3),
                unprepared_row_median=round(statistics.median(cold), 3),
                first_row_seconds=round(cold[0], 3),
            )


def kills(folder: Path, decisions: int, kill_count: int) -> None:
    """Each kill comes at a random moment, while decisions are being sent without a pause."""
    write_recording(folder / "short.wav", 1 / 60)
    table = write_table(folder / "short.wav", np.linspace(0, 58, 10_000).round(4))
    chance = random.Random(0)
    acknowledged = {}
    lost = set()
    index = 0
    for kill in range(1, kill_count + 1):
        with reviewing(table) as (process, url):
            killer = None
            try:
                while True:
                    began = time.perf_counter()
                    (row,) = ask(url, "rows", indices=[index := index + 1])
                    verdict = chance.choice(["yes", "no", "unsure"])
                    ask(url, "decide", index=index, version=row["version"], verdict=verdict)
                    acknowledged[row["start"]] = verdict
                    if killer is None and len(acknowledged) >= decisions * kill / kill_count:
                        killer = threading.Timer(chance.uniform(0, 1) * (time.perf_counter() - began), process.kill)
                        killer.start()
            except (requests.ConnectionError, requests.exceptions.ChunkedEncodingError):
                assert killer, "the server stopped by itself"
        with table.with_suffix(".reviewed.csv").open(newline="") as file:
            stored = {float(row["start"]): row["verdict"] for row in csv.DictReader(file)}
        lost |= {start for start, verdict in acknowledged.items() if stored.get(start) != verdict}
    report(
        kills=kill_count,
        acknowledged=len(acknowledged),
        lost=len(lost),
        saved_unacknowledged=len(stored) - len(acknowledged),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=("wait", "kills"))
    parser.add_argument("--formats", nargs="+", choices=CODECS, default=list(CODECS))
    parser.add_argument("--hours", type=float, default=10)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--steps", type=int, default=30)
    parser.add_argument("--decisions", type=int, default=200)
    parser.add_argument("--kills", type=int, default=20)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if options.what == "wait":
            wait(Path(folder), options.formats, options.hours, options.rows, options.steps)
        else:
            kills(Path(folder), options.decisions, options.kills)


if __name__ == "__main__":
    main()
