"""The recipe for clips with any number of labels."""

import numpy as np
import torch
from scipy.special import expit, log_expit

from wavesmith.data.corpus import Corpus
from wavesmith.data.labels import label_matrix, labels_of, unchecked_warnings
from wavesmith.data.splits import group_ids
from wavesmith.engine.recipe import FirstFit, Metrics
from wavesmith.errors import WavesmithError
from wavesmith.metrics.multi_label import crossed_thresholds, fit_thresholds
from wavesmith.models.store import SavedModel
from wavesmith.tasks.classifier.assessment import Assessment
from wavesmith.tasks.classifier.recipe import ClassifierRecipe, DataNotes
from wavesmith.tasks.classifier.settings import ClassifierSettings
from wavesmith.tasks.common.frozen_encoder import FrozenEncoder
from wavesmith.tasks.common.training_spec import Job
from wavesmith.tasks.common.transfer import keep_statistics

_PROBE_SHARE = 0.7
"""Of the budget, for a frozen encoder's features."""
_FEWEST_PROBE_CLIPS = 200
_MOST_PROBE_CLIPS = 20_000
_FEATURES_A_PENALTY = 100


class MultiLabelRecipe(ClassifierRecipe):
    def __init__(self, job: Job[ClassifierSettings], training: Corpus, validation: Corpus, notes: DataNotes) -> None:
        is_probe = job.settings.output.head == "probe"
        if is_probe and job.init is None:
            raise WavesmithError('output.head = "probe" is fitted to a trained encoder. Name a model with --init.')
        super().__init__(job, training, validation, notes)
        self.keeps_features = not job.stream
        if is_probe:
            keep_statistics(self.objective.model)
            if not (job.init and self._has_its_head(job.init)):
                self.first_fit = FirstFit(self._fit_head, makes_start=True, is_final=job.settings.tuned_layers == 0)

    def start_head(self, init: SavedModel) -> None:
        if self._has_its_head(init):
            head = self.objective.model.head
            head.load_state_dict({name: torch.from_numpy(init.weights[f"head.{name}"]) for name in head.state_dict()})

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

    def _has_its_head(self, init: SavedModel) -> bool:
        shapes = {name.removeprefix("head."): w.shape for name, w in init.weights.items() if name.startswith("head.")}
        own = {name: tuple(weight.shape) for name, weight in self.objective.model.head.state_dict().items()}
        return init.card.labels == self.labels and bool(init.card.thresholds) and shapes == own

    def _fit_head(self) -> None:
        settings = self.settings
        network = self.objective.model
        encoder = FrozenEncoder(network, settings, self.augmenter, self.window_seconds, self.world, self.keeps_features)
        count = _MOST_PROBE_CLIPS
        if settings.budget.minutes:
            affordable = _PROBE_SHARE * 60 * settings.budget.minutes / encoder.cost / self.training.seconds
            count = int(np.clip(affordable * len(self.training), _FEWEST_PROBE_CLIPS, count))
        # The clips of rare labels come first.
        lots = np.random.default_rng(0).exponential(size=len(self.training)) / self._weights()[0]
        rows = np.sort(np.argsort(lots)[:count])
        vectors = encoder.vectors(self.training.select(rows))
        head = self.world.from_main(lambda: _regressions(vectors, self.classes[rows], settings.probe.penalty))
        network.head.load_state_dict({name: torch.from_numpy(array) for name, array in head.items()})


def all_labels(corpus: Corpus) -> list[str]:
    return corpus.ordered(label for recording in corpus.recordings for label in labels_of(recording.label))


def _regressions(vectors: np.ndarray, truth: np.ndarray, penalty: float) -> dict[str, np.ndarray]:
    """A logistic regression for each label, as the weights of a probe's head."""
    from sklearn.linear_model import LogisticRegression

    mean = vectors.mean(0)
    scale = 1 / (vectors.std(0) + 1e-6)
    weight = np.zeros((truth.shape[1], len(mean)))
    bias = np.log((truth.sum(0) + 0.5) / (len(truth) - truth.sum(0) + 0.5))
    for label in np.flatnonzero(truth.std(0)):
        regression = LogisticRegression(C=_FEATURES_A_PENALTY / (penalty * len(mean)), max_iter=200, tol=1e-3)
        regression.fit((vectors - mean) * scale, truth[:, label])
        weight[label] = regression.coef_[0]
        bias[label] = regression.intercept_[0]
    return {"mean": mean, "scale": scale, "weight": weight, "bias": bias}
