"""Operations over an archive: kills, size, speed beside a git revision, workers, and live audio. Use idle cores."""

import argparse
import json
import os
import random
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from common import report
from detector import write_long

import wavesmith
from wavesmith.audio.decode import SAMPLE_RATE, read_audio

ROOT = Path(__file__).parents[1]
OUTPUTS = {"embed": "npz", "features": "npz", "diarize": "rttm", "basecall": "fastq"}


def command_of(arguments: list[object], out: Path) -> list[str]:
    return [sys.executable, "-m", "wavesmith", *map(str, arguments), "--out", str(out)]


def output_of(arguments: list[object], folder: Path) -> Path:
    return folder / f"out.{OUTPUTS.get(str(arguments[0]), 'csv')}"


def timed(arguments: list[object], folder: Path, tree: Path = ROOT) -> tuple[float, float]:
    """The whole command's seconds, and the peak memory of its largest process in GB."""
    folder.mkdir(exist_ok=True)
    started = time.perf_counter()
    environment = os.environ | {"PYTHONPATH": str(tree / "src")}
    command = command_of(arguments, output_of(arguments, folder))
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        # The kernel's own figure would include the memory of this process, from before the child was started.
        peak = 0
        while process.poll() is None:
            lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
            peak = max([peak, *(int(line.split()[1]) for line in lines if line.startswith("VmHWM"))])
            time.sleep(0.02)
    if process.returncode:
        raise SystemExit(f"failed: {' '.join(command)}")
    return time.perf_counter() - started, peak / 1e6


def fresh(arguments: list[object], scratch: Path, tree: Path = ROOT) -> float:
    shutil.rmtree(scratch / "fresh", ignore_errors=True)
    return timed(arguments, scratch / "fresh", tree)[0]


def kills(options: argparse.Namespace, scratch: Path) -> None:
    """Each command is killed at random moments, or interrupted, until it gets to its end."""
    chance = random.Random(0)
    for arguments in options.commands:
        seconds = fresh(arguments, scratch)
        expected = output_of(arguments, scratch / "fresh").read_bytes()
        counts = {"kills": 0, "ignored_interrupts": 0, "finished": 0, "identical": 0}
        while counts["kills"] < options.kills:
            shutil.rmtree(scratch / "killed", ignore_errors=True)
            out = output_of(arguments, scratch / "killed")
            while True:
                with subprocess.Popen(
                    command_of(arguments, out), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
                ) as process:
                    try:
                        process.wait(chance.uniform(0.1, 0.7) * seconds if counts["kills"] < options.kills else None)
                        break
                    except subprocess.TimeoutExpired:
                        process.send_signal(chance.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGINT]))
                        counts["kills"] += 1
                        counts["ignored_interrupts"] += process.wait() not in (130, -signal.SIGKILL, -signal.SIGINT)
            counts["finished"] += 1
            counts["identical"] += process.returncode == 0 and out.read_bytes() == expected
        report(operation=arguments[0], unbroken_seconds=seconds, **counts)


def size(options: argparse.Namespace, scratch: Path) -> None:
    """The command's input is a folder of clips, which is repeated by links."""
    for operation, model, folder, *flags in options.commands:
        clips = sorted(path for path in Path(folder).resolve().rglob("*.*") if path.is_file())
        for count in options.files:
            archive = scratch / f"{operation}-{count}"
            for number in range(count):
                clip = clips[number % len(clips)]
                link = archive / f"{number // 1000}/{number}{clip.suffix}"
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(clip)
            arguments = [operation, model, archive, *flags]
            first, peak = timed(arguments, scratch / f"{archive.name}-out")
            again, _ = timed(arguments, scratch / f"{archive.name}-out")
            report(operation=operation, files=count, seconds=first, peak_gb=peak, rerun_seconds=again)


def speed(options: argparse.Namespace, scratch: Path) -> None:
    """The two sides take turns, and each one's best time counts. An input HOUR:FOLDER is an hour of its recordings."""
    released = scratch / "released"
    released.mkdir()
    archive = subprocess.run(["git", "archive", options.against, "src"], cwd=ROOT, capture_output=True, check=True)
    subprocess.run(["tar", "-x", "-C", released], input=archive.stdout, check=True)
    subprocess.run([sys.executable, "-m", "compileall", "-q", released / "src", ROOT / "src"], check=True)
    for arguments in options.commands:
        if arguments[2].startswith("HOUR:"):
            write_long(Path(arguments[2].removeprefix("HOUR:")), scratch / "hour.opus", 1)
            arguments[2] = scratch / "hour.opus"
        turns = [[fresh(arguments, scratch, tree) for tree in (released, ROOT)] for _ in range(options.repeats)]
        theirs, ours = np.min(turns, axis=0)
        report(operation=arguments[0], input=Path(arguments[2]).name, seconds=ours, times_as_fast=theirs / ours)


def workers(options: argparse.Namespace, scratch: Path) -> None:
    for arguments in options.commands:
        turns = [[fresh([*arguments, "--workers", n], scratch) for n in (1, 2)] for _ in range(options.repeats)]
        one, two = np.min(turns, axis=0)
        report(operation=arguments[0], one_worker_seconds=one, two_times_as_fast=one / two)


def live(options: argparse.Namespace, scratch: Path) -> None:
    """A delay is the audio that had been fed after an event's end, and the time that its block took."""
    ((_, model, folder),) = options.commands
    samples = np.concatenate([read_audio(path) for path in sorted(Path(folder).glob("*.opus"))[:20]])
    detector = wavesmith.load(model, task="detector")
    listener = detector.listen()
    block = SAMPLE_RATE // 50
    delays = []
    for first in range(0, len(samples), block):
        started = time.perf_counter()
        events = listener.feed(samples[first : first + block])
        delays += [(first + block) / SAMPLE_RATE - event.end + time.perf_counter() - started for event in events]
    margin = json.loads(next(Path(model).rglob("model.json")).read_text())["preprocessing"]["margin_seconds"]
    report(events=len(delays), margin_seconds=margin, median_delay=np.median(delays), longest_delay=max(delays))
    resident = []
    blocks = np.array_split(samples, len(samples) // (5 * SAMPLE_RATE))
    for _ in range(options.hours):
        for number in range(3600 // 5):
            listener.feed(blocks[number % len(blocks)])
        resident.append(int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1e9)
    report(hours=options.hours, gb_after_first_hour=resident[0], gb_after_last_hour=resident[-1])


def main() -> None:
    parts = {part.__name__: part for part in (kills, size, speed, workers, live)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("commands", nargs="+", type=str.split, help='each as "OPERATION MODEL INPUT [FLAGS]"')
    parser.add_argument("--kills", type=int, default=8, help="for each command")
    parser.add_argument("--files", type=int, nargs="+", default=[5000, 50_000])
    parser.add_argument("--against", default="78d4415", help="a git revision")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--hours", type=int, default=24, help="of simulated live audio")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        parts[options.part](options, Path(scratch))


if __name__ == "__main__":
    main()
