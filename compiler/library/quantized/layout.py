"""Slices, transposes, broadcasts and joins as `view`, `take` and `assemble`."""

import math
from collections.abc import Sequence

from tilewright.compiler.library.quantized.windows import Slide
from tilewright.isa.pto.builder import Builder
from tilewright.isa.pto.ir import Value, dense_strides


def view(builder: Builder, x: Value, shape: Sequence[int], strides: Sequence[int], offset: int = 0) -> Value:
    """A strided view, or a plain reshape if it reads all of `x` in order."""
    steps = zip(shape, strides, dense_strides(tuple(shape)), strict=True)
    if math.prod(shape) == x.type.elements and all(size == 1 or a == b for size, a, b in steps):
        return builder.reshape(x, shape)
    return builder.emit("view", shape, x.dtype, {"x": x}, offset=offset, strides=tuple(strides))


def select(builder: Builder, x: Value, ranges: Sequence[range]) -> Value:
    """The elements whose index along each axis lies in that axis's range."""
    axes = list(zip(ranges, dense_strides(x.shape), strict=True))
    offset = sum(indices.start * stride for indices, stride in axes)
    strides = [stride * (indices.step if len(indices) > 1 else 1) for indices, stride in axes]
    return view(builder, x, [len(indices) for indices in ranges], strides, offset)


def select_along(builder: Builder, x: Value, axis: int, indices: range) -> Value:
    return select(builder, x, [indices if at == axis else range(size) for at, size in enumerate(x.shape)])


def transpose(builder: Builder, x: Value, order: Sequence[int]) -> Value:
    strides = dense_strides(x.shape)
    return view(builder, x, [x.shape[axis] for axis in order], [strides[axis] for axis in order])


def with_rank(builder: Builder, x: Value, rank: int) -> Value:
    """Adds leading axes of size 1."""
    return builder.reshape(x, (1,) * (rank - len(x.shape)) + x.shape)


def broadcast(builder: Builder, x: Value, shape: Sequence[int]) -> Value:
    x = with_rank(builder, x, len(shape))
    steps = zip(x.shape, dense_strides(x.shape), strict=True)
    return view(builder, x, shape, [stride if size > 1 else 0 for size, stride in steps])


def take(builder: Builder, x: Value, axis: int, indices: Sequence[int]) -> Value:
    """The entries `indices` along `axis`, as a view if they are evenly spaced."""
    entries = tuple(int(index) for index in indices)
    step = entries[1] - entries[0] if len(entries) > 1 else 1
    if step and all(entry == entries[0] + at * step for at, entry in enumerate(entries)):
        return select_along(builder, x, axis, range(entries[0], entries[-1] + step, step))
    shape = (*x.shape[:axis], len(entries), *x.shape[axis + 1 :])
    return builder.emit("take", shape, x.dtype, {"x": x}, axis=axis, indices=entries)


def assemble(
    builder: Builder,
    shape: Sequence[int],
    parts: Sequence[tuple[Value, int]],
    strides: Sequence[int],
    fill: int | None = None,
) -> Value:
    """Writes each part at its offset, all with the same strides."""
    first = parts[0][0]
    if first.shape == tuple(shape):
        return first
    return builder.emit(
        "assemble",
        shape,
        first.dtype,
        {f"x{index}": part for index, (part, _) in enumerate(parts)},
        offsets=tuple(offset for _, offset in parts),
        strides=(tuple(strides),) * len(parts),
        **({} if fill is None else {"fill": fill}),
    )


def concatenate(builder: Builder, parts: Sequence[Value], axis: int) -> Value:
    shape = list(parts[0].shape)
    shape[axis] = sum(part.shape[axis] for part in parts)
    strides = dense_strides(tuple(shape))
    placed, position = [], 0
    for part in parts:
        placed.append((part, position * strides[axis]))
        position += part.shape[axis]
    return assemble(builder, shape, placed, strides)


def stacked(builder: Builder, x: Value, batch: Sequence[int]) -> Value:
    """A factor of a batched product with one leading axis: one matrix, or one for each entry of `batch`."""
    if math.prod(x.shape[:-2]) > 1:
        x = broadcast(builder, x, (*batch, *x.shape[-2:]))
    return builder.reshape(x, (math.prod(x.shape[:-2]), *x.shape[-2:]))


def pad(builder: Builder, x: Value, margins: Sequence[Sequence[int]], fill: int) -> Value:
    """Surrounds `x` with `fill`; `margins` holds the amounts before and after each axis."""
    shape = tuple(size + sum(margin) for size, margin in zip(x.shape, margins, strict=True))
    strides = dense_strides(shape)
    offset = sum(margin[0] * stride for margin, stride in zip(margins, strides, strict=True))
    return assemble(builder, shape, [(x, offset)], strides, fill)


def tile(builder: Builder, x: Value, counts: Sequence[int]) -> Value:
    sizes = [size for pair in zip(counts, x.shape, strict=True) for size in pair]
    strides = [stride for own in dense_strides(x.shape) for stride in (0, own)]
    kept = [at for at, size in enumerate(sizes) if size > 1] or [0]
    repeated = view(builder, x, [sizes[at] for at in kept], [strides[at] for at in kept])
    return builder.reshape(repeated, [count * size for count, size in zip(counts, x.shape, strict=True)])


def depth_as_channels(builder: Builder, x: Value, depth: Slide, groups: int, fill: int) -> Value:
    """NxDxHxWxC as an image for each position of a window along D, with that window's taps in each group."""
    x = pad(builder, x, [(0, 0), (depth.before, depth.after), *[(0, 0)] * 3], fill)
    (batch, _, height, width, channels), (image, plane, _, pixel, _) = x.shape, dense_strides(x.shape)
    shape = (batch, depth.positions, height * width, groups, depth.kernel, channels // groups)
    strides = (image, plane * depth.stride, pixel, channels // groups, plane * depth.dilation, 1)
    taps = view(builder, x, shape, strides)
    return builder.reshape(taps, (batch * depth.positions, height, width, depth.kernel * channels))


def depth_in_weights(builder: Builder, w: Value) -> Value:
    """KD x KH x KW x C x O as the kernel for `depth_as_channels`."""
    depth, height, width, channels, outputs = w.shape
    return builder.reshape(transpose(builder, w, (1, 2, 0, 3, 4)), (height, width, depth * channels, outputs))
