"""Operators that take parts of a tensor."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

from tilewright.compiler.frontends.tflite.lowerings.indexing import dynamic_slice
from tilewright.compiler.frontends.tflite.node import Lowering, Node
from tilewright.compiler.library.quantized import layout
from tilewright.compiler.refusals import require, resolve_axis, supported
from tilewright.isa.pto.ir import Value


def slice_(node: Node) -> Value:
    shape, sizes = node.input(0).shape, node.integers(2, "sizes")
    if node.input(1).data is None and -1 not in sizes:
        fits = node.input(1).shape == (len(shape),) == (len(sizes),)
        require(
            fits and all(0 < n <= whole for n, whole in zip(sizes, shape, strict=True)),
            "its sizes do not fit its input",
        )
        node.produces(sizes)
        return dynamic_slice(node)
    starts = node.integers(1, "start")
    require(len(starts) == len(sizes) == len(shape), "it needs a start and a size for each axis")
    ranges = []
    for start, size, whole in zip(starts, sizes, shape, strict=True):
        end = whole if size == -1 else start + size
        require(0 <= start < end <= whole, f"it takes {start} to {end} from an axis of {whole}")
        ranges.append(range(start, end))
    node.produces([len(indices) for indices in ranges])
    return layout.select(node.builder, node.value(0), ranges or [range(1)])


def strided_slice(node: Node) -> Value:
    source = node.input(0).shape
    begins, ends, steps = (node.integers(index, "bounds", decides_shape=False) for index in (1, 2, 3))
    require(len(begins) == len(ends) == len(steps) <= 32, "its starts, ends and strides differ in length")
    supported(not node.option("offset"), "its ends are offsets")

    def flagged(mask: str, entry: int) -> bool:
        return bool(node.option(f"{mask}_mask") >> entry & 1)

    entries = range(len(begins))
    ellipses = [entry for entry in entries if flagged("ellipsis", entry)]
    named = sum(entry not in ellipses and not flagged("new_axis", entry) for entry in entries)
    require(len(ellipses) <= 1 and named <= len(source), "it names more axes than its input has")
    ranges: list[range] = []
    shape: list[int] = []

    def keep_whole(count: int) -> None:
        sizes = source[len(ranges) :][:count]
        shape.extend(sizes)
        ranges.extend(map(range, sizes))

    for entry, begin, end, step in zip(entries, begins, ends, steps, strict=True):
        if entry in ellipses:
            keep_whole(len(source) - named)
        elif flagged("new_axis", entry):
            shape.append(1)
        else:
            require(step, "it has a stride of zero")
            size = source[len(ranges)]
            start = None if flagged("begin", entry) else begin
            if flagged("shrink_axis", entry):
                supported(step > 0, "it drops an axis that it walks backwards")
                require(-size <= (start or 0) < size, f"it takes index {start} of {size}")
                ranges.append(range(size)[start:][:1])
            else:
                ranges.append(range(size)[start : None if flagged("end", entry) else end : step])
                shape.append(len(ranges[-1]))
    keep_whole(len(source))
    node.produces(shape)
    return layout.select(node.builder, node.value(0), ranges or [range(1)])


def split(node: Node) -> list[Value]:
    shape, count = node.input(1).shape, len(node.outputs)
    axis = node.axis(0, len(shape))
    require(shape[axis] % count == 0, f"{count} parts do not divide an axis of {shape[axis]}")
    return _parts(node, 1, axis, [shape[axis] // count] * count)


def split_v(node: Node) -> list[Value]:
    shape, sizes = node.input(0).shape, node.integers(1, "sizes")
    axis = node.axis(2, len(shape))
    if -1 in sizes:
        sizes[sizes.index(-1)] = shape[axis] - sum(sizes) - 1
    require(sum(sizes) == shape[axis], f"its parts do not add up to {shape[axis]}")
    return _parts(node, 0, axis, sizes)


def unpack(node: Node) -> list[Value]:
    shape = node.input(0).shape
    axis = resolve_axis(node.option("axis"), len(shape))
    require(shape[axis] == len(node.outputs), f"it has {len(node.outputs)} outputs, not {shape[axis]}")
    node.produces(*[shape[:axis] + shape[axis + 1 :]] * shape[axis])
    x = node.value(0)
    return [layout.select_along(node.builder, x, axis, range(at, at + 1)) for at in range(shape[axis])]


def _parts(node: Node, index: int, axis: int, sizes: Sequence[int]) -> list[Value]:
    x = node.value(index)
    node.produces(*((*x.shape[:axis], size, *x.shape[axis + 1 :]) for size in sizes))
    cuts = pairwise(accumulate(sizes, initial=0))
    return [layout.select_along(node.builder, x, axis, range(start, end)) for start, end in cuts]


LOWERINGS: dict[str, Lowering] = {
    "SLICE": slice_,
    "STRIDED_SLICE": strided_slice,
    "SPLIT": split,
    "SPLIT_V": split_v,
    "UNPACK": unpack,
}
