"""Random layers that multiply and accumulate, and pools."""

import math
from typing import Any

from tilewright.verification.fuzz.networks.builder import Handle
from tilewright.verification.fuzz.networks.draw import KERNELS, LayerDraw


def convolution(x: Handle, draw: LayerDraw) -> Handle | None:
    if len(x.shape) != 4:
        return None
    kernel, dilation = draw.pair(KERNELS), draw.pair((1, 1, 1, 2, 3))
    divisors = [groups for groups in range(2, 6) if x.shape[3] % groups == 0]
    groups = draw.choice(divisors) if divisors and draw.chance(0.3) else 1
    channels = math.ceil(draw.channels() / groups) * groups
    window: dict[str, Any] = dict(draw.window(), per_channel=draw.chance(0.8))
    y = x.conv(channels, kernel, dilation=dilation, groups=groups, **window)
    return draw.if_cheap(y, math.prod(kernel) * x.shape[3] // groups)


def depthwise(x: Handle, draw: LayerDraw) -> Handle | None:
    if len(x.shape) != 4:
        return None
    kernel, dilation = draw.pair(KERNELS), draw.pair((1, 1, 1, 2, 3))
    more: dict[str, Any] = dict(draw.window(), per_channel=draw.chance(0.8))
    y = x.depthwise(kernel, multiplier=draw.choice((1, 1, 1, 2, 3)), dilation=dilation, **more)
    return draw.if_cheap(y, math.prod(kernel))


def transposed_convolution(x: Handle, draw: LayerDraw) -> Handle | None:
    if len(x.shape) != 4:
        return None
    kernel, window = draw.pair(KERNELS), draw.window()
    size = []
    for n, k, s in zip(x.shape[1:3], kernel, window["stride"], strict=True):
        size.append((n - 1) * s + (1 if window["padding"] == "same" else k) + draw.number(0, s - 1))
    y = x.transpose_conv(draw.channels(), kernel, size=size, bias=draw.chance(), **window)
    return draw.if_cheap(y, math.prod(kernel) * x.shape[3] / math.prod(window["stride"]))


def dense(x: Handle, draw: LayerDraw) -> Handle | None:
    flags: dict[str, Any] = {name: draw.chance() for name in ("keep_dims", "per_channel", "bias")}
    return draw.if_cheap(x.dense(draw.channels(), activation=draw.activation(), **flags), x.shape[-1])


def batch_matmul(x: Handle, draw: LayerDraw) -> Handle | None:
    if not 2 <= len(x.shape) <= 4:
        return None
    adj_x, adj_y = draw.chance(0.3), draw.chance(0.3)
    depth = x.shape[-2 if adj_x else -1]
    batch = [1 if draw.chance(0.3) else size if size > 1 else draw.number(1, 2) for size in x.shape[:-2]]
    other = draw.partner(x, (*batch[draw.number(0, 1) :], *(depth, draw.channels())[:: -1 if adj_y else 1]))
    return draw.if_cheap(x.matmul(other, adj_x=adj_x, adj_y=adj_y), depth)


def pool(x: Handle, draw: LayerDraw) -> Handle | None:
    if len(x.shape) != 4:
        return None
    y = (x.average_pool if draw.chance() else x.max_pool)(draw.pair(KERNELS), **draw.window())
    return draw.if_cheap(y, 1)


def residual(x: Handle, draw: LayerDraw) -> Handle | None:
    if len(x.shape) != 4:
        return None
    kernel, channels, depthwise = draw.pair((1, 3)), x.shape[3], draw.chance()
    y = x.depthwise(kernel) if depthwise else x.conv(channels, kernel, activation=draw.activation())
    return draw.if_cheap(
        y.add(x, activation=draw.activation()), math.prod(kernel) * (1 if depthwise else channels)
    )
