"""Element-wise operators on f32 arrays, for the tables that are worked out when compiling.

Functions that C leaves inexact go by way of double precision, so that a table is the same on every platform.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tilewright.compiler.library.quantized import tables
from tilewright.isa.dtypes import Array

#: Takes an operator's options, and then its inputs.
RealFunction = Callable[..., Array]
Options = Mapping[str, Any]


def _exact(function: Callable[..., Array]) -> RealFunction:
    return lambda _, *inputs: function(*inputs)


def _rounded(function: Callable[..., Array]) -> RealFunction:
    return lambda _, *inputs: function(*(x.astype(np.float64) for x in inputs)).astype(np.float32)


def _gelu(options: Options, x: Array) -> Array:
    if options.get("approximate"):
        inner = np.float32(math.sqrt(2 / math.pi)) * (x + np.float32(0.044715) * x * x * x)
        return 0.5 * x * (1 + tables.tanh(inner))
    return 0.5 * x * _rounded(np.vectorize(math.erfc))(options, x * np.float32(-math.sqrt(0.5)))


REAL_FUNCTIONS: Mapping[str, RealFunction] = {
    "ABS": _exact(np.abs),
    "ADD": _exact(np.add),
    "CEIL": _exact(np.ceil),
    "COS": _rounded(np.cos),
    "DIV": _exact(np.divide),
    "ELU": _rounded(lambda x: np.maximum(x, 0) + np.expm1(np.minimum(x, 0))),
    "EXP": _rounded(np.exp),
    "FLOOR": _exact(np.floor),
    "GELU": _gelu,
    "HARD_SWISH": _exact(lambda x: x * np.clip(x + 3, 0, 6) / 6),
    "LEAKY_RELU": lambda options, x: np.where(x > 0, x, x * np.float32(options.get("alpha", 0))),
    "LOG": _rounded(np.log),
    "LOGISTIC": _exact(tables.logistic),
    "MAXIMUM": _exact(np.maximum),
    "MINIMUM": _exact(np.minimum),
    "MUL": _exact(np.multiply),
    "NEG": _exact(np.negative),
    "POW": _rounded(np.power),
    "RELU": _exact(lambda x: np.maximum(x, 0)),
    "RELU6": _exact(lambda x: np.clip(x, 0, 6)),
    "RELU_0_TO_1": _exact(lambda x: np.clip(x, 0, 1)),
    "RELU_N1_TO_1": _exact(lambda x: np.clip(x, -1, 1)),
    "ROUND": _exact(np.rint),
    "RSQRT": _exact(lambda x: 1 / np.sqrt(x)),
    "SIGN": _exact(np.sign),
    "SIN": _rounded(np.sin),
    "SQRT": _exact(np.sqrt),
    "SQUARE": _exact(np.square),
    "SQUARED_DIFFERENCE": _exact(lambda a, b: np.square(a - b)),
    "SUB": _exact(np.subtract),
    "TANH": _exact(tables.tanh),
}
BINARY = frozenset({"ADD", "DIV", "MAXIMUM", "MINIMUM", "MUL", "POW", "SQUARED_DIFFERENCE", "SUB"})
