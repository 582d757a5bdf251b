"""The detector: its event F1 on a fifth of DATA's recordings, and the speed and memory of `detect`. Use idle cores.

DATA is a folder of recordings with Audacity labels, and perhaps a UEM file.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import av
import numpy as np
from common import report, wavesmith

from wavesmith import load, train
from wavesmith.audio.decode import AUDIO_SUFFIXES


def recordings_in(data: Path) -> list[Path]:
    return sorted(path for path in data.iterdir() if path.suffix in AUDIO_SUFFIXES)


def split(data: Path, out: Path) -> None:
    """Every fifth recording is a test."""
    for number, path in enumerate(recordings_in(data)):
        folder = out / ("testing" if number % 5 == 4 else "learning")
        folder.mkdir(parents=True, exist_ok=True)
        for source in (path, path.with_suffix(".txt"), *data.glob("*.uem")):
            shutil.copy(source, folder)


def accuracy(arguments: argparse.Namespace, out: Path) -> None:
    split(arguments.data, out)
    scoring = ["--collar", arguments.collar]
    scores = []
    for seed in arguments.seeds:
        run = out / f"run-{seed}"
        wavesmith("train", "detector", out / "learning", "--out", run, "--minutes", arguments.minutes, "--seed", seed)
        whole, _ = wavesmith("evaluate", run, out / "testing", *scoring)
        onsets, _ = wavesmith("evaluate", run, out / "testing", *scoring, "--onsets-only")
        kept = ("event_f1", "event_f1_interval", "segment_f1", "false_alarms_per_hour", "events", "recordings")
        report(seed=seed, with_ends=whole["event_f1"], **{name: onsets[name] for name in kept})
        scores.append(onsets["event_f1"])
    report(mean_event_f1=float(np.mean(scores)))


def foreign(arguments: argparse.Namespace, out: Path) -> None:
    """Event F1, and the events found in sound that has none. No background is given in training."""
    split(arguments.data, out)
    for seed in arguments.seeds:
        run = out / f"run-{seed}"
        budget = {"steps": arguments.steps} if arguments.steps else {"minutes": arguments.minutes}
        train("detector", out / "learning", out=run, seed=seed, **budget)
        model = load(run)
        rates = {}
        for sounds in arguments.sounds:
            result = model.evaluate(out / "testing", collar=arguments.collar, onsets_only=True, background=sounds)
            rates[str(sounds)] = result["background"]
        report(seed=seed, event_f1=result["event_f1"], **rates)


def write_long(data: Path, out: Path, hours: float) -> float:
    """DATA's recordings end to end, again and again, without coding them anew. Returns the seconds."""
    packets = []
    with av.open(recordings_in(data)[0]) as first, av.open(out, "w") as container:
        stream = container.add_stream_from_template(first.streams.audio[0])
        unit = first.streams.audio[0].time_base
        for path in recordings_in(data):
            with av.open(path) as source:
                packets += [(bytes(packet), packet.duration) for packet in source.demux() if packet.size][:-1]
        ticks = 0
        while ticks * unit < hours * 3600:
            for content, duration in packets:
                packet = av.Packet(content)
                packet.stream = stream
                packet.time_base = unit
                packet.pts = packet.dts = ticks
                packet.duration = duration
                container.mux(packet)
                ticks += duration
                if ticks * unit >= hours * 3600:
                    break
    return float(ticks * unit)


def speed(arguments: argparse.Namespace, out: Path) -> None:
    """The whole command, start-up and decoding included."""
    for hours in arguments.hours:
        audio = out / f"long{recordings_in(arguments.data)[0].suffix}"
        seconds = write_long(arguments.data, audio, hours)
        started = time.perf_counter()
        command = [sys.executable, "-m", "wavesmith", "detect", arguments.model, audio, "--out", out / "events.csv"]
        with subprocess.Popen(command) as process:
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise SystemExit("detect failed")
        report(hours=hours, times_real_time=seconds / (time.perf_counter() - started), peak_gb=usage.ru_maxrss / 1e6)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=("accuracy", "foreign", "speed"))
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", type=Path, help="speed: the detector")
    parser.add_argument("--hours", type=float, nargs="+", default=[1, 10])
    parser.add_argument("--minutes", type=float, default=2)
    parser.add_argument("--steps", type=int, help="foreign: in place of --minutes")
    parser.add_argument("--sounds", type=Path, nargs="+", help="foreign: recordings or folders with no event")
    parser.add_argument("--collar", type=float, default=0.02)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--out", type=Path, help="keep the runs in this folder")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        parts = {"accuracy": accuracy, "foreign": foreign, "speed": speed}
        parts[arguments.part](arguments, arguments.out or Path(scratch))


if __name__ == "__main__":
    main()
