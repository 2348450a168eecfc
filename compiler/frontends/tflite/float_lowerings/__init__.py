"""The lowerings that take the place of those in `lowerings/` where a float model computes on floats."""

from collections.abc import Mapping

from tilewright.compiler.frontends.tflite.float_lowerings import (
    activations,
    arithmetic,
    groups,
    moves,
    pooling,
    products,
    recurrent,
)
from tilewright.compiler.frontends.tflite.float_node import FloatLowering

FLOAT_LOWERINGS: Mapping[str, FloatLowering] = {
    name: lowering
    for family in (activations, arithmetic, groups, moves, pooling, products, recurrent)
    for name, lowering in family.LOWERINGS.items()
}
