"""GE2E benchmarks. DATA holds train/, test/ and trials.txt. Run them on idle cores."""

import argparse
import os
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from common import records, report, resemblyzer, wavesmith

from wavesmith import import_model, load
from wavesmith.data.corpus import load_corpus
from wavesmith.metrics.verification import error_rates
from wavesmith.tasks.speaker.scoring import cosine_scores
from wavesmith.tasks.speaker.trials import read_trials


def released(data: Path, scratch: Path) -> None:
    """Resemblyzer's weights in both packages: agreement, EER, and the time to embed files with nothing cached."""
    peer = resemblyzer()
    files = sorted((data / "test").rglob("*.opus"))
    threads = torch.get_num_threads()
    import_model(Path(peer.__file__).parent, out=scratch / "model")
    model = load(scratch / "model", device="cpu")
    encoder = peer.VoiceEncoder("cpu", verbose=False)
    os.environ["WAVESMITH_CACHE"] = str(scratch / "cache")

    def theirs(paths: list[Path], count: int) -> tuple[float, np.ndarray]:
        torch.set_num_threads(count)
        started = time.perf_counter()
        embeddings = np.array([encoder.embed_utterance(peer.preprocess_wav(path)) for path in paths])
        return time.perf_counter() - started, embeddings

    model.embed(files[0]), theirs(files[:1], threads)
    started = time.perf_counter()
    by_id = model.embed_all(data / "test")
    seconds = time.perf_counter() - started
    best = min(range(1, threads + 1), key=lambda count: theirs(files[::20], count)[0])
    corpus = load_corpus(data / "test")
    their_seconds, expected = theirs([Path(recording.path) for recording in corpus.recordings], best)
    ours = np.array([by_id[r.id] for r in corpus.recordings])
    trials = read_trials(data / "trials.txt", corpus)
    eers = [error_rates(cosine_scores(vectors, trials.pairs), trials.is_target).eer for vectors in (ours, expected)]
    cosines = np.quantile((ours * expected).sum(1), [0, 0.5]).tolist()
    speeds = {"seconds": seconds, "peer_seconds": their_seconds, "peer_threads": best, "ratio": their_seconds / seconds}
    report(eer=eers[0], peer_eer=eers[1], least_cosine=cosines[0], median_cosine=cosines[1], **speeds)


def step(data: Path, scratch: Path, steps: int = 3) -> None:
    """A whole step of the preset, against a float32 nn.LSTM on ready features with the loss looped over speakers."""
    options = ["--preset=ge2e", f"--steps={steps + 1}", "--set=data.held_out_speakers=2", "--set=backend.crops=16"]
    wavesmith("train", "speaker", data / "train", "--out", scratch, "--device=cpu", *options)
    first, *_, last = (record for record in records(scratch) if record["kind"] == "train")
    ours = (last["seconds"] - first["seconds"]) / steps

    import librosa

    corpus = load_corpus(data / "train")
    random = np.random.default_rng(0)
    crops = corpus.random_crops(random.integers(len(corpus), size=640), 159 * 160, random).astype(np.float32)
    mels = librosa.feature.melspectrogram(y=crops, sr=16000, n_fft=400, hop_length=160, n_mels=40)
    features = torch.from_numpy(mels).mT.contiguous()
    lstm = torch.nn.LSTM(40, 256, 3, batch_first=True)
    linear = torch.nn.Linear(256, 256)
    line = torch.nn.Parameter(torch.tensor([10.0, -5.0]))
    parameters = [*lstm.parameters(), *linear.parameters(), line]
    optimiser = torch.optim.Adam(parameters, 1e-4)
    times = []
    for _ in range(steps):
        started = time.perf_counter()
        embeddings = F.normalize(linear(lstm(features)[1][0][-1]).relu()).view(64, 10, -1)
        centroids = F.normalize(embeddings.mean(1))
        loss = 0
        for speaker, own in enumerate(embeddings):
            cosines = own @ centroids.T
            cosines[:, speaker] = F.cosine_similarity(own, own.sum(0) - own)
            loss += F.cross_entropy(line[0] * cosines + line[1], torch.full((10,), speaker)) / 64
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(parameters, 3)
        optimiser.step()
        times.append(time.perf_counter() - started)
    report(seconds=ours, baseline_seconds=min(times), ratio=min(times) / ours)


def accuracy(data: Path, scratch: Path, minutes: float = 10) -> None:
    """The preset's EER, untrained and trained."""
    for budget in ("--steps=0", f"--minutes={minutes}"):
        run = scratch / budget.strip("-")
        trained, peak_gb = wavesmith("train", "speaker", data / "train", "--out", run, "--preset=ge2e", budget)
        tested, _ = wavesmith("evaluate", run, data / "test", "--trials", data / "trials.txt")
        report(steps=trained["steps"], eer=tested["eer"], eer_interval=tested["eer_interval"], peak_gb=peak_gb)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("released", "step", "accuracy"))
    parser.add_argument("data", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        globals()[options.what](options.data, Path(folder))
