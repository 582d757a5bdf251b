"""Optimisers and their parameter groups."""

from abc import ABC, abstractmethod
from collections import defaultdict
from fnmatch import fnmatchcase
from functools import reduce
from typing import Any, cast

import torch
from torch import Tensor
from torch.optim.adam import adam
from torch.optim.sgd import sgd

from wavesmith.engine.recipe import Objective
from wavesmith.engine.settings import Optimiser, ParameterGroup
from wavesmith.errors import WavesmithError, some_of

# Quintic Newton-Schulz steps. Together they take singular values from 0.01 upwards to near 1.
_NEWTON_SCHULZ = ((4.1, -2.95, 0.545), (3.9, -2.9, 0.55), (3.3, -2.5, 0.51))


Group = dict[str, Any]


class Rule(ABC):
    """An optimiser with the state of torch's. Their base class imports its compiler, which takes over a second."""

    def __init__(self, groups: list[Group], settings: Optimiser) -> None:
        self.param_groups = groups  # GradScaler reads this name.
        self.settings = settings
        self._weights = [weight for group in groups for weight in group["params"]]
        self._state = {weight: self._first_state(weight) for weight in self._weights}

    @torch.no_grad()
    def step(self, rate: float, is_bad: Tensor) -> None:
        """A step that `is_bad` changes nothing, and the host does not wait to learn whether it is."""
        for group in self.param_groups:
            if weights := [weight for weight in group["params"] if weight.grad is not None]:
                gradients = [cast(Tensor, weight.grad) for weight in weights]
                self._move(weights, gradients, rate * group["rate_scale"], group["weight_decay"], is_bad.float())

    def state_dict(self) -> dict[str, Any]:
        return {"state": dict(enumerate(self._state.values()))}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        for number, state in saved["state"].items():
            for name, tensor in self._state[self._weights[number]].items():
                tensor.copy_(state[name])

    def _each(self, name: str, weights: list[Tensor]) -> list[Tensor]:
        return [self._state[weight][name] for weight in weights]

    @abstractmethod
    def _first_state(self, weight: Tensor) -> dict[str, Tensor]: ...

    @abstractmethod
    def _move(
        self, weights: list[Tensor], gradients: list[Tensor], rate: float, decay: float, skips: Tensor
    ) -> None: ...


class Adam(Rule):
    """AdamW, unless the settings name plain Adam."""

    def _first_state(self, weight: Tensor) -> dict[str, Tensor]:
        moments = {name: torch.zeros_like(weight) for name in ("exp_avg", "exp_avg_sq")}
        return moments | {"step": torch.zeros((), device=weight.device)}

    def _move(self, weights: list[Tensor], gradients: list[Tensor], rate: float, decay: float, skips: Tensor) -> None:
        adam(
            weights,
            gradients,
            exp_avgs=self._each("exp_avg", weights),
            exp_avg_sqs=self._each("exp_avg_sq", weights),
            max_exp_avg_sqs=[],
            state_steps=self._each("step", weights),
            fused=True,
            found_inf=skips,
            decoupled_weight_decay=self.settings.name != "adam",
            amsgrad=False,
            beta1=self.settings.momentum,
            beta2=self.settings.beta2,
            lr=rate,
            weight_decay=decay,
            eps=1e-8,
            maximize=False,
        )


class Sgd(Rule):
    def _first_state(self, weight: Tensor) -> dict[str, Tensor]:
        return {"momentum_buffer": torch.zeros_like(weight)} if self.settings.momentum else {}

    def _move(self, weights: list[Tensor], gradients: list[Tensor], rate: float, decay: float, skips: Tensor) -> None:
        sgd(
            weights,
            gradients,
            [self._state[weight].get("momentum_buffer") for weight in weights],
            fused=True,
            found_inf=skips,
            weight_decay=decay,
            momentum=self.settings.momentum,
            lr=rate,
            dampening=0,
            nesterov=self.settings.nesterov,
            maximize=False,
        )


class Muon(Rule):
    """Momentum whose update is orthogonalised (Jordan et al., 2024).

    torch's own takes only 2-D weights and computes in bfloat16, which most processors emulate.
    """

    def _first_state(self, weight: Tensor) -> dict[str, Tensor]:
        return {"average": torch.zeros_like(weight)}

    def _move(self, weights: list[Tensor], gradients: list[Tensor], rate: float, decay: float, skips: Tensor) -> None:
        momentum = self.settings.momentum
        share = (1 - skips) * (1 - momentum)
        taken_rate = (1 - skips) * rate
        kept = 1 - taken_rate * decay
        by_shape = defaultdict(list)
        for weight, gradient, average in zip(weights, gradients, self._each("average", weights), strict=True):
            average.lerp_(gradient.nan_to_num_(0, 0, 0), share)
            by_shape[weight.shape].append((weight, gradient.lerp(average, momentum).flatten(1)))
        for members in by_shape.values():
            updates = orthogonalise(torch.stack([direction for _, direction in members]))
            # The size of a typical AdamW update, so that one rate serves both (arXiv 2502.16982).
            scale = 0.2 * max(updates.shape[1:]) ** 0.5
            for (weight, _), update in zip(members, updates, strict=True):
                weight.mul_(kept).addcmul_(update.reshape(weight.shape), taken_rate, value=-scale)


def orthogonalise(matrices: Tensor) -> Tensor:
    """For each of a stack, a matrix with the same singular vectors, and singular values near 1.

    Each step multiplies by a polynomial of the Gram matrix, so the steps are taken on that smaller matrix alone.
    """
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT).mT
    matrices = matrices / (torch.linalg.matrix_norm(matrices, keepdim=True) + 1e-12)
    gram = matrices @ matrices.mT
    factors: list[Tensor] = []
    for linear, cubic, quintic in _NEWTON_SCHULZ:
        if factors:
            gram = factors[-1] @ gram @ factors[-1]
        factors.append(torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic))
        factors[-1].diagonal(dim1=1, dim2=2).add_(linear)
    return reduce(torch.bmm, [*reversed(factors), matrices])


def build_optimisers(objective: Objective, settings: Optimiser) -> list[Rule]:
    """Each group holds a `rate_scale`. Parameters whose scale is 0 are frozen here."""
    matrices, rest = _groups(objective, settings)
    optimisers: list[Rule] = [Muon(matrices, settings)] if matrices else []
    if rest:
        optimisers.append(Sgd(rest, settings) if settings.name == "sgd" else Adam(rest, settings))
    if not optimisers:
        raise WavesmithError("optimiser.groups: every parameter is frozen, so nothing can learn.")
    return optimisers


def _groups(objective: Objective, settings: Optimiser) -> tuple[list[Group], list[Group]]:
    """Parameter groups for Muon, and for the other optimiser."""
    stored_names = {id(tensor): name for name, tensor in objective.state_dict(keep_vars=True).items()}
    parameters = {stored_names[id(parameter)]: parameter for parameter in objective.parameters()}
    in_output_layers = {id(parameter) for layer in objective.output_layers() for parameter in layer.parameters()}
    for group in settings.groups:
        if not any(fnmatchcase(name, group.match) for name in parameters):
            raise WavesmithError(f"optimiser.groups: {group.match!r} matches none of {some_of(parameters)}")
    members = defaultdict(list)
    for name, parameter in parameters.items():
        group = next(g for g in (*settings.groups, ParameterGroup(match="*")) if fnmatchcase(name, g.match))
        if group.rate_scale == 0:
            parameter.requires_grad_(False)
        if parameter.requires_grad:
            decay = settings.weight_decay if group.weight_decay is None else group.weight_decay
            decays = parameter.ndim > 1 or settings.decay_vectors
            for_muon = settings.name == "muon" and parameter.ndim > 1 and id(parameter) not in in_output_layers
            members[for_muon, group.rate_scale, decay if decays else 0.0].append(parameter)
    groups: dict[bool, list[Group]] = {True: [], False: []}
    for (for_muon, rate_scale, decay), params in members.items():
        groups[for_muon].append({"params": params, "rate_scale": rate_scale, "weight_decay": decay})
    return groups[True], groups[False]
