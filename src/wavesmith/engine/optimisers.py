"""Optimisers and their parameter groups."""

from collections import defaultdict
from fnmatch import fnmatchcase
from typing import Any

import torch
from torch import Tensor

from wavesmith.engine.recipe import Objective
from wavesmith.engine.settings import Optimiser, ParameterGroup
from wavesmith.errors import WavesmithError, some_of

# Quintic Newton-Schulz steps. Together they take singular values from 0.01 upwards to near 1.
_NEWTON_SCHULZ = ((4.1, -2.95, 0.545), (3.9, -2.9, 0.55), (3.3, -2.5, 0.51))


class Muon(torch.optim.Optimizer):
    """Momentum whose update is orthogonalised (Jordan et al., 2024).

    torch's own takes only 2-D weights and computes in bfloat16, which most processors emulate.
    """

    def __init__(self, groups: list[dict[str, Any]], momentum: float) -> None:
        super().__init__(groups, {"lr": 0.0, "momentum": momentum})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        moves = 1 - getattr(self, "found_inf", torch.zeros(()))  # as in torch's fused optimisers, 1 skips the step
        for group in self.param_groups:
            share = moves * (1 - group["momentum"])
            rate = moves * group["lr"]
            kept = 1 - rate * group["weight_decay"]
            for weight in group["params"]:
                if weight.grad is None:
                    continue
                state = self.state[weight]
                if not state:
                    state["average"] = torch.zeros_like(weight)
                state["average"].lerp_(weight.grad.nan_to_num_(0, 0, 0), share)
                update = orthogonalise(weight.grad.lerp(state["average"], group["momentum"]).flatten(1))
                # The size of a typical AdamW update, so that one rate serves both (arXiv 2502.16982).
                scale = 0.2 * max(update.shape) ** 0.5
                weight.mul_(kept).addcmul_(update.reshape(weight.shape), rate, value=-scale)


def orthogonalise(matrix: Tensor) -> Tensor:
    """A matrix with the same singular vectors, and singular values near 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalise(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-12)
    for linear, cubic, quintic in _NEWTON_SCHULZ:
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear)
    return matrix


def build_optimisers(objective: Objective, settings: Optimiser) -> list[torch.optim.Optimizer]:
    """Each group holds a `rate_scale`. Parameters whose scale is 0 are frozen here."""
    matrices, rest = _groups(objective, settings)
    betas = (settings.momentum, settings.beta2)
    optimisers: list[torch.optim.Optimizer] = [Muon(matrices, settings.momentum)] if matrices else []
    if rest and settings.name == "sgd":
        sgd = torch.optim.SGD(rest, momentum=settings.momentum, nesterov=settings.nesterov, fused=True)
        optimisers.append(sgd)
        for group in rest if settings.momentum else ():  # a skipped first step would leave these uninitialised
            sgd.state.update({weight: {"momentum_buffer": torch.zeros_like(weight)} for weight in group["params"]})
    elif rest:
        kind = torch.optim.Adam if settings.name == "adam" else torch.optim.AdamW
        optimisers.append(kind(rest, betas=betas, fused=True))
    if not optimisers:
        raise WavesmithError("optimiser.groups: every parameter is frozen, so nothing can learn.")
    return optimisers


def _groups(objective: Objective, settings: Optimiser) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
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
    groups: dict[bool, list[dict[str, Any]]] = {True: [], False: []}
    for (for_muon, rate_scale, decay), params in members.items():
        groups[for_muon].append({"params": params, "rate_scale": rate_scale, "weight_decay": decay})
    return groups[True], groups[False]
