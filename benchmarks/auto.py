"""The classifier's preset auto, against a logistic regression on a released encoder. Run it on idle cores.

`folds` takes a manifest with groups. `held-out` takes a folder with train/ and test/, whose files are named GROUP_*.
For those two, the regression is on Whisper tiny. `several` takes a manifest with several labels a clip, and
EfficientAT's mn04_as.onnx, on which the regression is fitted and which auto gets as a candidate.
"""

import argparse
import csv
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import torch
from common import report, wavesmith
from scipy.signal import butter, sosfilt
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MultiLabelBinarizer, StandardScaler
from transformers import WhisperFeatureExtractor, WhisperModel

from wavesmith.audio.synthetic import write_wav
from wavesmith.data.corpus import Corpus, load_corpus
from wavesmith.data.labels import labels_of
from wavesmith.data.recording import ReadOptions
from wavesmith.files import write_csv
from wavesmith.inference.onnx_runtime import open_session
from wavesmith.nn.frontends.efficientat import EfficientAtSettings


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
    megabytes = sum(row["megabytes"] for row in candidates if row["weight"])
    return result, {
        "blend": blend,
        "megabytes": megabytes,
        "command_seconds": time.perf_counter() - started,
        "peak_gb": peak_gb,
    }


def folds_of(run: Path) -> PredefinedSplit:
    with (run / "predictions.csv").open(encoding="utf-8") as file:
        return PredefinedSplit([int(row["fold"]) for row in csv.DictReader(file)])


def cross_validated(options: argparse.Namespace, runs: Path) -> list[dict[str, float]]:
    """Each fold is a whole selection of its own. The folds are the same for every seed, and for the peer."""
    table, labels = whisper_table(load_corpus(options.data))
    results = []
    for seed in options.seeds:
        result, facts = train(options.data, runs / f"seed{seed}", seed, options.minutes, "--folds=5", *options.flags)
        folds = folds_of(runs / f"seed{seed}")
        peer = float(np.mean(cross_val_predict(regression(), table, labels, cv=folds) == labels))
        results.append({"accuracy": result["accuracy"], "peer": peer})
        report(seed=seed, **results[-1], interval=result["accuracy_interval"], **facts)
    return results


def held_out(options: argparse.Namespace, runs: Path) -> list[dict[str, float]]:
    """With --clips or --speakers, each seed draws its own. The test clips are also heard by another microphone."""
    whole = load_corpus(options.data / "train")
    labels = np.array([recording.label for recording in whole.recordings])
    test = load_corpus(options.data / "test")
    tests = {"": options.data / "test", "other_microphone_": by_another_microphone(test, runs / "microphone")}
    test_tables = {name: whisper_table(load_corpus(folder)) for name, folder in tests.items()}
    results = []
    for seed in options.seeds:
        shuffled = np.random.default_rng(seed).permutation(len(whole))
        if options.speakers:
            shuffled = shuffled[of_few_speakers(whole, options.speakers, seed)[shuffled]]
        drawn = [shuffled[labels[shuffled] == label][: options.clips] for label in np.unique(labels)]
        corpus = whole.select(np.sort(np.concatenate(drawn)))
        data = options.data / "train"
        # With few speakers, auto is told no groups, which is when its cross-validation is easiest to fool.
        flags = ["--set=data.name_field=none" if options.speakers else "--group-pattern=^(.*?)_", *options.flags]
        if options.clips or options.speakers:
            data = runs / f"seed{seed}.csv"
            write_csv(data, ("path", "label"), ((r.path, r.label) for r in corpus.recordings))
        else:
            flags.append(f"--valid={options.data / 'valid'}")
        _, facts = train(data, runs / f"seed{seed}", seed, options.minutes, *flags)
        peer = regression().fit(*whisper_table(corpus))
        results.append({})
        for name, folder in tests.items():
            tested, _ = wavesmith("evaluate", runs / f"seed{seed}", folder)
            results[-1] |= {f"{name}accuracy": tested["accuracy"], f"{name}peer": peer.score(*test_tables[name])}
        report(seed=seed, clips=len(corpus), **results[-1], **facts)
    return results


def of_few_speakers(corpus: Corpus, count: int, seed: int) -> np.ndarray:
    """Which clips are of `count` speakers, drawn from the twenty who have the most."""
    speakers = [Path(recording.path).name.partition("_")[0] for recording in corpus.recordings]
    commonest = [speaker for speaker, _ in Counter(speakers).most_common(20)]
    return np.isin(speakers, np.random.default_rng(seed).choice(commonest, count, replace=False))


def by_another_microphone(corpus: Corpus, folder: Path) -> Path:
    """A simulated one: the telephone band, hiss 20 dB down, and a tenth of the gain."""
    band = butter(2, [300, 3400], "bandpass", fs=corpus.rate, output="sos")
    random = np.random.default_rng(0)
    for index, recording in enumerate(corpus.recordings):
        samples = sosfilt(band, corpus.samples(index).astype(float))
        samples += 0.1 * samples.std() * random.standard_normal(len(samples))
        write_wav(folder / recording.label / f"{index}.wav", 0.1 * samples)
    return folder


def efficientat_table(corpus: Corpus, graph: Path) -> np.ndarray:
    """By onnxruntime: the embedding of each whole clip, as it was recorded."""
    session = open_session(onnx.load(graph).SerializeToString())
    rows = []
    for index in range(len(corpus)):
        bands, _ = EfficientAtSettings().build()(torch.from_numpy(corpus.samples(index).astype(np.float32))[None])
        rows.append(session.run(["features"], {"spec": bands.mT[None].contiguous().numpy()})[0].ravel())
    return np.array(rows)


def several_labels(options: argparse.Namespace, runs: Path) -> list[dict[str, float]]:
    """The mean over labels of the average precision, on the predictions of all five folds together."""
    corpus = load_corpus(options.data, ReadOptions(sample_rate=32_000))
    table = efficientat_table(corpus, options.efficientat)
    truth = MultiLabelBinarizer().fit_transform(labels_of(recording.label) for recording in corpus.recordings)
    wavesmith("import", options.efficientat, "--config=efficientat", "--out", runs / "mn04")
    flags = ["--folds=5", "--set=output.multi_label=true", f"--init={runs / 'mn04'}", *options.flags]
    results = []
    for seed in options.seeds:
        result, facts = train(options.data, runs / f"seed{seed}", seed, options.minutes, *flags)
        peer = OneVsRestClassifier(regression())
        scores = cross_val_predict(peer, table, truth, cv=folds_of(runs / f"seed{seed}"), method="predict_proba")
        own = np.mean([figures["average_precision"] for figures in result["classes"].values()])
        results.append({"average_precision": float(own), "peer": float(average_precision_score(truth, scores))})
        report(seed=seed, **results[-1], macro_f1=result["macro_f1"], **facts)
    return results


MEASURES = {"held-out": held_out, "folds": cross_validated, "several": several_labels}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=MEASURES)
    parser.add_argument("data", type=Path)
    parser.add_argument("--minutes", type=float, default=1)
    parser.add_argument("--clips", type=int, help="held-out: train on this many of each label, and leave out valid/")
    parser.add_argument("--speakers", type=int, help="held-out: train on this many speakers, and leave out valid/")
    parser.add_argument("--efficientat", type=Path, help="several: the file mn04_as.onnx")
    parser.add_argument("--flag", action="append", default=[], dest="flags", help="passed on to train")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--out", type=Path, help="keep the runs in this new folder")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        results = MEASURES[options.what](options, options.out or Path(scratch))
    report(seeds=options.seeds, **{name: float(np.mean([result[name] for result in results])) for name in results[0]})
