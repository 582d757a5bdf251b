"""The CTC-CRF's states and edges.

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
    size = round(math.log(states, 4))
    bases = (labels - 1).clamp(min=0)
    kmers = (bases.unfold(1, size, 1) * 4 ** torch.arange(size - 1, -1, -1, device=labels.device)).sum(2)
    dropped = F.pad(bases, (1, 0))[:, : kmers.shape[1]]
    return torch.stack([kmers, (1 + dropped) * states + kmers], 1), lengths - size + 1
