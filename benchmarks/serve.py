"""`serve` on the loopback: its start, its throughput beside `embed`'s, and its memory under mixed requests.

MODEL is a speaker model, and CLIPS a folder of recordings. Run it on idle cores, which the clients share. Linux only.
"""

import argparse
import json
import re
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
from common import report

import wavesmith
from wavesmith.audio.decode import AUDIO_SUFFIXES, read_audio
from wavesmith.audio.synthetic import wav_bytes

CLIENTS = 8
TURNS = 3


class Client(threading.local):
    def __init__(self, port: int) -> None:
        self.connection = HTTPConnection("127.0.0.1", port)

    def post(self, path: str, *files: bytes) -> int:
        head = b'--cut\r\nContent-Disposition: form-data; name="file"; filename="clip"\r\n\r\n'
        body = b"".join(head + file + b"\r\n" for file in files) + b"--cut--\r\n"
        self.connection.request("POST", path, body, {"Content-Type": "multipart/form-data; boundary=cut"})
        response = self.connection.getresponse()
        json.load(response)
        return response.status


@contextmanager
def serving(model: Path) -> Iterator[tuple[int, int]]:
    """Its port and its process."""
    command = [sys.executable, "-m", "wavesmith", "serve", model, "--port=0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield int(process.stdout.readline().rpartition(":")[2]), process.pid
        finally:
            process.terminate()


def throughput(model: Path, paths: list[Path]) -> None:
    """Both sides have their model open, and decode the files."""
    files = [path.read_bytes() for path in paths]
    opened = wavesmith.load(model)
    opened.embed(files[0])
    seconds = {"embed": 0.0, "serve": 0.0}
    started = time.perf_counter()
    with serving(model) as (port, _):
        assert Client(port).post("/embed", files[0]) == 200
        first_answer = time.perf_counter() - started
        for rows in np.array_split(range(len(paths)), TURNS):
            started = time.perf_counter()
            opened.embed_all(*(paths[row] for row in rows))
            seconds["embed"] += time.perf_counter() - started
            client = Client(port)
            started = time.perf_counter()
            with ThreadPoolExecutor(CLIENTS) as clients:
                assert set(clients.map(client.post, ["/embed"] * len(rows), (files[row] for row in rows))) == {200}
            seconds["serve"] += time.perf_counter() - started
    report(
        first_answer_seconds=first_answer,
        clips_a_second=len(paths) / seconds["serve"],
        ratio=seconds["embed"] / seconds["serve"],
    )


def soak(model: Path, paths: list[Path], count: int) -> None:
    """Of pieces of one to three seconds. A tenth of the requests are cut short, random bytes, silent or incomplete."""
    random = np.random.default_rng(0)
    files = [wav_bytes(read_audio(path)[: random.integers(16_000, 48_000)].astype(float)) for path in paths[:100]]

    def send(number: int) -> int:
        own = np.random.default_rng(number)
        first, second = (files[row] for row in own.integers(len(files), size=2))
        if number % 10 == 0:
            bad = (first[: own.integers(60)], own.bytes(5000), first[:44] + bytes(20_000))
            return client.post("/verify", first) if number % 40 == 0 else client.post("/embed", bad[number % 3])
        if number % 10 == 1:
            return client.post("/verify", first, second)
        return client.post("/diarize" if number % 50 == 2 else "/embed", first)

    statuses: Counter[int] = Counter()
    megabytes = []
    with serving(model) as (port, process), ThreadPoolExecutor(CLIENTS) as clients:
        client = Client(port)
        for numbers in np.array_split(range(count), 5):
            statuses.update(clients.map(send, numbers.tolist()))
            megabytes.append(int(re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{process}/status").read_text())[0]) // 1000)
    report(statuses=statuses, megabytes_after_each_fifth=megabytes)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=("throughput", "soak"))
    parser.add_argument("model", type=Path)
    parser.add_argument("clips", type=Path)
    parser.add_argument("--requests", type=int, default=10_000, help="soak")
    parser.add_argument("--most-clips", type=int, help="throughput")
    options = parser.parse_args()
    found = sorted(path for path in options.clips.rglob("*") if path.suffix in AUDIO_SUFFIXES)[: options.most_clips]
    if options.part == "throughput":
        throughput(options.model, found)
    else:
        soak(options.model, found, options.requests)
