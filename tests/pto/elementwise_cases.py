"""Programs that use every element-wise and reducing tile operation, and inputs full of edge cases."""

import math
from dataclasses import dataclass, field

import numpy as np

from tests.pto.elementwise_reference import INFINITY_CODES, NAN_CODES, ends, width
from tests.support.pto_checks import program
from tilewright.isa.dtypes import DTYPES, dtype_name
from tilewright.isa.pto.ir import FLOATS, INTEGERS

MODES = ("eq", "ne", "lt", "gt", "le", "ge")
FOLDS = ("SUM", "PROD", "MAX", "MIN", "ARGMAX", "ARGMIN")
#: The run-time scalar `%n`. It wraps in the narrow types.
RUN_TIME = -70_003


@dataclass
class Use:
    """Each letter of `operands` is an input. `dtype` is the result's, if that is declared."""

    name: str
    operands: str
    attributes: dict = field(default_factory=dict)
    dtype: str = ""

    def text(self, shape):
        settings = ", ".join(f"{key}={value}".lower() for key, value in self.attributes.items())
        text = f"{self.name} {', '.join(f'%{letter}' for letter in self.operands)}"
        if "ARG" in self.name:
            shape = (shape[0], 1) if "ROW" in self.name else (1, shape[1])
        return (
            text
            + f" {{{settings}}}" * bool(settings)
            + f" : tile<{self.dtype}{list(shape)}>" * bool(self.dtype)
        )


def edge_values(dtype):
    if dtype in INTEGERS:
        (low, high), bits = ends(dtype), width(dtype)
        numbers = [0, 1, -1, 2, 7, -7, low, low + 1, high, high - 1, high // 2 + 1, bits - 1, bits, bits + 1]
        return np.array(numbers).astype(DTYPES[dtype])
    top, sign = INFINITY_CODES[dtype], 1 << width(dtype) - 1
    smallest_normal = top & -top
    one = (top >> 1) & top
    # The last of these is half of the gap above 1, which makes ties.
    positive = [0, 1, smallest_normal - 1, one, one + 1, top - 1, top]
    positive.append(one - smallest_normal * smallest_normal.bit_length())
    codes = [*positive, *(sign | code for code in positive), top + 1, sign | NAN_CODES[dtype] + 1]
    return np.array(codes, f"u{width(dtype) // 8}").view(DTYPES[dtype])


def random_values(rng, dtype, shape):
    """A mix of any bits, small numbers and edge cases."""
    size = math.prod(shape)
    bits = np.frombuffer(rng.bytes(size * DTYPES[dtype].itemsize), DTYPES[dtype])
    small = (rng.normal(0, 4, size) if dtype in FLOATS else rng.integers(-9, 10, size)).astype(DTYPES[dtype])
    return rng.choice(np.concatenate([bits, small, rng.choice(edge_values(dtype), size // 2)]), shape)


def make_inputs(dtype, shape, seed=0):
    """`a` and `b` start with each pair of edge cases. `d`, `r` and `c` divide, and `o` multiplies up."""
    rng, edges = np.random.default_rng(seed), edge_values(dtype)
    shapes = dict.fromkeys("abx", shape) | {"r": (shape[0], 1), "c": (1, shape[1])}
    inputs = {name: random_values(rng, dtype, size) for name, size in shapes.items()}
    if math.prod(shape) >= len(edges) ** 2:
        for name, grid in zip("ab", np.meshgrid(edges, edges), strict=True):
            inputs[name].reshape(-1)[: grid.size] = grid.reshape(-1)
    inputs["d"] = inputs["b"].copy()
    if dtype in INTEGERS:
        inputs["o"] = inputs["x"] | 1
        for name in "drc":
            inputs[name][inputs[name] == 0] = 3
    else:
        inputs["o"] = rng.normal(0, 2, shape).astype(DTYPES[dtype])
    return inputs | {"p": rng.integers(0, 2, shape, np.uint8), "s": np.array([RUN_TIME], np.int32)}


def _division(_dtype):
    return [
        *(Use(name, "ad") for name in ("TDIV", "TREM")),
        Use("TROWEXPANDDIV", "ar"),
        Use("TCOLEXPANDDIV", "ac"),
        *(Use(name, "a", {"scalar": "%n"}) for name in ("TDIVS", "TREMS")),
    ]


def _elementwise(dtype):
    twins = ["TADD", "TSUB", "TMUL", "TMAX", "TMIN"]
    singles = ["TABS", "TNEG", "TRELU"]
    if dtype in INTEGERS:
        twins, singles = [*twins, "TAND", "TOR", "TXOR", "TSHL", "TSHR"], [*singles, "TNOT"]
    else:
        singles += ["TEXP", "TLOG", "TRECIP", "TSQRT", "TRSQRT"]
    scalars = (-7, "%n") if dtype in INTEGERS else (0.1, -0.0, "%n")
    divisors = (-7, 8, -1) if dtype in INTEGERS else (0.1, 0)
    return [
        *(Use(name, "ab") for name in twins),
        *(Use(name, "a") for name in singles),
        *(Use(f"{name}S", "a", {"scalar": scalar}) for name in twins for scalar in scalars),
        *(Use(name, "a", {"scalar": scalar}) for name in ("TDIVS", "TREMS") for scalar in divisors),
        *(Use("TCMP", "ab", {"mode": mode}) for mode in MODES),
        *(Use("TCMPS", "a", {"mode": mode, "scalar": scalars[i % 2]}) for i, mode in enumerate(MODES)),
        Use("TSUB", "rc", {"broadcast": True}),
        Use("TCMP", "ca", {"broadcast": True, "mode": "le"}),
        Use("TFMA", "abx"),
        Use("TSEL", "pab"),
        *(Use("TSELS", "pa", {"scalar": scalar}) for scalar in scalars),
        *(Use("TEXPANDS", "", {"scalar": scalar}, dtype) for scalar in scalars),
        *(Use("TCVT", "a", {"sat": sat}, target) for target in INTEGERS for sat in (False, True)),
    ]


def _reductions(dtype):
    uses = []
    for prefix, vector in (("TROW", "r"), ("TCOL", "c")):
        uses += [Use(prefix + name, "o" if name == "PROD" else "a") for name in FOLDS]
        uses += [Use(f"{prefix}ARGMAX", "x", dtype="u32"), Use(f"{prefix}EXPAND", vector, dtype=dtype)]
        uses += [Use(f"{prefix}EXPAND{name}", f"a{vector}") for name in ("ADD", "SUB", "MUL", "MAX", "MIN")]
        if dtype in FLOATS:
            uses += [Use(f"{prefix}SUM", "o"), Use(f"{prefix}PROD", "a")]
            uses += [Use(f"{prefix}EXPANDEXPDIF", f"o{vector}", dtype=wide) for wide in ("", "f32")]
    return uses


#: Long division is apart because it takes far more instructions than all the rest.
GROUPS = {"elementwise": _elementwise, "reductions": _reductions, "division": _division}


def build(uses, inputs):
    """Returns each use's result. The tiles have room around them, with padding that must take no part."""
    dtypes = {name: "pred" if name in "pq" else dtype_name(array.dtype) for name, array in inputs.items()}
    parameters = [f"%in_{name}: tensor<{dtypes[name]}{list(array.shape)}>" for name, array in inputs.items()]
    lines = ["%n = element %in_s {at=[0]}"] if "s" in inputs else []
    for name in sorted({letter for use in uses for letter in use.operands}):
        shape = list(inputs[name].shape)
        room = [size + 3 for size in shape]
        lines.append(f"%{name} = TLOAD %in_{name} : tile<{dtypes[name]}{room}, valid={shape}, pad=max>")
    lines += [f"%y{index} = {use.text(inputs['a'].shape)}" for index, use in enumerate(uses)]
    lines.append("return " + ", ".join(f"%y{index}" for index in range(len(uses))))
    return program(", ".join(parameters), "\n".join(lines))
