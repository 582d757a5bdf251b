"""Multi-head self-attention, with WavLM's gated relative position bias (arXiv 2110.13900) as an option."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_GATE_TERMS = 4


class RelativePositionBias(nn.Module):
    """A learned score for each head and bucket of distance: exact nearby, and logarithmic further off, as in T5."""

    bucket_at: Tensor

    def __init__(self, heads: int, buckets: int, max_distance: int) -> None:
        super().__init__()
        self.max_distance = max_distance
        self.table = nn.Embedding(buckets, heads)
        offsets = torch.arange(-max_distance, max_distance + 1)
        distances = offsets.abs()
        each_way = buckets // 2
        exact = each_way // 2
        spread = (distances.clamp(min=1).float() / exact).log() / math.log(max_distance / exact) * (each_way - exact)
        numbers = torch.where(distances < exact, distances, (exact + spread).long().clamp(max=each_way - 1))
        self.register_buffer("bucket_at", numbers + each_way * (offsets > 0), persistent=False)

    def forward(self, tokens: Tensor) -> Tensor:
        """(heads, queries, keys)."""
        places = torch.arange(tokens.shape[1], device=tokens.device)
        offsets = (places[None] - places[:, None]).clamp(-self.max_distance, self.max_distance)
        return self.table(self.bucket_at[offsets + self.max_distance]).permute(2, 0, 1)


class BiasGate(nn.Module):
    """How strongly each query feels the position bias."""

    def __init__(self, heads: int, head_size: int) -> None:
        super().__init__()
        self.linear = nn.Linear(head_size, 2 * _GATE_TERMS)
        self.scale = nn.Parameter(torch.ones(1, heads, 1, 1))

    def forward(self, by_head: Tensor) -> Tensor:
        first, second = (half.sum(3, keepdim=True).sigmoid() for half in self.linear(by_head).split(_GATE_TERMS, 3))
        return first * (second * self.scale - 1) + 2


class SelfAttention(nn.Module):
    def __init__(self, width: int, heads: int, gated_bias: bool = False) -> None:
        super().__init__()
        self.width = width
        self.heads = heads
        self.query_key_value = nn.Linear(width, 3 * width)
        self.output = nn.Linear(width, width)
        self.gate = BiasGate(heads, width // heads) if gated_bias else None

    def forward(self, x: Tensor, mask: Tensor | None = None, position_bias: Tensor | None = None) -> Tensor:
        """`x` is (batch, tokens, width), and `mask` (batch, tokens, 1) is True on real tokens."""
        query, key, value = map(self._by_head, self.query_key_value(x).split(self.width, 2))
        allowed = None if mask is None else mask.transpose(1, 2)[:, None]
        if self.gate is not None:
            bias = (self.gate(self._by_head(x)) * position_bias).to(query.dtype)
            allowed = bias if allowed is None else bias.masked_fill(~allowed, -torch.inf)
        return self.output(F.scaled_dot_product_attention(query, key, value, allowed).transpose(1, 2).flatten(2))

    def _by_head(self, x: Tensor) -> Tensor:
        return x.reshape(x.shape[0], x.shape[1], self.heads, self.width // self.heads).transpose(1, 2)
