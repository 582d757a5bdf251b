"""Keeping a batch's padding out of its results.

Sequences are (batch, time, channels). `lengths` counts each row's real frames; it and the mask are None when
there is no padding, so that training on equal crops pays nothing for them.
"""

import torch
from torch import Tensor


def frame_mask(sequences: Tensor, lengths: Tensor | None) -> Tensor | None:
    """(batch, time, 1): True on real frames."""
    if lengths is None:
        return None
    return (torch.arange(sequences.shape[1], device=sequences.device) < lengths[:, None])[:, :, None]


def masked(sequences: Tensor, mask: Tensor | None) -> Tensor:
    return sequences if mask is None else sequences * mask


def masked_mean(sequences: Tensor, mask: Tensor | None) -> Tensor:
    """The mean over real frames, (batch, 1, channels)."""
    count = sequences.shape[1] if mask is None else mask.sum(1, keepdim=True)
    # Unlike mean(), whose backward pass writes a whole tensor, sum()'s only makes a view.
    return masked(sequences, mask).sum(1, keepdim=True) / count


def reflect_past_end(sequences: Tensor, lengths: Tensor) -> Tensor:
    """Fill each row's padding with the mirror image of its own last frames."""
    last = lengths[:, None] - 1
    source = (last - (torch.arange(sequences.shape[1], device=sequences.device) - last).abs()).clamp(min=0)
    return sequences.gather(1, source[:, :, None].expand_as(sequences))
