"""Small facts of arithmetic that every layer needs."""

import numpy as np

FP16_MAX = 65504.0


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def round_up(size: int, multiple: int) -> int:
    return ceil_div(size, multiple) * multiple


def nearest_f32(number: float) -> float:
    with np.errstate(over="ignore"):
        return float(np.float32(number))
