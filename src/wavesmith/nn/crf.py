"""The CTC-CRF in plain torch: the definition, against which the fast versions are tested.

The states are the 4**k k-mers, numbered in base 4 with the oldest base most significant. Scores are
(batch, frames, 5, states): edge 0 stays in a state, and edge 1 + d arrives from the state whose oldest base, d, has
just left the pore. A path may start and end anywhere. Labels are (batch, longest), with A, C, G and T as 1 to 4.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

IMPOSSIBLE = -1e30


def sources(states: int, device: torch.device) -> Tensor:
    """(5, states): the state that each edge leaves."""
    numbers = torch.arange(4 * states, device=device)
    return torch.cat([numbers[:states], numbers // 4]).view(5, states)


def label_edges(labels: Tensor, lengths: Tensor, states: int) -> tuple[Tensor, Tensor]:
    """The stay and the move into each state of a label, (batch, 2, longest), as edge * states + state.

    Also returns how many states each label has.
    """
    size, bases = round(math.log(states, 4)), (labels - 1).clamp(min=0)
    kmers = (bases.unfold(1, size, 1) * 4 ** torch.arange(size - 1, -1, -1, device=labels.device)).sum(2)
    dropped = F.pad(bases, (1, 0))[:, : kmers.shape[1]]
    return torch.stack([kmers, (1 + dropped) * states + kmers], 1), lengths - size + 1


def log_partition(scores: Tensor) -> Tensor:
    forward, origins = torch.zeros_like(scores[:, 0, 0]), sources(scores.shape[3], scores.device)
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
        return torch.autograd.grad(log_partition(scores := scores.detach().requires_grad_()).sum(), scores)[0]


def viterbi(scores: Tensor) -> Tensor:
    """(batch, frames): the best path, as edge * states + state."""
    states, origins = scores.shape[3], sources(scores.shape[3], scores.device)
    best, choices, path = torch.zeros_like(scores[:, 0, 0]), [], []
    for frame in scores.unbind(1):
        best, edges = (best[:, origins] + frame).max(1)
        choices.append(edges)
    state = best.argmax(1)
    for edges in reversed(choices):
        edge = edges.gather(1, state[:, None])[:, 0]
        path.append(edge * states + state)
        state = origins[edge, state]
    return torch.stack(path[::-1], 1)
