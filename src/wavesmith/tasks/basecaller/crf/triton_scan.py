"""gpu.py's scan as one Triton kernel. A program keeps one chunk's states in registers through all of its frames."""

import torch
import triton
import triton.language as tl
from torch import Tensor


@triton.jit
def _scan(
    scores: tl.tensor,
    origins: tl.tensor,
    out: tl.tensor,
    frames: int,
    states: int,
    EDGES: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    chunk = tl.program_id(0).to(tl.int64)
    places = tl.arange(0, BLOCK)
    real = places < states
    scores += chunk * frames * EDGES * states + places
    out += chunk * (frames + 1) * states + places
    before = tl.load(out, real, 0.0)
    for _ in range(frames):
        best = tl.full([BLOCK], -3e38, tl.float32)
        total = tl.zeros([BLOCK], tl.float32)
        for edge in tl.static_range(EDGES):
            origin = tl.load(origins + edge * states + places, real, 0)
            arrival = tl.gather(before, origin, 0) + tl.load(scores + edge * states, real, 0.0)
            higher = tl.maximum(best, arrival)
            total = total * tl.exp(best - higher) + tl.exp(arrival - higher)
            best = higher
        before = best + tl.log(total)
        scores += EDGES * states
        out += states
        tl.store(out, before, real)


def scan(scores: Tensor, origins: Tensor, start: Tensor) -> Tensor:
    batch, frames, edges, states = scores.shape
    out = torch.empty(batch, frames + 1, states, device=scores.device)
    out[:, 0] = start
    block = triton.next_power_of_2(states)
    _scan[(batch,)](scores.float().contiguous(), origins.int().contiguous(), out, frames, states, edges, block)
    return out
