"""The lowering of each TFLite builtin to PTO primitives, by operator family."""

from collections.abc import Mapping

from tilewright.compiler.frontends.tflite.lowerings import (
    activations,
    arithmetic,
    control,
    conversion,
    convolution,
    dense,
    functions,
    indexing,
    joining,
    logic,
    pooling,
    recurrent,
    resizing,
    shapes,
    slicing,
)
from tilewright.compiler.frontends.tflite.node import Lowering

_FAMILIES = (
    control,
    functions,
    indexing,
    logic,
    recurrent,
    activations,
    arithmetic,
    conversion,
    convolution,
    dense,
    joining,
    pooling,
    resizing,
    shapes,
    slicing,
)

LOWERINGS: Mapping[str, Lowering] = {
    name: lowering for family in _FAMILIES for name, lowering in family.LOWERINGS.items()
}
