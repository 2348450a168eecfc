"""A chain of convolutions in primitives, for the tests of several cores."""

import numpy as np

from tilewright.isa.binary.program import Layer
from tilewright.isa.pto.builder import Builder
from tilewright.verification.fuzz.networks.builder import random_array

DRAIN = {
    "x_zero": 0,
    "w_zero": 0,
    "multiplier": 1,
    "shift": 12,
    "rounding": "up",
    "zero": 0,
    "low": -128,
    "high": 127,
}


def convolutions(shape, count=2):
    builder, rng, channels = Builder(), np.random.default_rng(0), shape[3]
    x, geometry = (
        builder.input(shape, "i8"),
        {"stride": (1, 1), "dilation": (1, 1), "padding": (1,) * 4, "groups": 1},
    )
    for _ in range(count):
        w = builder.constant(random_array(rng, (3, 3, channels, channels), "i8"))
        x = builder.emit("qconv2d", shape, "i8", {"x": x, "w": w}, **geometry, **DRAIN)
    return builder.finish([x], layers=[Layer("only", "test")])
