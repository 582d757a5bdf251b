"""The CTC-CRF for a GPU. One scan over the frames is all that is sequential, and it serves every sum.

A lattice is scores, (batch, frames, edges, states), and `origins`, (edges, states): the state that each edge leaves.
"""

from functools import cache
from importlib.util import find_spec

import torch
from torch import Tensor

from wavesmith.console import warn
from wavesmith.tasks.basecaller.crf.lattice import IMPOSSIBLE, label_edges, sources


def scan(scores: Tensor, origins: Tensor, start: Tensor) -> Tensor:
    """(batch, frames + 1, states): the log-sum of the paths into each state."""
    if scores.is_cuda and _triton_works(scores.device):
        from wavesmith.tasks.basecaller.crf import triton_scan

        return triton_scan.scan(scores, origins, start)
    rows = [start]
    for frame in scores.unbind(1):
        rows.append((rows[-1][:, origins] + frame).logsumexp(1))
    return torch.stack(rows, 1)


@cache
def _triton_works(device: torch.device) -> bool:
    """Triton comes with torch, but builds its launcher with a C compiler, which many containers lack."""
    slower = "so the CRF's sums on the GPU take a much slower path"
    if not find_spec("triton"):
        warn(f"Triton is not installed, {slower}. It comes with torch on Linux.")
        return False
    try:
        from wavesmith.tasks.basecaller.crf import triton_scan

        triton_scan.scan(torch.zeros(1, 1, 5, 4, device=device), sources(4, device), torch.zeros(1, 4, device=device))
    except Exception as error:  # a missing compiler, header or driver each fail in their own way
        warn(f"Triton cannot run here, {slower}. A C compiler usually mends this: {error}")
        return False
    return True


def _through_edges(scores: Tensor, origins: Tensor, start: Tensor, end: Tensor) -> Tensor:
    """The log-sum of the paths through each edge. Every state has as many edges out as in."""
    states = origins.shape[1]
    leaving = origins.flatten().argsort(stable=True).view(states, -1).T
    forward = scan(scores, origins, start)
    backward = scan(scores.flatten(2)[:, :, leaving].flip(1), leaving % states, end).flip(1)
    return forward[:, :-1, origins] + scores + backward[:, 1:, None]


def _normalised(through: Tensor) -> tuple[Tensor, Tensor]:
    """Each edge's probability, and the log-sum of all paths. Every path takes one edge in each frame."""
    return through.flatten(2).softmax(2).view_as(through), through[:, 0].logsumexp((1, 2))


def _centred(scores: Tensor) -> Tensor:
    """No probability changes, and the sums stay small enough for float32."""
    return scores - scores.amax((2, 3), keepdim=True)


def posteriors(scores: Tensor) -> Tensor:
    """Each edge's probability."""
    return _all_paths(_centred(scores))[0]


def _all_paths(scores: Tensor) -> tuple[Tensor, Tensor]:
    anywhere = torch.zeros_like(scores[:, 0, 0])
    return _normalised(_through_edges(scores, sources(scores.shape[3], scores.device), anywhere, anywhere))


def losses_and_gradient(scores: Tensor, labels: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
    scores = _centred(scores)
    gradient, log_partition = _all_paths(scores)
    edges, counts = label_edges(labels, lengths, scores.shape[3])
    index = edges.flatten(1)[:, None].expand(-1, scores.shape[1], -1)
    label_scores = scores.flatten(2).gather(2, index).unflatten(2, (2, -1))
    label_scores[:, :, 1, 0] = IMPOSSIBLE  # the chain is closed into a ring, by an edge that is never taken
    places = torch.arange(label_scores.shape[3], device=label_scores.device)
    start, end = (
        torch.where(places == place[:, None], 0, IMPOSSIBLE).to(label_scores.dtype)
        for place in (0 * counts, counts - 1)
    )
    taken, log_label = _normalised(_through_edges(label_scores, torch.stack([places, places.roll(1)]), start, end))
    gradient.flatten(2).scatter_add_(2, index, -taken.flatten(2))
    return log_partition - log_label, gradient
