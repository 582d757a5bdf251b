"""The CTC-CRF in plain torch, frame by frame: the oracle of the fast versions, itself checked by enumeration."""

import torch
import torch.nn.functional as F
from torch import Tensor

from wavesmith.tasks.basecaller.crf.lattice import IMPOSSIBLE, label_edges, sources


def log_partition(scores: Tensor) -> Tensor:
    forward = torch.zeros_like(scores[:, 0, 0])
    origins = sources(scores.shape[3], scores.device)
    for frame in scores.unbind(1):
        forward = (forward[:, origins] + frame).logsumexp(1)
    return forward.logsumexp(1)


def losses(scores: Tensor, labels: Tensor, lengths: Tensor) -> Tensor:
    """For each chunk: minus the logarithm of its label's probability."""
    edges, counts = label_edges(labels, lengths, scores.shape[3])
    own = scores.flatten(2).gather(2, edges.flatten(1)[:, None].expand(-1, scores.shape[1], -1)).unflatten(2, (2, -1))
    forward = torch.full_like(own[:, 0, 0], IMPOSSIBLE)
    forward[:, 0] = 0
    for frame in own.unbind(1):
        forward = torch.logaddexp(forward + frame[:, 0], F.pad(forward, (1, -1), value=IMPOSSIBLE) + frame[:, 1])
    return log_partition(scores) - forward.gather(1, counts[:, None] - 1)[:, 0]


def posteriors(scores: Tensor) -> Tensor:
    with torch.enable_grad():
        scores = scores.detach().requires_grad_()
        return torch.autograd.grad(log_partition(scores).sum(), scores)[0]


def viterbi(scores: Tensor) -> Tensor:
    """(batch, frames): the best path, as edge * states + state."""
    states = scores.shape[3]
    origins = sources(scores.shape[3], scores.device)
    best = torch.zeros_like(scores[:, 0, 0])
    choices = []
    path = []
    for frame in scores.unbind(1):
        best, edges = (best[:, origins] + frame).max(1)
        choices.append(edges)
    state = best.argmax(1)
    for edges in reversed(choices):
        edge = edges.gather(1, state[:, None])[:, 0]
        path.append(edge * states + state)
        state = origins[edge, state]
    return torch.stack(path[::-1], 1)
