"""Sliding windows."""

from collections.abc import Iterator

from tilewright.golden.pto.call import Call
from tilewright.isa.dtypes import Array


def taps(
    call: Call, x: Array, kernel: tuple[int, ...]
) -> Iterator[tuple[int, int, tuple[slice, ...], Array]]:
    """Yields each kernel position, the result's pixels for which it is no padding, and what they read."""
    rows, columns = (list(_axis_taps(call, axis, x.shape[1 + axis], kernel[axis])) for axis in (0, 1))
    for ky, to_rows, from_rows in rows:
        for kx, to_columns, from_columns in columns:
            yield ky, kx, (slice(None), to_rows, to_columns), x[:, from_rows, from_columns]


def _axis_taps(call: Call, axis: int, size: int, kernel: int) -> Iterator[tuple[int, slice, slice]]:
    stride = call.attributes["stride"][axis]
    dilation = call.attributes.get("dilation", (1, 1))[axis]
    for tap in range(kernel):
        origin = tap * dilation - call.attributes["padding"][axis]
        first = max(0, -(origin // stride))
        last = min(call.type.shape[1 + axis] - 1, (size - 1 - origin) // stride)
        if first <= last:
            source = slice(origin + first * stride, origin + last * stride + 1, stride)
            yield tap, slice(first, last + 1), source
