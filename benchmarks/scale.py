"""Large corpora: memory and step time at ten times the speech, a million manifest rows, and a million trials."""

import argparse
import resource
import tempfile
import time
from pathlib import Path

import numpy as np
from common import records, report, wavesmith

from wavesmith.data.cache import AudioCache, CachedFile
from wavesmith.data.corpus import Corpus
from wavesmith.data.recording import Recording
from wavesmith.data.sources import list_recordings
from wavesmith.files import write_csv
from wavesmith.tasks.speaker.scoring import normalised_scores, trial_metrics, unit_length
from wavesmith.tasks.speaker.trials import read_trials

MILLION = 1_000_000
SIZES = {"encoder.channels": 128, "encoder.blocks": 2, "encoder.pooled": 512, "batch.crop_seconds": 1.0}


def corpus(data: Path, scratch: Path) -> None:
    """The larger corpus is ten links to each file, each decoded on its own, under the same speakers."""
    recordings = list_recordings(data).recordings
    flags = [f"--set={key}={value}" for key, value in (SIZES | {"backend.crops": 600}).items()]
    for copies, streams in ((1, (False, True)), (10, (False,))):
        folder = scratch / f"x{copies}"
        for recording in recordings:
            for copy in range(copies):
                link = folder / recording.label / recording.session / f"{copy}-{Path(recording.path).name}"
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(recording.path)
        started = time.perf_counter()
        summary, _ = wavesmith("prepare", folder, "--out", scratch / f"prepared{copies}")
        report(hours=summary["hours"], prepare_seconds=time.perf_counter() - started)
        for stream in streams:
            run = scratch / f"run{copies}{stream}"
            source = [folder, "--stream"] if stream else [scratch / f"prepared{copies}"]
            steps = 30 if stream else 300
            _, peak_gb = wavesmith(
                "train",
                "speaker",
                *source,
                "--valid",
                data,
                "--out",
                run,
                f"--steps={steps}",
                "--set=validation.count=1",
                *flags,
            )
            seconds = [record["seconds"] for record in records(run) if record["kind"] == "train"]
            report(
                copies=copies, stream=stream, step_seconds=float(np.median(np.diff(seconds[1:]))) / 10, peak_gb=peak_gb
            )


def manifest(data: Path, scratch: Path) -> None:
    rows = ((f"wav/id{n // 200:05d}/video{n // 8 % 25}/{n:07d}.m4a", f"id{n // 200:05d}") for n in range(MILLION))
    write_csv(scratch / "million.csv", ["path", "speaker"], rows)
    started = time.perf_counter()
    count = len(list_recordings(scratch / "million.csv").recordings)
    report(rows=count, seconds=time.perf_counter() - started)


def trials(data: Path, scratch: Path, speakers: int = 1250, clips: int = 120) -> None:
    """Synthetic embeddings, as many as VoxCeleb1's, against a cohort the size of VoxCeleb2."""
    random = np.random.default_rng(0)
    count = speakers * clips
    recordings = [
        Recording(name := f"id{n // clips}/v{n % 9}/{n}.wav", f"/{name}", speaker=str(n // clips)) for n in range(count)
    ]
    held = Corpus(scratch, recordings, [CachedFile("")] * count, [], [], AudioCache(scratch))
    voices, noise, cohort = (random.standard_normal((rows, 192), np.float32) for rows in (speakers, count, 6000))
    embeddings = unit_length(voices.repeat(clips, 0) + 2 * noise)
    (first, second) = random.integers(count, size=(2, MILLION))
    second[::2] = first[::2] // clips * clips + second[::2] % clips
    with (scratch / "trials.txt").open("w") as file:
        file.writelines(
            f"{int(a // clips == b // clips)} {recordings[a].id} {recordings[b].id}\n"
            for a, b in zip(first, second, strict=True)
        )
    times = [time.perf_counter()]
    listed = read_trials(scratch / "trials.txt", held)
    times.append(time.perf_counter())
    scores = normalised_scores(embeddings, listed.pairs, unit_length(cohort), "s", 300)
    times.append(time.perf_counter())
    eer = trial_metrics(scores, listed, held)["eer"]
    seconds = dict(zip(("read", "score", "figures"), np.diff([*times, time.perf_counter()]).tolist(), strict=True))
    report(
        eer=eer,
        **seconds,
        seconds=sum(seconds.values()),
        peak_gb=resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("corpus", "manifest", "trials"))
    parser.add_argument("data", type=Path, nargs="?", help="for corpus: SPEAKER/SESSION/clip folders")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch_folder:
        globals()[options.what](options.data, Path(scratch_folder))
