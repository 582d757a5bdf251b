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


def reflect_past_end(sequences: Tensor, lengths: Tensor, count: int) -> Tensor:
    """Make the `count` frames after each row's end the mirror image of its last frames."""
    steps = torch.arange(1, count + 1, device=sequences.device)
    last = lengths[:, None] - 1
    source, target = (index[:, :, None].expand(-1, -1, sequences.shape[2]) for index in (last - steps, last + steps))
    return sequences.scatter(1, target, sequences.gather(1, source.clamp(min=0)))


def reverse_in_time(sequences: Tensor, lengths: Tensor | None) -> Tensor:
    """Reverse each row's real frames. Its padding stays at the end."""
    if lengths is None:
        return sequences.flip(1)
    source = (lengths[:, None] - 1 - torch.arange(sequences.shape[1], device=sequences.device)).clamp(min=0)
    return sequences.gather(1, source[:, :, None].expand_as(sequences))
