"""Recurring voices: how rightly people are linked across synthetic programmes, and how the linking scales."""

import argparse
import resource
import sys
import tempfile
import time
import wave
from pathlib import Path

import numpy as np
from common import report
from programmes import appearances_in, casts_of, programme
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import pair_confusion_matrix
from spliced import noises_in

import wavesmith
from wavesmith.apps.recurring.linking import NEW, link
from wavesmith.apps.recurring.profiles import Profiles
from wavesmith.apps.recurring.results import SpeakerTurn
from wavesmith.audio.decode import SAMPLE_RATE
from wavesmith.timed import Annotation

PROGRAMMES = 60
SIZE = 192
Truth = dict[str, list[Annotation]]


def write_programmes(folder: Path, data: Path, in_rooms: bool, seed: int) -> Truth:
    random = np.random.default_rng(seed)
    noises = noises_in(data / "noise")
    folder.mkdir(parents=True, exist_ok=True)
    truth = {}
    for number, cast in enumerate(casts_of(appearances_in(data / "librispeech/test"), PROGRAMMES, random)):
        path = folder / f"{number:02d}.wav"
        samples, truth[path.name] = programme(cast, noises, in_rooms, random)
        if not path.exists():
            with wave.open(str(path), "wb") as file:
                file.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
                file.writeframes((samples.clip(-1, 1) * 32767).astype("<i2").tobytes())
    return truth


def shared_seconds(turn: SpeakerTurn, truth: Truth, people: list[str]) -> tuple[np.ndarray, float]:
    """Of a found turn: its seconds with each person, and with anyone."""
    times = np.arange(turn.start + 0.005, turn.end, 0.01)
    speaking = np.zeros((len(people), len(times)), bool)
    for start, end, person in truth[turn.path]:
        speaking[people.index(person)] |= (start <= times) & (times < end)
    return speaking.sum(1) / 100, speaking.any(0).sum() / 100


def accuracy(model: str, data: Path, out: Path | None, in_rooms: bool, seed: int, segmentation: str | None) -> None:
    """Found speech is that which both the turns and the truth have. One mapping serves all the files."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = out or Path(scratch)
        truth = write_programmes(folder / "programmes", data, in_rooms, seed)
        wavesmith.index(model, folder / "programmes", out=folder / "index", segmentation=segmentation)
        found = wavesmith.voices(folder / "index")
    people = sorted({turn.speaker for turns in truth.values() for turn in turns})
    seconds = {person.label: np.zeros(len(people)) for person in found.people}
    speech = 0.0
    for turn in found.turns:
        each, anyone = shared_seconds(turn, truth, people)
        seconds[turn.speaker] += each
        speech += anyone
    table = np.array(list(seconds.values()))
    report(
        right=table[linear_sum_assignment(-table)].sum() / speech,
        people_found=len(found.people),
        people=len(people),
        speech_found=table.sum() / sum(turn.end - turn.start for turns in truth.values() for turn in turns),
        in_rooms=in_rooms,
        seed=seed,
    )


def synthetic_speakers(count: int, random: np.random.Generator) -> tuple[Profiles, np.ndarray]:
    """Half are heard once, and the others recur by Zipf's law. Their cosines are spread about as CAM++'s are."""
    regulars = count // 8
    odds = 1 / np.arange(1, regulars + 1)
    people = np.r_[random.choice(regulars, count // 2, p=odds / odds.sum()), regulars + np.arange(count - count // 2)]
    people = random.permutation(people)
    spectrum = np.exp(-np.arange(SIZE) / 64)

    def directions(rows: int) -> np.ndarray:
        drawn = random.standard_normal((rows, SIZE), np.float32) * spectrum.astype(np.float32)
        return drawn / np.linalg.norm(drawn, axis=1, keepdims=True)

    windows = np.exp(random.uniform(np.log(2), np.log(100), count))
    vectors = 0.06**0.5 * directions(1) + 0.45**0.5 * directions(people.max() + 1)[people]
    vectors += np.sqrt(0.06 + 0.43 / windows[:, None]).astype(np.float32) * directions(count)
    return Profiles(vectors, windows, np.full(count, 0.06), np.arange(count) // 4), people


def scaling(counts: list[int], repeats: int) -> None:
    """By the processor's time, the best of a few. The memory is the whole process's peak."""
    seconds = []
    for count in counts:
        profiles, people = synthetic_speakers(count, np.random.default_rng(0))
        times = []
        for _ in range(repeats):
            started = time.process_time(), time.perf_counter()
            clusters = link(profiles, np.full(count, NEW))
            times.append((time.process_time() - started[0], time.perf_counter() - started[1]))
        seconds.append(min(times)[0])
        pairs = pair_confusion_matrix(people, clusters)
        is_once = np.bincount(people)[people] == 1
        report(
            speakers=count,
            seconds=seconds[-1],
            wall_seconds=min(times)[1],
            times_the_first=seconds[-1] / seconds[0],
            gigabytes=resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            * (1 if sys.platform == "darwin" else 1024)
            / 1e9,
            people=len(np.unique(people)),
            people_found=len(np.unique(clusters)),
            pair_precision=pairs[1, 1] / pairs[:, 1].sum(),
            pair_recall=pairs[1, 1] / pairs[1].sum(),
            heard_once_and_linked=float((np.bincount(clusters)[clusters] > 1)[is_once].mean()),
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    command = commands.add_parser("accuracy")
    command.set_defaults(run=accuracy)
    command.add_argument("model")
    command.add_argument("data", type=Path, help="holds librispeech/test and noise")
    command.add_argument("--out", type=Path, help="keeps the programmes and their index, for one choice of the others")
    command.add_argument("--in-rooms", action="store_true")
    command.add_argument("--seed", type=int, default=0)
    command.add_argument("--segmentation")
    command = commands.add_parser("scaling")
    command.set_defaults(run=scaling)
    command.add_argument("--counts", type=int, nargs="+", default=[10_000, 100_000])
    command.add_argument("--repeats", type=int, default=2)
    arguments = vars(parser.parse_args())
    arguments.pop("run")(**arguments)


if __name__ == "__main__":
    main()
