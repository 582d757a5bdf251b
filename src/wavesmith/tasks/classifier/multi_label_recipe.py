"""The recipe for clips with any number of labels."""

import numpy as np
from scipy.special import expit, log_expit

from wavesmith.data.corpus import Corpus
from wavesmith.data.labels import label_matrix, labels_of, unchecked_warnings
from wavesmith.data.splits import group_ids
from wavesmith.engine.recipe import Metrics
from wavesmith.metrics.linear_head import LinearHead, logistic_head, standardisation
from wavesmith.metrics.multi_label import crossed_thresholds, fit_thresholds
from wavesmith.tasks.classifier.assessment import Assessment
from wavesmith.tasks.classifier.recipe import CLIPS_SHARE, ClassifierRecipe
from wavesmith.tasks.common.frozen_encoder import FrozenEncoder

_FEWEST_PROBE_CLIPS = 200
_MOST_PROBE_CLIPS = 20_000
_FEATURES_A_PENALTY = 100


class MultiLabelRecipe(ClassifierRecipe):
    def validate(self, step: int) -> Metrics:
        logits = self.mean_outputs(self.objective.model, self.validation, self.window_seconds).astype(float)
        truth = self.truth[:, : len(self.labels)]
        probabilities = expit(logits)
        crossed = crossed_thresholds(probabilities, truth, group_ids(self.validation))
        return {
            "loss": float(-log_expit(np.where(truth, logits, -logits)).mean()),
            **self._judge(Assessment.of(self.validation, self.labels, probabilities, crossed)),
            "thresholds": dict(zip(self.labels, fit_thresholds(probabilities, truth).tolist(), strict=True)),
        }

    def _number_labels(self) -> list[str]:
        self.labels = all_labels(self.training)
        self.classes = label_matrix(self.training, self.labels)[0].astype(np.float32)
        self.truth, _, warnings = label_matrix(self.validation, self.labels)
        if bare := int((self.classes.sum(1) == 0).sum()):
            warnings.append(f"{bare:,} training clips have no label, and count as examples of none.")
        return warnings + unchecked_warnings(self.labels, np.flatnonzero(self.truth.any(0)))

    def _weights(self) -> tuple[np.ndarray, np.ndarray]:
        """A clip is drawn as its rarest label is. Having none counts as a label."""
        has = np.column_stack([self.classes, self.classes.sum(1) == 0])
        return (has * has.sum(0).clip(min=1) ** -self.settings.loss.balance).max(1), np.ones(len(self.labels))

    def _probe_head(self, encoder: FrozenEncoder, audio_seconds: float) -> LinearHead:
        affordable = CLIPS_SHARE * audio_seconds / self.training.seconds * len(self.training)
        count = int(np.clip(affordable, _FEWEST_PROBE_CLIPS, _MOST_PROBE_CLIPS))
        # The clips of rare labels come first.
        lots = np.random.default_rng(0).exponential(size=len(self.training)) / self._weights()[0]
        rows = np.sort(np.argsort(lots)[:count])
        vectors = encoder.vectors(self.training.select(rows))
        return self.world.from_main(lambda: _regressions(vectors, self.classes[rows], self.settings.probe.penalty))


def all_labels(corpus: Corpus) -> list[str]:
    return corpus.ordered(label for recording in corpus.recordings for label in labels_of(recording.label))


def _regressions(vectors: np.ndarray, truth: np.ndarray, penalty: float) -> LinearHead:
    """A logistic regression for each label. One that all the clips have, or none, gets only its odds."""
    odds = (truth.sum(0) + 0.5) / (len(truth) - truth.sum(0) + 0.5)
    head = LinearHead(*standardisation(vectors), np.zeros((len(odds), vectors.shape[1])), np.log(odds))
    for label in np.flatnonzero(truth.std(0)):
        one = logistic_head(vectors, truth[:, label], penalty=penalty * vectors.shape[1] / _FEATURES_A_PENALTY)
        head.weight[label] = one.weight[1] - one.weight[0]
        head.bias[label] = one.bias[1] - one.bias[0]
    return head
