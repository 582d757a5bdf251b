"""Large-margin fine-tuning, against controls that train on for the same steps. The figures are EERs.

DATA holds librispeech/, commands/, noise/ and rir/. One `fast` model is fine-tuned in every way, once for each seed,
and each run's last step is measured. Runs of one seed and preset see the same batches, with the same augmentation.
"""

import argparse
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from channels import CHANNELS, recordings, versions
from common import last_weights, report
from scipy import stats

import wavesmith
from wavesmith.files import read_json
from wavesmith.metrics.verification import error_rates
from wavesmith.tasks.speaker.network import SpeakerNetwork
from wavesmith.tasks.speaker.settings import SpeakerSettings

MARGINS = (0.2, 0.5)
RATES = (1e-4, 1e-3)


class Tests:
    """LibriSpeech's trials through each channel, and all pairs of Speech Commands' one-second test clips."""

    def __init__(self, data: Path) -> None:
        self.clips = versions(data / "librispeech/test", data / "noise", data / "rir")
        rows = {name: row for row, name in enumerate(self.clips)}
        trials = [line.split() for line in (data / "librispeech/trials.txt").read_text().splitlines()]
        self.is_target = np.array([label == "1" for label, _, _ in trials])
        self.enrolled, self.tested = np.array([(rows[enrolled], rows[tested]) for _, enrolled, tested in trials]).T
        self.words = recordings(data / "commands/test")
        speakers = np.array([Path(name).name.partition("_")[0] for name in self.words])
        self.word_pairs = np.triu_indices(len(speakers), 1)
        self.same_speaker = np.equal.outer(speakers, speakers)[self.word_pairs]

    @torch.no_grad()
    def measure(self, run: Path) -> dict[str, float]:
        network = SpeakerNetwork(SpeakerSettings(**read_json(run / "run.json")["settings"])).eval()
        weights = last_weights(run)
        own = [name for name in weights if name.startswith("model.")]
        network.load_state_dict({name.removeprefix("model."): weights[name] for name in own})

        def embed(samples: np.ndarray) -> np.ndarray:
            return network(torch.from_numpy(samples).float()[None])[0].numpy()

        vectors = {key: np.array([embed(clip[key] / 32768) for clip in self.clips.values()]) for key in CHANNELS}
        figures = {}
        for channel in CHANNELS:
            scores = (vectors["clean"][self.enrolled] * vectors[channel][self.tested]).sum(1)
            figures[channel] = error_rates(scores, self.is_target).eer
        words = np.array([embed(samples) for samples in self.words.values()])
        return figures | {"words": error_rates((words @ words.T)[self.word_pairs], self.same_speaker).eer}


def compare(options: argparse.Namespace, folder: Path) -> None:
    tests = Tests(options.data)

    def train(name: str, settings: dict, **training: object) -> dict[str, float]:
        settings = settings | {"validation.count": 1}
        wavesmith.train("speaker", options.data / "librispeech/train", out=folder / name, settings=settings, **training)
        figures = tests.measure(folder / name)
        report(run=name, **figures)
        return figures

    train("base", {}, steps=options.base_steps)
    train("back-end-only", {}, init=folder / "base", preset="large-margin", steps=0)
    results = defaultdict(list)
    for seed in range(options.seeds):
        tuning = {"init": folder / "base", "steps": options.steps, "seed": seed}
        results["fast"].append(train(f"fast-{seed}", {}, preset="fast", **tuning))
        for rate in RATES:
            for margin in MARGINS:
                name = f"margin-{margin}-rate-{rate}"
                settings = {"loss.margin": margin, "optimiser.rate": rate}
                results[name].append(train(f"{name}-{seed}", settings, preset="large-margin", **tuning))

    by_seed = {name: {test: np.array([run[test] for run in own]) for test in own[0]} for name, own in results.items()}
    for name, figures in by_seed.items():
        report(mean_of=name, **{test: errors.mean() for test, errors in figures.items()})
    for rate in RATES:
        control, large = (by_seed[f"margin-{margin}-rate-{rate}"] for margin in MARGINS)
        intervals = {test: list(stats.ttest_rel(large[test], control[test]).confidence_interval()) for test in large}
        report(rate=rate, interval_over_seeds_of="large margin less control", **intervals)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--base-steps", type=int, default=1200)
    parser.add_argument("--steps", type=int, default=60, help="of each fine-tuning")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--out", type=Path, help="keep the runs in this folder, and resume those that are there")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        compare(arguments, arguments.out or Path(scratch))
