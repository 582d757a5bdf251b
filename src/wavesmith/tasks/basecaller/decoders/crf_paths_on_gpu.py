"""crf_paths.py's greedy and Viterbi decoders for a whole batch, on the device that holds its scores."""

import torch
from torch import Tensor

from wavesmith.tasks.basecaller.crf.cpu import SCORE_LIMIT
from wavesmith.tasks.basecaller.crf.gpu import posteriors
from wavesmith.tasks.basecaller.crf.lattice import sources
from wavesmith.tasks.basecaller.decoders.crf_paths import DORADO_POWER, FLOOR

METHODS = ("greedy", "viterbi")


def decode(scores: Tensor, method: str, as_dorado: bool) -> Tensor:
    """(batch, frames, 2): the base that each frame emits, from 1, or 0; and the confidence in the path there."""
    edges = posteriors(scores.unflatten(2, (5, -1)).clamp(-float(SCORE_LIMIT), float(SCORE_LIMIT)))
    states = edges.shape[3]
    path = edges.flatten(2).argmax(2) if method == "greedy" else _viterbi(edges)
    moved = path >= states
    at = path % states
    counted = _one_move_away(at, states) if as_dorado else _neighbours_on_path(at, moved)
    is_repeat = (counted[..., None] == counted[..., None, :]).tril(-1).any(3)
    confidence = edges.sum(2).gather(2, counted).masked_fill(is_repeat, 0).sum(2)
    if as_dorado:
        confidence = confidence.clamp(max=1) ** DORADO_POWER
    return torch.stack([(moved * (path % 4 + 1)).float(), confidence], 2)


def _viterbi(edges: Tensor) -> Tensor:
    batch, _, _, states = edges.shape
    origins = sources(states, edges.device)
    best = edges.new_zeros(batch, states)
    choices = []
    for frame in (edges + float(FLOOR)).log_().unbind(1):
        best, chosen = (best[:, origins] + frame).max(1)
        choices.append(chosen)
    state = best.argmax(1, keepdim=True)
    path = []
    for chosen in reversed(choices):
        path.append(chosen.gather(1, state) * states + state)
        state = origins.take(path[-1])
    return torch.cat(path[::-1], 1)


def _one_move_away(at: Tensor, states: int) -> Tensor:
    at = at[..., None]
    bases = torch.arange(4, device=at.device)
    return torch.cat([at, (4 * at + bases) % states, (bases * states + at) // 4], 2)


def _neighbours_on_path(at: Tensor, moved: Tensor) -> Tensor:
    """The state that the path last moved to, and the ones that it visits before and after that."""
    visits = moved.cumsum(1)
    before, here, after = (torch.searchsorted(visits, visits + step) for step in (-1, 0, 1))
    after = torch.where(after < at.shape[1], after, here)
    return torch.stack([at.gather(1, frames) for frames in (before, here, after)], 2)
