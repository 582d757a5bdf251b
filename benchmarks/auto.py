"""The classifier's preset auto, against a logistic regression on Whisper tiny. Run it on idle cores.

`folds` takes a manifest with groups. `held-out` takes a folder with train/ and test/, whose files are named GROUP_*.
"""

import argparse
import csv
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from common import report, wavesmith
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from transformers import WhisperFeatureExtractor, WhisperModel

from wavesmith.data.corpus import Corpus, load_corpus
from wavesmith.files import write_csv


@torch.no_grad()
def whisper_table(corpus: Corpus) -> tuple[np.ndarray, np.ndarray]:
    """By `transformers`: each layer's mean over the clip's own length, and the labels."""
    encoder = WhisperModel.from_pretrained("openai/whisper-tiny").encoder.eval()
    extractor = WhisperFeatureExtractor.from_pretrained("openai/whisper-tiny")
    rows = []
    for index in range(len(corpus)):
        samples = corpus.samples(index).astype(np.float32)
        samples = np.pad(samples, (0, max(0, 16_000 - len(samples))))
        bands = extractor(samples, sampling_rate=16_000, padding="longest", return_tensors="pt").input_features
        tokens = torch.nn.functional.gelu(encoder.conv2(torch.nn.functional.gelu(encoder.conv1(bands)))).mT
        tokens = tokens + encoder.embed_positions.weight[: tokens.shape[1]]
        means = []
        for layer in encoder.layers:
            tokens = layer(tokens, None)
            means.append(tokens[0].mean(0))
        rows.append(torch.cat(means).numpy())
    return np.array(rows), np.array([recording.label for recording in corpus.recordings])


def regression() -> Pipeline:
    return make_pipeline(StandardScaler(), LogisticRegression(C=0.1, max_iter=500))


def train(data: Path, run: Path, seed: int, minutes: float, *flags: str) -> tuple[dict, dict]:
    started = time.perf_counter()
    budget = [f"--minutes={minutes}", f"--seed={seed}", "--device=cpu"]
    result, peak_gb = wavesmith("train", "classifier", data, "--out", run, "--preset=auto", *budget, *flags)
    candidates = result.get("validation", result)["candidates"]
    blend = [f"{row['name']} ({row['method']})" for row in candidates if row["weight"]]
    return result, {"blend": blend, "command_seconds": time.perf_counter() - started, "peak_gb": peak_gb}


def cross_validated(options: argparse.Namespace, runs: Path) -> list[dict[str, float]]:
    """Each fold is a whole selection of its own. The folds are the same for every seed, and for the peer."""
    table, labels = whisper_table(load_corpus(options.data))
    results = []
    for seed in options.seeds:
        result, facts = train(options.data, runs / f"seed{seed}", seed, options.minutes, "--folds=5")
        with (runs / f"seed{seed}/predictions.csv").open(encoding="utf-8") as file:
            folds = PredefinedSplit([int(row["fold"]) for row in csv.DictReader(file)])
        peer = float(np.mean(cross_val_predict(regression(), table, labels, cv=folds) == labels))
        results.append({"accuracy": result["accuracy"], "peer": peer})
        report(seed=seed, **results[-1], interval=result["accuracy_interval"], **facts)
    return results


def held_out(options: argparse.Namespace, runs: Path) -> list[dict[str, float]]:
    """With --clips, each seed draws its own."""
    whole = load_corpus(options.data / "train")
    labels = np.array([recording.label for recording in whole.recordings])
    test_table = whisper_table(load_corpus(options.data / "test"))
    results = []
    for seed in options.seeds:
        shuffled = np.random.default_rng(seed).permutation(len(whole))
        drawn = [shuffled[labels[shuffled] == label][: options.clips] for label in np.unique(labels)]
        corpus = whole.select(np.sort(np.concatenate(drawn)))
        data = options.data / "train"
        flags = ["--group-pattern=^(.*?)_"]
        if options.clips:
            data = runs / f"seed{seed}.csv"
            write_csv(data, ("path", "label"), ((r.path, r.label) for r in corpus.recordings))
        else:
            flags.append(f"--valid={options.data / 'valid'}")
        _, facts = train(data, runs / f"seed{seed}", seed, options.minutes, *flags)
        tested, _ = wavesmith("evaluate", runs / f"seed{seed}", options.data / "test")
        peer = regression().fit(*whisper_table(corpus)).score(*test_table)
        results.append({"accuracy": tested["accuracy"], "peer": peer})
        report(seed=seed, **results[-1], interval=tested["accuracy_interval"], **facts)
    return results


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("held-out", "folds"))
    parser.add_argument("data", type=Path)
    parser.add_argument("--minutes", type=float, default=1)
    parser.add_argument("--clips", type=int, help="held-out: train on this many of each label, and leave out valid/")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--out", type=Path, help="keep the runs in this new folder")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        measure = held_out if options.what == "held-out" else cross_validated
        results = measure(options, options.out or Path(scratch))
    report(seeds=options.seeds, **{name: float(np.mean([result[name] for result in results])) for name in results[0]})
