"""Classifier benchmarks. Run them on idle cores."""

import argparse
import csv
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from common import allow_speechbrain, report, wavesmith
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from wavesmith.data.corpus import load_corpus
from wavesmith.nn.devices import pick_precision
from wavesmith.tasks.classifier.spectrum import SpectrumModel


def held_out(data: Path, run: Path, preset: str, minutes: float, baseline: bool) -> None:
    """DATA holds train/, valid/ and test/, with files named GROUP_*."""
    options = ["--valid", data / "valid", "--preset", preset, "--minutes", minutes, "--group-pattern=^(.*?)_"]
    trained, peak_gb = wavesmith("train", "classifier", data / "train", "--out", run, "--device=cpu", *options)
    tested, _ = wavesmith("evaluate", run, data / "test")
    figures = {name: tested[name] for name in ("accuracy", "accuracy_interval", "macro_f1", "calibration_error")}
    report(model=preset, **figures, validation=trained["accuracy"], steps=trained["steps"], peak_gb=peak_gb)
    if baseline:
        accuracy = xvector_accuracy(data, minutes)
        report(model="x-vector", accuracy=accuracy, error_ratio=(1 - tested["accuracy"]) / (1 - accuracy))


def xvector_accuracy(data: Path, minutes: float) -> float:
    """SpeechBrain's x-vector modules on decoded batches of 32 x 1 s, with one rate cycle fitted to the time."""
    allow_speechbrain()
    from speechbrain.lobes.features import Fbank
    from speechbrain.lobes.models.Xvector import Classifier, Xvector

    torch.manual_seed(0)
    training = load_corpus(data / "train")
    test = load_corpus(data / "test")
    random = np.random.default_rng(0)
    names, labels = np.unique([recording.label for recording in training.recordings], return_inverse=True)
    features = Fbank(n_mels=24)
    network = torch.nn.Sequential(Xvector(in_channels=24), Classifier([None, None, 512], out_neurons=len(names)))
    optimiser = torch.optim.Adam(network.parameters())

    def log_probabilities(waveforms: np.ndarray) -> torch.Tensor:
        bands = features(torch.from_numpy(waveforms).float())
        with torch.autocast("cpu", torch.bfloat16, pick_precision("auto", bands.device) == torch.bfloat16):
            return network(bands - bands.mean(1, keepdim=True))[:, 0].float()

    started = time.perf_counter()
    while (progress := (time.perf_counter() - started) / (60 * minutes)) < 1:
        optimiser.param_groups[0]["lr"] = 1e-3 * min(progress / 0.1, (1 - progress) / 0.9)
        indices = random.integers(len(training), size=32)
        outputs = log_probabilities(training.random_crops(indices, 16000, random))
        optimiser.zero_grad()
        torch.nn.functional.nll_loss(outputs, torch.from_numpy(labels[indices])).backward()
        optimiser.step()
    network.eval()
    with torch.no_grad():
        chunks = np.array_split(np.arange(len(test)), 20)
        predicted = torch.cat([log_probabilities(test.random_crops(c, 16000, random)) for c in chunks]).argmax(1)
    return float(np.mean(names[predicted.numpy()] == [recording.label for recording in test.recordings]))


def cross_validated(data: Path, run: Path, preset: str, minutes: float, baseline: bool) -> None:
    """DATA is a manifest with groups. The baseline is logistic regression on log-mel statistics, on the same folds."""
    options = ["--folds=5", "--preset", preset, "--minutes", minutes, "--device=cpu"]
    result, _ = wavesmith("train", "classifier", data, "--out", run, *options)
    names = ("accuracy", "accuracy_interval", "accuracy_mean", "accuracy_deviation", "macro_f1", "calibration_error")
    report(model=preset, **{name: result[name] for name in names})
    if baseline:
        corpus = load_corpus(data)
        describe = SpectrumModel(2, corpus.rate).describe
        with (run / "predictions.csv").open(encoding="utf-8") as file:
            folds = PredefinedSplit([int(row["fold"]) for row in csv.DictReader(file)])
        rows = np.array(
            [describe(torch.tensor(corpus.samples(i)).float()[None])[0].numpy() for i in range(len(corpus))]
        )
        labels = np.array([recording.label for recording in corpus.recordings])
        regression = make_pipeline(StandardScaler(), LogisticRegression(max_iter=2000))
        accuracy = float(np.mean(cross_val_predict(regression, rows, labels, cv=folds) == labels))
        report(model="logistic regression", accuracy=accuracy, error_ratio=(1 - result["accuracy"]) / (1 - accuracy))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("held-out", "folds"))
    parser.add_argument("data", type=Path)
    parser.add_argument("--preset", default="fast")
    parser.add_argument("--minutes", type=float, default=2)
    parser.add_argument("--no-baseline", action="store_true")
    parser.add_argument("--out", type=Path, help="keep the run in this new folder")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        measure = held_out if options.what == "held-out" else cross_validated
        measure(options.data, options.out or Path(scratch), options.preset, options.minutes, not options.no_baseline)
