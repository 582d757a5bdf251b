"""Diarization: DER and speed beside senko on real and spliced conversations, the validation set, and a long meeting.

DATA holds conversations/ (audio and RTTM files), librispeech/train, emodb/, commands/ and noise/.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import short_turns
from common import report
from common import wavesmith as run_command
from spliced import Meeting, noises_in, speakers_in, write_meeting, write_validation

import wavesmith
from wavesmith.audio.decode import SAMPLE_RATE, read_audio
from wavesmith.data.formats.rttm import read_rttm
from wavesmith.metrics.diarization import diarization_errors, total_errors
from wavesmith.timed import Annotation

PEOPLE = 12
PARTS = ("der", "missed", "false_alarm", "confusion")


def scores(references: dict[str, list[Annotation]], found: dict[str, list[Annotation]]) -> dict:
    total = total_errors(diarization_errors(references[name], found[name]) for name in references)
    counts = [[len({turn.speaker for turn in own[name]}) for own in (references, found)] for name in references]
    rates = {part: seconds / total.speech for part, seconds in zip(PARTS[1:], total[1:], strict=True)}
    return {"der": total.rate, **rates, "right_counts": sum(truth == guess for truth, guess in counts)}


def senko(python: str, recordings: dict[str, np.ndarray], repeats: int, work: Path) -> tuple[dict, float]:
    # senko refuses samples beyond full scale.
    np.savez(work / "recordings.npz", **{name: own / max(1, np.abs(own).max()) for name, own in recordings.items()})
    script = Path(__file__).with_name("senko_peer.py")
    command = [python, script, work / "recordings.npz", work / "senko.json", str(repeats)]
    subprocess.run(command, check=True, stdout=sys.stderr)
    result = json.loads((work / "senko.json").read_text())
    return {name: [Annotation(*turn) for turn in turns] for name, turns in result["turns"].items()}, result["seconds"]


def conversations(options: argparse.Namespace, work: Path) -> None:
    paths = sorted((options.data / "conversations").glob("*.opus"))
    recordings = {path.stem: read_audio(path).astype(np.float32) for path in paths}
    references = {path.stem: read_rttm(path.with_suffix(".rttm"))[path.stem] for path in paths}
    beside_senko(recordings, references, options, work)


def similar(options: argparse.Namespace, work: Path) -> None:
    """Short turns of similar voices: three conversations from each corpus, of speakers not used in validation."""
    spliced = list(short_turns.conversations(options.data, range(options.seed, options.seed + 3)))
    recordings = {name: samples for name, samples, _ in spliced}
    references = {name: turns for name, _, turns in spliced}
    for system, found in beside_senko(recordings, references, options, work).items():
        for corpus in short_turns.CORPORA:
            own = {name: turns for name, turns in references.items() if name.startswith(corpus)}
            report(system=system, corpus=corpus, synthetic=True, **scores(own, found))


def beside_senko(recordings: dict[str, np.ndarray], references: dict, options: argparse.Namespace, work: Path) -> dict:
    """Each system's turns. All start from decoded samples, with their models open and one recording done to warm up."""
    audio_seconds = sum(map(len, recordings.values())) / SAMPLE_RATE
    found, peer_seconds = senko(options.senko, recordings, options.repeats, work)
    report(system="senko", **scores(references, found), seconds=peer_seconds, audio_seconds=audio_seconds)
    turns = {"senko": found}
    for name in options.models:
        model = wavesmith.load(name, device="cpu")
        for segmentation in (None, *options.segmentation):
            segmenter = segmentation and wavesmith.load(segmentation, device="cpu")
            model.diarize(next(iter(recordings.values())), segmentation=segmenter)
            times = []
            for _ in range(options.repeats):
                started = time.perf_counter()
                found = {key: model.diarize(own, segmentation=segmenter).turns for key, own in recordings.items()}
                times.append(time.perf_counter() - started)
            speed = {"seconds": min(times), "speed_over_senko": peer_seconds / min(times)}
            report(model=name, segmentation=segmentation, **scores(references, found), **speed)
            turns[f"{name} with {segmentation or 'the voice detector'}"] = found
    return turns


def validation(options: argparse.Namespace, work: Path) -> None:
    write_validation(work, options.data, options.seed)
    for name in options.models:
        for segmentation in (None, *options.segmentation):
            result = wavesmith.evaluate(name, work, device="cpu", segmentation=segmentation)
            figures = {key: result[key] for key in (*PARTS, "right_counts", "recordings")}
            report(model=name, segmentation=segmentation, synthetic=True, **figures)


def meeting(options: argparse.Namespace, work: Path) -> None:
    """The whole command, in a process of its own. Each shorter meeting is the start of the longer."""
    people = speakers_in(options.data / "librispeech/train")[:PEOPLE]
    noises = noises_in(options.data / "noise")
    for hours in options.hours:
        write_meeting(work / "meeting.wav", Meeting(people, noises, np.random.default_rng(options.seed)), hours * 3600)
        for name in options.models:
            for segmentation in options.segmentation or [None]:
                flags = ["--segmentation", segmentation] if segmentation else []
                started = time.perf_counter()
                result, gigabytes = run_command("evaluate", name, work, "--device=cpu", *flags)
                pace = (time.perf_counter() - started) / hours
                figures = result["by_recording"]["meeting.wav"] | {"seconds_an_hour": pace, "gigabytes": gigabytes}
                report(model=name, segmentation=segmentation, synthetic=True, hours=hours, **figures)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (conversations, similar, validation, meeting)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("data", metavar="DATA", type=Path)
    parser.add_argument("models", metavar="MODEL", nargs="+")
    parser.add_argument("--segmentation", metavar="MODEL", action="append", default=[])
    parser.add_argument("--senko", metavar="PYTHON", default=sys.executable, help="an interpreter that has senko 0.2.2")
    parser.add_argument("--repeats", type=int, default=2, help="conversations and similar: the fastest counts")
    parser.add_argument("--hours", type=float, nargs="+", default=[0.5, 4], help="meeting: its lengths")
    parser.add_argument("--seed", type=int, default=0, help="of what is spliced")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        parts[arguments.part](arguments, Path(folder))
