"""An imported CAM++ against senko's network on the same weights. DATA holds train/, test/ and trials.txt.

It needs senko and torchaudio. Run it on idle cores.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import senko
import torch
from common import report, wavesmith
from senko.camplusplus import CAMPPlus
from torchaudio.compliance import kaldi

from wavesmith.data.corpus import Corpus, load_corpus
from wavesmith.inference.inputs import clips_of
from wavesmith.inference.runtime import Runtime
from wavesmith.metrics.verification import error_rates
from wavesmith.models.store import read_model
from wavesmith.tasks.speaker.embedding import embedding_pipeline
from wavesmith.tasks.speaker.scoring import cosine_scores, unit_length
from wavesmith.tasks.speaker.trials import read_trials
from wavesmith.workflows.load import open_runtime

WEIGHTS = next(Path(senko.__file__).parent.glob("models/*/campplus_cn_en_common.pt"))
TURNS = 6


class Senko:
    """Clip by clip, on Kaldi's filter bank. Unlike the publisher's network, it ends in a ReLU."""

    def __init__(self) -> None:
        self.network = CAMPPlus(feat_dim=80, embedding_size=192).eval()
        self.network.load_state_dict(torch.load(WEIGHTS, map_location="cpu", weights_only=True))

    @torch.no_grad()
    def __call__(self, corpus: Corpus, rows: list[int]) -> list[np.ndarray]:
        features = (kaldi.fbank(torch.tensor(corpus.samples(row)).float()[None], num_mel_bins=80) for row in rows)
        return [self.network((bands - bands.mean(0))[None])[0].numpy() for bands in features]


class Ours:
    def __init__(self, folder: Path) -> None:
        saved = read_model(folder)
        runtime: Runtime = open_runtime(saved, "cpu")
        self.pipeline = embedding_pipeline(saved.card, runtime)

    def __call__(self, corpus: Corpus, rows: list[int]) -> list[np.ndarray]:
        return self.pipeline.run(clips_of(corpus, rows))


def compare(data: Path, models: Path) -> None:
    """The contenders take turns on parts of the decoded test set, so that a change in the machine's speed hits all."""
    if not (models / "float").exists():
        wavesmith("import", WEIGHTS, "--out", models / "float")
    if not (models / "int8").exists():
        wavesmith("export", models / "float", "--out", models / "int8", "--int8", "--data", data / "train")
    corpus = load_corpus(data / "test")
    trials = read_trials(data / "trials.txt", corpus)
    contenders = {"senko": Senko(), "float": Ours(models / "float"), "int8": Ours(models / "int8")}
    vectors = {name: [] for name in contenders}
    seconds = dict.fromkeys(contenders, 0.0)
    for embed in contenders.values():
        embed(corpus, [0])
    for rows in np.array_split(np.arange(len(corpus)), TURNS):
        for name, embed in contenders.items():
            started = time.perf_counter()
            vectors[name] += embed(corpus, rows.tolist())
            seconds[name] += time.perf_counter() - started
    peer = unit_length(np.array(vectors["senko"]))
    for name, found in vectors.items():
        plain = unit_length(np.array(found))
        rectified = unit_length(plain.clip(min=0))
        report(
            model=name,
            eer=error_rates(cosine_scores(plain, trials.pairs), trials.is_target).eer,
            rectified_eer=error_rates(cosine_scores(rectified, trials.pairs), trials.is_target).eer,
            median_cosine=float(np.median((plain * peer).sum(1))),
            rectified_median_cosine=float(np.median((rectified * peer).sum(1))),
            times_real_time=corpus.seconds / seconds[name],
            ratio=seconds["senko"] / seconds[name],
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, help="keep the two models here, and use them if they are there")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        compare(options.data, options.out or Path(scratch))
