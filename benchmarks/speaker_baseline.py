"""The speaker baseline: SpeechBrain's ECAPA-512 on decoded batches of 32 x 2 s, with no augmentation."""

import time
from pathlib import Path

import numpy as np
import torch
from common import allow_speechbrain

from wavesmith.data.corpus import load_corpus
from wavesmith.metrics.verification import error_rates
from wavesmith.nn.devices import pick_precision
from wavesmith.tasks.speaker.scoring import cosine_scores, unit_length
from wavesmith.tasks.speaker.trials import read_trials

BATCH = 32
SECONDS = 2


class Baseline:
    def __init__(self, data: Path) -> None:
        allow_speechbrain()
        from speechbrain.lobes.features import Fbank
        from speechbrain.lobes.models.ECAPA_TDNN import ECAPA_TDNN, Classifier
        from speechbrain.nnet.losses import AdditiveAngularMargin, LogSoftmaxWrapper

        torch.manual_seed(0)
        self.corpus = load_corpus(data)
        self.random = np.random.default_rng(0)
        names, self.labels = np.unique([recording.label for recording in self.corpus.recordings], return_inverse=True)
        self.features = Fbank(n_mels=80)
        self.encoder = ECAPA_TDNN(80, channels=[512, 512, 512, 512, 1536], lin_neurons=192)
        self.head = Classifier(192, out_neurons=len(names))
        self.loss = LogSoftmaxWrapper(AdditiveAngularMargin(margin=0.2, scale=30))
        self.optimiser = torch.optim.Adam([*self.encoder.parameters(), *self.head.parameters()], weight_decay=2e-6)
        self.bfloat16 = False
        if pick_precision("auto", torch.device("cpu")) == torch.bfloat16:  # elsewhere it is the slower
            in_float32 = self.throughput(2)
            self.bfloat16 = True
            self.bfloat16 = self.throughput(2) > in_float32

    def encode(self, waveforms: np.ndarray) -> torch.Tensor:
        features = self.features(torch.from_numpy(waveforms.astype(np.float32)))
        with torch.autocast("cpu", torch.bfloat16, self.bfloat16):
            return self.encoder(features - features.mean(1, keepdim=True)).float()

    def step(self, rate: float) -> None:
        indices = self.random.choice(len(self.corpus), BATCH, p=self.corpus.lengths / self.corpus.lengths.sum())
        embeddings = self.encode(self.corpus.random_crops(indices, SECONDS * 16000, self.random))
        self.optimiser.zero_grad()
        self.loss(self.head(embeddings), torch.from_numpy(self.labels[indices])[:, None]).backward()
        self.optimiser.param_groups[0]["lr"] = rate
        self.optimiser.step()

    def throughput(self, steps: int) -> float:
        """Seconds of audio trained a second, after one step to warm up."""
        self.step(1e-8)
        started = time.perf_counter()
        for _ in range(steps):
            self.step(1e-8)
        return steps * BATCH * SECONDS / (time.perf_counter() - started)

    def train(self, minutes: float) -> int:
        """One triangular cycle of the rate, fitted to the time. Returns the steps made."""
        started = time.perf_counter()
        steps = 0
        while (progress := (time.perf_counter() - started) / (60 * minutes)) < 1:
            self.step(1e-8 + 1e-3 * (1 - abs(2 * progress - 1)))
            steps += 1
        return steps

    @torch.no_grad()
    def eer(self, data: Path, trial_list: Path) -> float:
        """By cosine, after subtracting the mean embedding of some training recordings."""
        self.encoder.eval()
        test = load_corpus(data)
        some = self.random.choice(len(self.corpus), 50, replace=False)
        mean = np.mean([self.encode(self.corpus.samples(index)[None])[0, 0].numpy() for index in some], axis=0)
        embeddings = np.array([self.encode(test.samples(index)[None])[0, 0].numpy() for index in range(len(test))])
        trials = read_trials(trial_list, test)
        return error_rates(cosine_scores(unit_length(embeddings - mean), trials.pairs), trials.is_target).eer
