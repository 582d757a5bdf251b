"""Settings that every task shares."""

from typing import Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from wavesmith.engine.schedules import Cosine, Schedule
from wavesmith.settings import Section
from wavesmith.text import amount_of


class Budget(Section):
    minutes: PositiveFloat | None = None
    """Training time from the first step, validation included."""
    steps: NonNegativeInt | None = None
    """Optimiser steps. Only a budget in steps or epochs repeats bit for bit."""
    epochs: PositiveInt | None = None
    """Passes over the training data."""

    @model_validator(mode="after")
    def _one_unit(self) -> Self:
        if len(self.model_dump(exclude_none=True)) > 1:
            raise ValueError("give only one of minutes, steps and epochs")
        return self

    @property
    def is_set(self) -> bool:
        return self != Budget()

    def __str__(self) -> str:
        return "".join(amount_of(amount, unit) for unit, amount in self if amount is not None)


class ParameterGroup(Section):
    match: str
    """A shell pattern over parameter names, such as "model.encoder.*". The first match wins."""
    rate_scale: NonNegativeFloat = 1.0
    """Multiplies the learning rate of the matched parameters. 0 freezes them."""
    weight_decay: NonNegativeFloat | None = None
    """The weight decay of the matched parameters. Unset is the optimiser's."""


class Optimiser(Section):
    name: Literal["adamw", "adam", "sgd", "muon"] = "adamw"
    """adamw, adam, sgd, or muon (orthogonalised steps for the model's matrices, AdamW for the rest)."""
    rate: PositiveFloat = 1e-3
    """The peak learning rate."""
    weight_decay: NonNegativeFloat = 0.01
    """The pull of the weights towards zero: decoupled for adamw and muon, and an L2 penalty for adam and sgd."""
    decay_vectors: bool = False
    """Whether biases and normalisation scales decay too."""
    momentum: float = Field(0.9, ge=0, lt=1)
    """SGD's and Muon's momentum, and Adam's first beta."""
    beta2: float = Field(0.999, ge=0, lt=1)
    """Adam's second beta: the memory of its running mean of squared gradients."""
    nesterov: bool = False
    """Nesterov momentum, for sgd."""
    clip_norm: NonNegativeFloat = 0.0
    """The largest gradient norm. 0 is no limit."""
    accumulate: PositiveInt = 1
    """Batches averaged into one step."""
    groups: tuple[ParameterGroup, ...] = ()
    """Exceptions for some parameters, such as [{ match = "model.*", rate_scale = 0.1, weight_decay = 0.0 }]."""

    @model_validator(mode="after")
    def _nesterov_needs_momentum(self) -> Self:
        if self.nesterov and not (self.name == "sgd" and self.momentum):
            raise ValueError("nesterov needs sgd and a momentum above 0")
        return self


class Training(Section):
    seed: int = Field(0, ge=0, lt=2**32)
    """Decides the initial weights, the batches and the augmentation."""
    precision: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    """auto is bfloat16 where that is faster, float16 on older GPUs, and otherwise float32."""
    compile: bool = False
    """Run the objective through torch.compile, which costs a minute or more at the start."""
    log_every: PositiveInt = 10
    """Steps between training records in metrics.jsonl."""
    max_skipped: PositiveInt = 25
    """Stop after this many steps in a row with a loss or gradient that is not finite."""


class Validation(Section):
    count: PositiveInt = 10
    """The number of validations, spread evenly over the budget. The last is at its end."""
    min_steps: PositiveInt = 50
    """The fewest steps between two validations."""
    patience: NonNegativeInt = 0
    """Stop after this many validations without a better model. 0 never stops early."""


class Checkpoints(Section):
    every_seconds: NonNegativeFloat = Field(30.0, le=60)
    """Seconds between checkpoints, and so the most work that a kill loses."""
    keep: PositiveInt = 2
    """How many of the newest checkpoints stay."""
    backup_minutes: NonNegativeFloat = 60.0
    """Training time between backups, which are never removed. 0 makes none."""


class Tracking(Section):
    tensorboard: bool = False
    """Write TensorBoard's files to tensorboard/ in the run folder."""
    mlflow: str | None = None
    """An MLflow tracking URI, or "local" for mlflow.db in the run folder."""
    experiment: str = "wavesmith"
    """The name of MLflow's experiment."""
    name: str | None = None
    """The run's name in MLflow. Unset is the run folder's name."""
    tags: tuple[str, ...] = ()
    """The run's tags in MLflow: each a word, or KEY=VALUE."""


class Report(Section):
    audio: bool = True
    """Whether report.html may hold clips of your recordings."""


class EngineSettings(Section):
    budget: Budget = Budget()
    optimiser: Optimiser = Optimiser()
    schedule: Schedule = Field(Cosine(), discriminator="kind")
    training: Training = Training()
    validation: Validation = Validation()
    checkpoints: Checkpoints = Checkpoints()
    tracking: Tracking = Tracking()
    report: Report = Report()

    def left_to_data(self) -> list[str]:
        """The keys that are not "auto", but that the data will fill in since they were not given."""
        return []

    def unused(self) -> dict[str, str]:
        """The keys, or whole tables, that can have no effect beside the other settings, and why."""
        return {}
