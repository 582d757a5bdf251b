"""The clip task's target for a regressor: one number for each clip."""

from dataclasses import replace
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import model_validator
from torch import Tensor

from wavesmith.console import note
from wavesmith.data.corpus import Corpus
from wavesmith.data.numbers import numbers_of
from wavesmith.data.recording import Part, ReadOptions
from wavesmith.data.settings import GroupedDataSettings
from wavesmith.data.splits import group_ids
from wavesmith.engine.recipe import Metrics
from wavesmith.engine.settings import Report
from wavesmith.errors import WavesmithError
from wavesmith.inference.torch_runtime import load_weights
from wavesmith.metrics.linear_head import LinearHead
from wavesmith.metrics.regression import prediction_reach
from wavesmith.metrics.ridge import fit_ridge
from wavesmith.models.store import SavedModel
from wavesmith.tasks.common.audio_settings import TransferSettings
from wavesmith.tasks.common.clip_recipe import ClipTaskSettings
from wavesmith.tasks.common.clip_task import CLIPS_SHARE, Target, TargetObjective
from wavesmith.tasks.common.frozen_encoder import FrozenEncoder
from wavesmith.tasks.common.samplers import BatchSettings, Sampler
from wavesmith.tasks.common.selection_settings import CandidateSettings
from wavesmith.tasks.common.training_spec import Job
from wavesmith.tasks.regressor.assessment import Assessment, truth_in
from wavesmith.tasks.regressor.network import LEVEL_TERMS, Regression, RegressorNetwork, RegressorNetworkSettings

_MOST_FITTED_CLIPS = 2000
_FEWEST_PROBE_CLIPS = 200
_MOST_PROBE_CLIPS = 4000
_LEVEL_EMPHASIS = 10.0
"""A ridge regression would otherwise shrink the level's two terms as hard as any of its many other features."""
_HUBER_DELTA = 0.2
"""In deviations of the values. Larger errors count linearly, so that a mistyped value does little harm."""
_PRIOR_CLIPS = 2


class NumberDataSettings(GroupedDataSettings):
    def read_options(self, part: Part) -> ReadOptions:
        return replace(super().read_options(part), keep_cells=True)


class NumberReportSettings(Report):
    by: tuple[str, ...] = ()
    """Columns of the manifest. Figures are also given for each of their values."""


class RegressorSettings(RegressorNetworkSettings, ClipTaskSettings):
    data: NumberDataSettings = NumberDataSettings()
    batch: BatchSettings = BatchSettings()
    report: NumberReportSettings = NumberReportSettings()
    selection: CandidateSettings = CandidateSettings()

    def unused(self) -> dict[str, str]:
        return super().unused() | ({} if self.selection.enabled else {"selection": "it needs --preset auto"})

    @model_validator(mode="after")
    def _can_select(self) -> Self:
        self.selection.check_budget(self.budget)
        if self.selection.enabled and self.transfer != TransferSettings():
            raise ValueError("the preset auto keeps every encoder frozen. Leave out --freeze and [transfer]")
        return self


class NumberObjective(TargetObjective):
    model: RegressorNetwork

    def outputs(self, vectors: Tensor, crops: Tensor, lengths: Tensor | None) -> Tensor:
        level = self.model.level(crops, lengths).repeat(len(vectors) // len(crops), 1)
        with torch.autocast(crops.device.type, enabled=False):  # bfloat16 has under three digits.
            return self.model.head(torch.cat([vectors.float(), level], 1))

    def losses(self, outputs: Tensor, values: Tensor) -> dict[str, Tensor]:
        return {"loss": _loss(outputs[:, 0], (values - self.model.centre) / self.model.spread)}


class Number(Target[RegressorSettings]):
    objective: NumberObjective

    def __init__(self, job: Job[RegressorSettings], training: Corpus, validation: Corpus) -> None:
        settings = job.settings
        super().__init__(job, training, validation, float(settings.batch.crop_seconds))
        self.values, self.unit = numbers_of(training)
        self.truth = truth_in(validation, self.unit)
        if not np.ptp(self.values.astype(np.float32)):
            raise WavesmithError(
                f"{training.source}: every training clip has the value {self.values[0]:g}, so there is nothing to "
                "learn. Add clips with other values, from other groups, or choose another --label-column."
            )
        self.rows = self.values.astype(np.float32)
        self.is_probe = settings.output.head == "probe"
        self.sampler = Sampler(settings.batch, training.lengths, np.ones(len(training)), training.rate)
        self.network = RegressorNetwork(settings)
        self.network.listen_at(training.rate)  # A candidate of the preset auto gets audio at the data's rate.
        self.objective = NumberObjective(self.network, settings.augment)
        self.preprocessing = {"mean": float(self.values.mean()), "unit": self.unit}
        self.network.centre.fill_(self.values.mean())
        self.network.spread.fill_(self.values.std())
        self._standardise_level()

    def has_head_of(self, init: SavedModel) -> bool:
        theirs = init.card.settings
        return init.card.task == "regressor" and (
            theirs["data"].get("label_column") == self.settings.data.label_column
            and init.card.preprocessing["unit"] == self.unit
            and theirs["output"]["level"] == self.settings.output.level
            and init.weights["head.of_sound.weight"].shape[1] == self.network.size
        )

    def start_head(self, init: SavedModel) -> None:
        if self.has_head_of(init):
            load_weights(self.network.head, init, prefix="head.")
            self.network.centre.fill_(float(init.weights["centre"]))
            self.network.spread.fill_(float(init.weights["spread"]))

    def fit_probe(self, encoder: FrozenEncoder, audio_seconds: float) -> None:
        affordable = CLIPS_SHARE * audio_seconds / self.training.seconds * len(self.training)
        clips = self.training.sample(int(np.clip(affordable, _FEWEST_PROBE_CLIPS, _MOST_PROBE_CLIPS)))
        note(f"Fitting a head to {len(clips):,} of {len(self.training):,} clips")
        features = np.hstack([encoder.vectors(clips), self.outputs(self.network.level, clips)])
        self._fit(self.network.head.linear, features, clips)

    def validate(self) -> Metrics:
        network = self.network
        if network.spectrum is not None and not network.spectrum.linear.weight.any():
            clips = self.training.sample(_MOST_FITTED_CLIPS)
            self._fit(network.spectrum.linear, self.outputs(network.spectrum_features, clips), clips)
        members = self.outputs(network.members, self.validation).astype(float)
        truth = self._standard(self.truth)
        blend = _blend(members, truth)
        network.blend.copy_(torch.from_numpy(blend))
        predicted = float(network.centre) + float(network.spread) * members @ blend
        baseline = np.full(len(truth), self.values.mean())
        judged = Assessment(self.validation, self.unit, self.truth, predicted, baseline)
        return {
            "loss": float(_loss(torch.from_numpy(members @ blend), torch.from_numpy(truth))),
            **judged.figures(self.settings.report.by),
            "blend": blend.tolist(),
            "thresholds": {"reach": prediction_reach(predicted - self.truth, group_ids(self.validation))},
            "details": judged.plot_data(),
        }

    def _standard(self, values: np.ndarray) -> np.ndarray:
        return (values - float(self.network.centre)) / float(self.network.spread)

    def _standardise_level(self) -> None:
        """By crops, which vary in level even where whole clips were normalised."""
        random = np.random.default_rng(0)
        rows = random.permutation(len(self.training))[:_FEWEST_PROBE_CLIPS].tolist()
        crops = (self.training.random_crops(np.array([row]), self.sampler.lengths[row], random) for row in rows)
        levels = torch.cat([self.network.level(torch.from_numpy(crop)) for crop in crops]).numpy()
        linear = self.network.head.linear
        linear.mean[-LEVEL_TERMS:], linear.scale[-LEVEL_TERMS:] = map(torch.from_numpy, _level_standardisation(levels))

    def _fit(self, regression: Regression, features: np.ndarray, clips: Corpus) -> None:
        deviation = features[:, :-LEVEL_TERMS].std(0)
        mean = features.mean(0)
        scale = np.append(
            1 / (deviation + 0.1 * deviation.mean() + 1e-6), _level_standardisation(features[:, -LEVEL_TERMS:])[1]
        )
        emphasis = np.append(np.ones(len(deviation)), np.full(LEVEL_TERMS, _LEVEL_EMPHASIS))
        standard = (features - mean) * scale * emphasis
        values = self._standard(numbers_of(clips).values)
        weight, bias = self.job.world.from_main(lambda: fit_ridge(standard, values, group_ids(clips)))
        regression.take(LinearHead(mean, scale, (weight * emphasis)[None], np.array([bias])))


def _level_standardisation(levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Differences of a few per cent are not magnified, or a corpus of one level would make any other an outlier."""
    least = np.array([0.05 * levels[:, 0].mean() + 1e-9, 0.1])
    return levels.mean(0), 1 / np.maximum(levels.std(0), least)


def _loss(outputs: Tensor, targets: Tensor) -> Tensor:
    return F.smooth_l1_loss(outputs, targets, beta=_HUBER_DELTA)


def _blend(members: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The shares with the least squared error. With few clips they stay nearer to a half each."""
    if members.shape[1] == 1:
        return np.ones(1)
    first, second = members.T
    share = np.clip((first - second) @ (truth - second) / (np.square(first - second).sum() + 1e-12), 0, 1)
    best = second + share * (first - second)
    # The prior weighs as much as a few clips would whose members differ by the best blend's error.
    doubt = _PRIOR_CLIPS * np.square(best - truth).mean()
    evidence = np.square(first - second).sum()
    share = (evidence * share + doubt / 2) / (evidence + doubt + 1e-12)
    return np.array([share, 1 - share])
