"""Random arrays, with more than their share of the values at which arithmetic goes wrong."""

import ml_dtypes
import numpy as np

from tilewright.isa.dtypes import DTYPES, FLOATS, Array


def random_data(seed: int, shape: tuple[int, ...], dtype: str) -> Array:
    rng, kind = np.random.default_rng(seed), DTYPES[dtype]
    if dtype == "pred":
        return rng.integers(0, 2, shape, kind)
    noise = rng.integers(0, 256, (*shape, kind.itemsize), np.uint8).view(kind).reshape(shape)
    if dtype in FLOATS:
        info = ml_dtypes.finfo(kind)
        ends = [
            0.0,
            1.0,
            0.5,
            2.5,
            np.inf,
            np.nan,
            *map(float, (info.max, info.tiny, info.smallest_subnormal)),
        ]
        edges = np.array([*ends, *(-end for end in ends)]).astype(kind)
        usual = noise if rng.random() < 0.1 else rng.normal(0, rng.choice([1, 1, 4, 100]), shape).astype(kind)
    else:
        low, high = np.iinfo(kind).min, np.iinfo(kind).max
        edges = np.array([0, 1, 2, low, low + 1, high - 1, high, max(low, -1)], kind)
        usual = noise if rng.random() < 0.7 else rng.integers(max(low, -20), 21, shape, kind)
    return np.where(rng.random(shape) < rng.choice([0, 0, 0.05, 0.3]), rng.choice(edges, shape), usual)
