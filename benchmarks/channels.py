"""A speaker model's EER by channel, with real noise and real rooms. DATA holds train/, test/ and trials.txt.

The first six seconds of each test clip are enrolled as they are, and tested clean, through a telephone band, with
noise 10 dB down, and in a room. Without --model, it trains `fast` once for each seed. Run that on idle cores.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from common import report, wavesmith
from scipy import signal

from wavesmith import load
from wavesmith.audio.channels import in_room, with_noise
from wavesmith.audio.decode import AUDIO_SUFFIXES, SAMPLE_RATE, read_audio
from wavesmith.metrics.verification import error_rates

CLIP_SECONDS = 6
NOISE_SNR_DB = 10
HISS_SNR_DB = 30
BAND = signal.butter(4, [300, 3400], "bandpass", fs=SAMPLE_RATE, output="sos")
CHANNELS = ("clean", "telephone", "noise", "room")


def recordings(folder: Path) -> dict[str, np.ndarray]:
    paths = sorted(path for path in folder.rglob("*") if path.suffix.lower() in AUDIO_SUFFIXES)
    return {path.relative_to(folder).as_posix(): read_audio(path).astype(np.float32) for path in paths}


def versions(test: Path, noise: Path, rooms: Path) -> dict[str, dict[str, np.ndarray]]:
    """For each clip, its samples by channel, as a 16-bit file would hold them."""
    noises = list(recordings(noise).values())
    impulses = [impulse[np.abs(impulse).argmax() :] for impulse in recordings(rooms).values()]
    random = np.random.default_rng(0)
    hiss = np.random.default_rng(1)
    clips = {}
    for name, whole in recordings(test).items():
        clean = whole[: CLIP_SECONDS * SAMPLE_RATE]
        sound = noises[random.integers(len(noises))]
        impulse = impulses[random.integers(len(impulses))]
        start = random.integers(len(sound) - len(clean))
        altered = {
            "clean": clean,
            "telephone": signal.sosfilt(BAND, clean),
            "noise": with_noise(clean, sound[start : start + len(clean)], NOISE_SNR_DB),
            "room": in_room(clean, impulse),
            "hiss": with_noise(clean, hiss.standard_normal(len(clean)), HISS_SNR_DB),
        }
        clips[name] = {key: (wave.clip(-1, 1) * 32767).round().astype(np.int16) for key, wave in altered.items()}
    return clips


def measure(folder: str | Path, clips: dict[str, dict[str, np.ndarray]], trials: Path) -> dict[str, float]:
    model = load(folder, device="cpu")
    wanted = [(name, key) for name in clips for key in CHANNELS] + [(name, "hiss") for name in list(clips)[::10]]
    vectors = {(name, key): model.embed(clips[name][key] / 32768) for name, key in wanted}
    rows = [line.split() for line in trials.read_text().splitlines()]
    is_target = np.array([label == "1" for label, _, _ in rows])
    figures = {}
    for channel in CHANNELS:
        scores = np.array([vectors[enrolled, "clean"] @ vectors[tested, channel] for _, enrolled, tested in rows])
        figures[channel] = error_rates(scores, is_target).eer
    cosines = [vectors[name, "clean"] @ vectors[name, key] for name, key in wanted if key == "hiss"]
    return figures | {"self_cosine": float(np.mean(cosines))}


def with_ratios(figures: dict[str, float]) -> dict[str, object]:
    return figures | {"to_clean": {channel: figures[channel] / figures["clean"] for channel in CHANNELS[1:]}}


def train_and_measure(options: argparse.Namespace, clips: dict[str, dict[str, np.ndarray]], runs: Path) -> None:
    trials = options.data / "trials.txt"
    budget = f"--steps={options.steps}" if options.steps else f"--minutes={options.minutes}"
    results = []
    for seed in options.seeds:
        run = runs / f"seed{seed}"
        flags = [budget, f"--seed={seed}", "--device=cpu", *(f"--set={setting}" for setting in options.set)]
        flags += [f"--init={options.init}"] if options.init else []
        trained, _ = wavesmith("train", "speaker", options.data / "train", "--out", run, *flags)
        whole, _ = wavesmith("evaluate", run, options.data / "test", "--trials", trials)
        results.append(measure(run, clips, trials) | {"whole_clips": whole["eer"], "steps": trained["steps"]})
        report(seed=seed, **with_ratios(results[-1]))
    means = {name: float(np.mean([result[name] for result in results])) for name in results[0]}
    report(seeds=options.seeds, **with_ratios(means))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("noise", type=Path, help="a folder of noise recordings, each over six seconds long")
    parser.add_argument("rooms", type=Path, help="a folder of impulse responses")
    parser.add_argument("--model", help="measure this one, and train nothing")
    parser.add_argument("--init", help="adapt this model, in place of training `fast`")
    parser.add_argument("--minutes", type=float, default=5)
    parser.add_argument("--steps", type=int, help="in place of --minutes")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="as for train")
    parser.add_argument("--out", type=Path, help="keep the runs in this new folder")
    options = parser.parse_args()
    clips = versions(options.data / "test", options.noise, options.rooms)
    if options.model:
        report(model=options.model, **with_ratios(measure(options.model, clips, options.data / "trials.txt")))
    else:
        with tempfile.TemporaryDirectory() as scratch:
            train_and_measure(options, clips, options.out or Path(scratch))
