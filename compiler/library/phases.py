"""A transposed convolution as a plain one for each phase, so that no inserted zero is multiplied."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

from tilewright.compiler.library.quantized import layout
from tilewright.compiler.library.quantized.windows import Slide
from tilewright.compiler.refusals import supported
from tilewright.isa.pto.builder import Builder
from tilewright.isa.pto.ir import Value, dense_strides

_MOST_PHASES = 1024


@dataclass(frozen=True)
class _Phase:
    """The results along one axis that agree modulo the stride: a plain convolution of some `taps`."""

    first: int
    count: int
    taps: list[int]
    inputs: range
    slide: Slide


def by_phases(
    b: Builder,
    x: Value,
    w: Value,
    rows: Slide,
    columns: Slide,
    convolve: Callable[[Value, Value, Slide, Slide], Value],
    untouched: Callable[[], Value],
) -> Value:
    """The transpose of the convolution that slides by `rows` and `columns` over the result.

    `w` is KH x KW x (C / groups) x O. `untouched` gives a pixel that no input reaches.
    """
    phases = min(rows.stride, rows.size) * min(columns.stride, columns.size)
    supported(phases <= _MOST_PHASES, f"its strides make more than {_MOST_PHASES} phases")
    shape = (x.shape[0], rows.size, columns.size, w.shape[3])
    image, row, pixel, _ = dense_strides(shape)
    parts = []
    for down, across in product(_phases(rows, x.shape[1]), _phases(columns, x.shape[2])):
        if down.inputs and across.inputs:
            kernel = layout.take(b, layout.take(b, w, 0, down.taps), 1, across.taps)
            source = layout.select(b, x, [range(shape[0]), down.inputs, across.inputs, range(x.shape[3])])
            part = convolve(source, kernel, down.slide, across.slide)
        else:
            part = layout.broadcast(b, untouched(), (shape[0], down.count, across.count, shape[3]))
        parts.append((part, down.first * row + across.first * pixel))
    return layout.assemble(b, shape, parts, (image, row * rows.stride, pixel * columns.stride, 1))


def _phases(forward: Slide, inputs: int) -> list[_Phase]:
    """`forward` slides over the result, and its `before` may be negative."""
    phases, stride = [], forward.stride
    spacing = forward.dilation // math.gcd(stride, forward.dilation)
    for first in range(min(stride, forward.size)):
        count = len(range(first, forward.size, stride))
        reach = {tap: first + forward.before - tap * forward.dilation for tap in range(forward.kernel)}
        taps = [tap for tap in reversed(reach) if reach[tap] % stride == 0]
        start, end = (reach[taps[0]] // stride, reach[taps[-1]] // stride + count) if taps else (0, 0)
        read = range(max(start, 0), min(end, inputs))
        slide = Slide(len(read), len(taps), 1, spacing, read.start - start, end - read.stop)
        phases.append(_Phase(first, count, taps, read, slide))
    return phases
