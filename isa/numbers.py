"""Small facts of arithmetic that every layer needs."""

from collections.abc import Iterable

import numpy as np

FP16_MAX = 65504.0


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def round_up(size: int, multiple: int) -> int:
    return ceil_div(size, multiple) * multiple


def may_overlap(axes: Iterable[tuple[int, int]], size: int = 1) -> bool:
    """Whether items of that size, repeated by each `(count, stride)`, may meet. Rare interleavings say so."""
    reach = size
    for stride, count in sorted((abs(stride), count) for count, stride in axes if count > 1):
        if stride < reach:
            return True
        reach += (count - 1) * stride
    return False


def nearest_f32(number: float) -> float:
    with np.errstate(over="ignore"):
        return float(np.float32(number))
