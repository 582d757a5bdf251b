"""Layers over (batch, time, channels).

With channels last, a 1x1 convolution is one matrix product, and wider ones reach oneDNN's and cuDNN's fast
paths without a copy. Weights keep Conv1d's shapes.
"""

from typing import Annotated

import torch
import torch.nn.functional as F
from pydantic import AfterValidator, Field
from torch import Tensor, nn

from wavesmith.nn import winograd
from wavesmith.nn.padding import frame_mask, masked, reflect_past_end
from wavesmith.nn.taps import reflected_taps
from wavesmith.nn.tracing import constant, exporting


def _odd(width: int) -> int:
    if width % 2 == 0:
        raise ValueError("must be odd")
    return width


OddWidth = Annotated[int, Field(ge=1, le=1001), AfterValidator(_odd)]


class TimeConv(nn.Conv1d):
    """A centred convolution of odd width, with zeros or a reflection beyond each clip's ends."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        width: int = 1,
        *,
        dilation: int = 1,
        stride: int = 1,
        groups: int = 1,
        bias: bool = True,
        reflect: bool = False,
    ) -> None:
        super().__init__(inputs, outputs, width, stride, dilation=dilation, groups=groups, bias=bias)
        self.reach = dilation * (width // 2)
        self.reflect = reflect

    def forward(self, x: Tensor, lengths: Tensor | None = None) -> Tensor:
        return self.convolve(x, self.weight, self.bias, lengths)

    def convolve(self, x: Tensor, weight: Tensor, bias: Tensor | None, lengths: Tensor | None = None) -> Tensor:
        if exporting() and self.groups == 1:
            return self._as_product(x, weight, bias)
        if self.reach == 0 and self.groups == 1:
            if bias is not None and x.is_cpu and not torch.is_grad_enabled():  # faster than accumulating onto the bias
                return F.linear(x, weight.squeeze(2)).add_(bias)
            return F.linear(x, weight.squeeze(2), bias)
        if self.reflect:
            x = torch.cat([x[:, 1 : self.reach + 1].flip(1), x, x[:, -self.reach - 1 : -1].flip(1)], 1)
            x = x if lengths is None else reflect_past_end(x, lengths + self.reach, self.reach)
        else:
            x = masked(x, frame_mask(x, lengths))
            if self.training and self.stride == (1,) and self.groups == 1 and winograd.suits(x, weight):
                return winograd.convolve(x, weight, bias, self.dilation[0])
        image = x[:, None].permute(0, 3, 1, 2)
        padding = 0 if self.reflect else self.reach
        y = F.conv2d(image, weight[:, :, None], bias, (1, *self.stride), (0, padding), (1, *self.dilation), self.groups)
        return y.permute(0, 2, 3, 1).squeeze(1)

    def _as_product(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        """The taps side by side, times one matrix: the form that has a fast integer kernel in onnxruntime."""
        if self.reach:
            span = 2 * self.reach
            (dilation,) = self.dilation
            (stride,) = self.stride
            x = F.pad(x, (0, 0, self.reach, self.reach), "reflect" if self.reflect else "constant")
            x = torch.cat([x[:, tap : tap - span or None : stride] for tap in range(0, span + 1, dilation)], 2)
        product = x @ constant(weight.permute(2, 1, 0).flatten(0, 1))
        return product if bias is None else product + constant(bias)


class ChannelNorm(nn.BatchNorm1d):
    """Batch normalisation of the last dimension."""

    def forward(self, x: Tensor) -> Tensor:
        if exporting():
            scale, shift = self.as_line()
            return x * constant(scale) + constant(shift)
        return super().forward(x.flatten(0, -2)).view(x.shape)

    def rectified(self, x: Tensor) -> Tensor:
        """With a ReLU after it. In eval mode, a slice of wider frames is not copied first."""
        if self.training or exporting():
            return self(x).relu()
        scale, shift = self.as_line()
        return torch.addcmul(shift, x, scale).relu_()

    def as_line(self) -> tuple[Tensor, Tensor]:
        """The scale and the shift that it amounts to in eval mode."""
        assert self.running_mean is not None and self.running_var is not None
        scale = (self.running_var + self.eps).rsqrt() * (self.weight if self.affine else 1)
        return scale, (self.bias if self.affine else 0) - self.running_mean * scale


class ChannelPrelu(nn.PReLU):
    """A learned negative slope for each channel of the last dimension."""

    def forward(self, x: Tensor) -> Tensor:
        if exporting():
            return torch.where(x > 0, x, x * constant(self.weight))
        return super().forward(x.flatten(0, -2)).view(x.shape)


class NormedConv(nn.Module):
    """Convolution, then batch normalisation, which in eval mode is folded into the weights."""

    def __init__(self, conv: TimeConv, epsilon: float = 1e-5) -> None:
        super().__init__()
        self.conv = conv
        self.norm = ChannelNorm(conv.out_channels, epsilon)

    def forward(self, x: Tensor) -> Tensor:
        if self.norm.training:
            return self.norm(self.conv(x))
        return self.conv.convolve(x, *self.folded())

    def folded(self) -> tuple[Tensor, Tensor]:
        """The weight and the bias of the one convolution that it amounts to in eval mode."""
        conv = self.conv
        scale, shift = self.norm.as_line()
        return conv.weight * scale[:, None, None], shift if conv.bias is None else shift + conv.bias * scale


class TdnnBlock(nn.Module):
    """Convolution, ReLU, then batch normalisation: ECAPA-TDNN's Conv1D + ReLU + BN."""

    def __init__(self, conv: TimeConv) -> None:
        super().__init__()
        self.conv = conv
        self.norm = ChannelNorm(conv.out_channels)

    def forward(self, x: Tensor, lengths: Tensor | None = None) -> Tensor:
        conv = self.conv
        is_product = conv.reach == 0 or (conv.reflect and lengths is None and x.shape[1] > conv.reach)
        if not (self.training and x.is_cpu and is_product and conv.stride == (1,) and conv.groups == 1):
            return self.norm(conv(x, lengths).relu())
        taps = reflected_taps(x, conv.kernel_size[0], conv.dilation[0]) if conv.reach else x
        # On rows the product is no view, so autograd lets the ReLU overwrite it without a copy.
        rows = F.linear(taps.flatten(0, 1), conv.weight.mT.flatten(1), conv.bias).relu_()
        return self.norm(rows).unflatten(0, x.shape[:2])
