"""The CTC-CRF for a GPU. One scan over the frames is all that is sequential, and it serves every sum.

A lattice is scores, (batch, frames, edges, states), and `origins`, (edges, states): the state that each edge leaves.
"""

from importlib.util import find_spec

import torch
from torch import Tensor

from wavesmith.nn.crf import IMPOSSIBLE, label_edges, sources


def scan(scores: Tensor, origins: Tensor, start: Tensor, maximum: bool = False) -> Tensor:
    """(batch, frames + 1, states): the log-sum, or the best, of the paths into each state."""
    if scores.is_cuda and find_spec("triton"):
        from wavesmith.nn.crf_triton import scan as fused

        return fused(scores, origins, start, maximum)
    rows = [start]
    for frame in scores.unbind(1):
        arrivals = rows[-1][:, origins] + frame
        rows.append(arrivals.amax(1) if maximum else arrivals.logsumexp(1))
    return torch.stack(rows, 1)


def _through_edges(scores: Tensor, origins: Tensor, start: Tensor, end: Tensor, maximum: bool = False) -> Tensor:
    """The log-sum, or the best, of the paths through each edge. Every state has as many edges out as in."""
    states = origins.shape[1]
    leaving = origins.flatten().argsort(stable=True).view(states, -1).T
    forward = scan(scores, origins, start, maximum)
    backward = scan(scores.flatten(2)[:, :, leaving].flip(1), leaving % states, end, maximum).flip(1)
    return forward[:, :-1, origins] + scores + backward[:, 1:, None]


def _normalised(through: Tensor) -> tuple[Tensor, Tensor]:
    """Each edge's probability, and the log-sum of all paths. Every path takes one edge in each frame."""
    return through.flatten(2).softmax(2).view_as(through), through[:, 0].logsumexp((1, 2))


def _through_all(scores: Tensor, maximum: bool = False) -> Tensor:
    free = torch.zeros_like(scores[:, 0, 0])
    return _through_edges(scores, sources(scores.shape[3], scores.device), free, free, maximum)


def _centred(scores: Tensor) -> Tensor:
    """No probability changes, and the sums stay small enough for float32."""
    return scores - scores.amax((2, 3), keepdim=True)


def posteriors(scores: Tensor) -> Tensor:
    return _normalised(_through_all(_centred(scores)))[0]


def viterbi(scores: Tensor) -> Tensor:
    return _through_all(_centred(scores), maximum=True).flatten(2).argmax(2)


def losses_and_gradient(scores: Tensor, labels: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
    scores = _centred(scores)
    gradient, log_partition = _normalised(_through_all(scores))
    edges, counts = label_edges(labels, lengths, scores.shape[3])
    index = edges.flatten(1)[:, None].expand(-1, scores.shape[1], -1)
    own = scores.flatten(2).gather(2, index).unflatten(2, (2, -1))
    own[:, :, 1, 0] = IMPOSSIBLE  # the chain is closed into a ring, by an edge that is never taken
    places = torch.arange(own.shape[3], device=own.device)
    start, end = (
        torch.where(places == place[:, None], 0, IMPOSSIBLE).to(own.dtype) for place in (0 * counts, counts - 1)
    )
    taken, log_label = _normalised(_through_edges(own, torch.stack([places, places.roll(1)]), start, end))
    gradient.flatten(2).scatter_add_(2, index, -taken.flatten(2))
    return log_partition - log_label, gradient
