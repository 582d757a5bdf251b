"""Indexing and searching sounds: accuracy on birds/, rounds of review, and speed. Time on idle cores."""

import argparse
import csv
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from itertools import product
from pathlib import Path

import numpy as np
from common import report
from sklearn.metrics import average_precision_score

import wavesmith
from wavesmith.apps.index.editor import editing
from wavesmith.apps.index.records import Indexed
from wavesmith.apps.index.snapshot import read_index
from wavesmith.apps.search.whitening import keep_fitted
from wavesmith.console import silenced

RATE = 32_000
EXAMPLES = 5
ROUNDS = 3
A_ROUND = 10
MEASURED = "import sys; from wavesmith.cli.main import main; code = main(); print(open('/proc/self/status').read())"


def events_of(birds: Path) -> dict[str, dict[str, list[tuple[float, float]]]]:
    """By class, and then by the clip's absolute path."""
    events = defaultdict(lambda: defaultdict(list))
    with (birds / "events.tsv").open() as file:
        for row in csv.DictReader(file, delimiter="\t"):
            if row["event_label"] not in ("", "Unknown"):
                path = str((birds / row["filename"]).resolve())
                events[row["event_label"]][path].append((float(row["onset"]), float(row["offset"])))
    return events


def examples_of(clips: dict[str, list[tuple[float, float]]]) -> list[dict]:
    """The longest event of each of the first five clips."""
    spans = {path: max(clips[path], key=lambda span: span[1] - span[0]) for path in sorted(clips)[:EXAMPLES]}
    return [{"path": path, "start": start, "end": end, "verdict": "yes"} for path, (start, end) in spans.items()]


def new_clips(index: Path, rows: list[dict], count: int) -> list:
    """The best hit of each clip that no row is from."""
    seen = {row["path"] for row in rows}
    hits = wavesmith.search(index, rows, top=count + len(seen), per_file=1)
    return [hit for hit in hits if hit.source_path not in seen][:count]


def reviewed(index: Path, rows: list[dict], wanted: set[str]) -> int:
    """How many of the wanted clips the rounds find. Each clip is shown once, and judged by whether it has the class."""
    for _ in range(ROUNDS):
        hits = new_clips(index, rows, A_ROUND)
        rows = rows + [
            {"path": hit.source_path, "start": hit.start, "end": hit.end, "verdict": hit.source_path in wanted}
            for hit in hits
        ]
    return len(wanted & {row["path"] for row in rows})


def accuracy(options: argparse.Namespace, scratch: Path) -> None:
    """On the classes that are in ten clips or more. Settings were chosen on those in six to nine."""
    index = options.index or scratch / "index"
    count = wavesmith.index(options.model, options.birds / "audio", out=index, workers=options.workers)["recordings"]
    precisions = []
    at_once = 0
    in_rounds = 0
    in_all = 0
    for clips in events_of(options.birds).values():
        if len(clips) >= 2 * EXAMPLES:
            wanted = set(sorted(clips)[EXAMPLES:])
            with silenced(True):
                hits = new_clips(index, examples_of(clips), count)
                in_rounds += reviewed(index, examples_of(clips), wanted)
            is_right = [hit.source_path in wanted for hit in hits]
            if sum(is_right) != len(wanted):
                raise SystemExit("a clip was not ranked")
            precisions.append(average_precision_score(is_right, [hit.score for hit in hits]))
            at_once += sum(is_right[: ROUNDS * A_ROUND])
            in_all += len(wanted)
    report(
        model=wavesmith.inspect(index)["model"],
        classes=len(precisions),
        mean_average_precision=float(np.mean(precisions)),
        other_clips=in_all,
        in_first_30=at_once,
        in_three_rounds=in_rounds,
        gain=in_rounds / at_once,
    )


def words(options: argparse.Namespace, scratch: Path) -> None:
    """Rounds of review where each class has many clips, in LABEL folders, from four draws of examples."""
    wavesmith.index(options.model, options.clips, out=scratch / "index")
    at_once = 0
    in_rounds = 0
    for folder, seed in product(sorted(options.clips.resolve().iterdir()), range(4)):
        paths = np.random.default_rng(seed).permutation(sorted(map(str, folder.iterdir()))).tolist()
        rows = [{"path": path, "verdict": "yes"} for path in paths[:EXAMPLES]]
        wanted = set(paths[EXAMPLES:])
        with silenced(True):
            at_once += sum(hit.source_path in wanted for hit in new_clips(scratch / "index", rows, ROUNDS * A_ROUND))
            in_rounds += reviewed(scratch / "index", rows, wanted)
    report(in_first_30=at_once, in_three_rounds=in_rounds, gain=in_rounds / at_once)


def tutorial_seconds(onnx: Path, folder: Path) -> float:
    """Of a plain loop, without its imports: windows of 1 s, half a second apart, each through the whole network."""
    import onnxruntime
    import soundfile
    from scipy.signal import resample_poly

    session = onnxruntime.InferenceSession(onnx)
    mels = np.log1p(np.fft.rfftfreq(1024, 1 / RATE) / 700)
    edges = np.linspace(0, np.log1p(15_000 / 700), 130)
    filters = np.array([np.interp(mels, edges[band : band + 3], [0, 1, 0]) for band in range(128)], np.float32)
    taper = np.hanning(800).astype(np.float32)
    started = time.perf_counter()
    for path in sorted(folder.iterdir()):
        samples, rate = soundfile.read(path, dtype="float32", always_2d=True)
        samples = resample_poly(samples.mean(1), RATE, rate).astype(np.float32)
        for first in range(0, max(len(samples), RATE) - RATE // 2, RATE // 2):
            second = np.pad(samples, (0, RATE))[max(min(first, len(samples) - RATE), 0) :][:RATE]
            emphasised = np.pad(second[1:] - 0.97 * second[:-1], 400, "reflect")
            frames = np.lib.stride_tricks.sliding_window_view(emphasised, 800)[::320]
            bands = filters @ abs(np.fft.rfft(frames * taper, 1024).T).astype(np.float32) ** 2
            session.run(["features"], {"spec": (np.log(bands[None, None] + 1e-5) + 4.5) / 5})
    return time.perf_counter() - started


def indexing(options: argparse.Namespace, scratch: Path) -> None:
    """The whole command, beside what a tutorial does."""
    wavesmith.import_model(options.onnx, out=scratch / "model", config="efficientat")
    theirs = tutorial_seconds(options.onnx, options.birds / "audio")
    ours, _ = timed("index", scratch / "model", options.birds / "audio", "--out", scratch / "index")
    report(
        tutorial_seconds=theirs,
        seconds=ours,
        speed_up=theirs / ours,
        hours=wavesmith.inspect(scratch / "index")["hours"],
    )


def timed(*arguments: object) -> tuple[float, float]:
    """A command's seconds, and its peak memory in GB."""
    started = time.perf_counter()
    command = [sys.executable, "-c", f"{MEASURED}; sys.exit(code)", *map(str, arguments)]
    status = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return time.perf_counter() - started, int(status.partition("VmHWM:")[2].split()[0]) / 1e6


def fill(index: Path, hours: int, minutes_a_file: int) -> None:
    """With synthetic recordings, whose windows are the index's own, shuffled and with noise."""
    random = np.random.default_rng(0)
    with read_index(index) as real:
        pool = np.concatenate([real.vectors(entry) for entry in real.entries()])
    pool = pool[random.integers(len(pool), size=100_000)].clip(-119, 119)
    pool += random.integers(-8, 9, pool.shape, np.int8)
    seconds = 60 * minutes_a_file
    with editing(index) as editor:
        with editor.transaction():
            for number in range(hours * 60 // minutes_a_file):
                name = f"site{number % 20}/{number:08}.wav"
                columns = {"id": f'"{name}"', "path": f'"/synthetic/archive/{name}"', "part": "[0.0,null,false,null]"}
                columns |= {"source": 1, "stamp": "0" * 48, "head": random.bytes(8), "digest": random.bytes(16)}
                editor.add(columns, Indexed(0, seconds, pool[random.integers(len(pool), size=seconds)]))
        keep_fitted(editor)


def bare_product(index: Path, rows_at_once: int) -> float:
    """The seconds that NumPy takes to multiply the same files by one vector. Small blocks suit it best."""
    with read_index(index) as opened:
        started = time.perf_counter()
        for shard in opened.shards.values():
            vectors = shard.read(0, shard.rows)
            query = np.ones(shard.size, np.float32)
            np.concatenate([vectors[row : row + rows_at_once] @ query for row in range(0, shard.rows, rows_at_once)])
        return time.perf_counter() - started


def scale(options: argparse.Namespace, scratch: Path) -> None:
    index = scratch / "index"
    clips = sorted((options.birds / "audio").iterdir())[:40]
    wavesmith.import_model(options.onnx, out=scratch / "model", config="efficientat")
    wavesmith.index(scratch / "model", *clips, out=index, workers=1)
    fill(index, options.hours, options.minutes_a_file)
    examples = [shutil.copy(clip, scratch) for clip in clips[:EXAMPLES]]
    bare = min(bare_product(index, rows) for rows in (256, 256, 1024, 4096))
    seconds = []
    for _ in range(3):
        started = time.perf_counter()
        wavesmith.search(index, *examples)
        seconds.append(time.perf_counter() - started)
    command, memory = timed("search", index, *examples, "--out", scratch / "hits.csv")
    found = wavesmith.inspect(index)
    report(
        hours=found["hours"],
        bare_seconds=bare,
        seconds=min(seconds),
        ratio=min(seconds) / bare,
        command_seconds=command,
        gigabytes=memory,
        megabytes_an_hour=found["bytes"] / 1e6 / found["hours"],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = parser.add_subparsers(required=True)
    added = {part: parts.add_parser(part.__name__, help=part.__doc__) for part in (accuracy, words, indexing, scale)}
    for part, own in added.items():
        own.set_defaults(part=part)
        own.add_argument("clips" if part is words else "birds", type=Path)
    for part in (accuracy, words):
        added[part].add_argument("model", help="spectrum, or a model")
    added[accuracy].add_argument("--index", type=Path, help="keep the index here")
    added[accuracy].add_argument("--workers", type=int)
    for part in (indexing, scale):
        added[part].add_argument("onnx", type=Path, help="EfficientAT's mn04_as.onnx")
    added[scale].add_argument("--hours", type=int, default=1000)
    added[scale].add_argument("--minutes-a-file", type=int, default=10)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        options.part(options, Path(scratch))


if __name__ == "__main__":
    main()
