"""What the language calls the back end's primitives."""

from collections.abc import Mapping

from tilewright.isa.pto.operations import FLOAT_BINARY, FLOAT_UNARY, POOLS

#: In the language, these primitives' own names belong to operations of a higher level.
WRITTEN_AS: Mapping[str, str] = {"conv2d": "qconv2d", "matmul": "qmatmul", "scale": "requantize"}


def spellings(*primitives: str) -> dict[str, str]:
    """The primitive behind each operation, on tensors and on tiles."""
    return {name: each for each in primitives for name in (WRITTEN_AS.get(each, each), f"tw.{each}")}


MATRIX_NAMES = spellings("conv2d", "matmul") | {"tw.depthwise": "conv2d"}
POOL_NAMES = spellings(*POOLS)
LANE_NAMES = spellings("scale", "qadd", "qmul", "lookup", "clz", "round_shift")
FLOAT_LANE_NAMES = spellings(*FLOAT_BINARY, *FLOAT_UNARY, "reinterpret")
#: On floats the matrix primitives have other attributes, and so names of their own.
FLOAT_MATRIX_NAMES = {f"{level}f{each}": each for each in ("conv2d", "matmul") for level in ("", "tw.")}
