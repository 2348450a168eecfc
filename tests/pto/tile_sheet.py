"""Builds a program of many tile operations, along with the results that they must have."""

import math
from fractions import Fraction

import numpy as np

from tests.support.pto_checks import assert_compiles_right, interpret, program
from tilewright.isa.dtypes import DTYPES, dtype_name

HALF = Fraction(1, 2)
ROUND = {
    "rne": round,
    "rtz": math.trunc,
    "rtm": math.floor,
    "rtp": math.ceil,
    "rna": lambda x: math.floor(x + HALF) if x >= 0 else math.ceil(x - HALF),
    "rto": lambda x: int(x) if x == int(x) else math.floor(x) | 1,
    "rhb": lambda x: math.floor(x + HALF),
}


def wrapped(values, dtype):
    """Python's integers, cut to the type."""
    return (np.array(values, object) % 2**32).astype(np.uint32).astype(DTYPES[dtype])


def table(rows, columns, entry):
    return [[entry(r, c) for c in range(columns)] for r in range(rows)]


class Sheet:
    def __init__(self, seed=0):
        self.rng = np.random.default_rng(seed)
        self.parameters, self.lines, self.inputs = [], [], []
        self.segments, self.results = {}, {}

    def sizes(self, count, low=2, high=12):
        return self.rng.integers(low, high, count).tolist()

    def random(self, dtype, *shape):
        """Any bits, and so NaNs too; the ends of an integer type are frequent."""
        kind = DTYPES[dtype]
        array = self.rng.integers(0, 256, (*shape, kind.itemsize), np.uint8).view(kind).reshape(shape)
        if kind.kind in "iu":
            ends = self.rng.choice([np.iinfo(kind).min, np.iinfo(kind).max], shape).astype(kind)
            array = np.where(self.rng.random(shape) < 0.2, ends, array)
        return array

    def tensor(self, array, dtype=None, kind="tensor"):
        name = f"%m{len(self.inputs)}"
        self.parameters.append(f"{name}: {kind}<{dtype or dtype_name(array.dtype)}{list(array.shape)}>")
        self.inputs.append(array)
        return name

    def segment(self, first, last):
        name = self.tensor(first, kind="inout segment")
        self.segments[name] = last
        return name

    def value(self, text):
        self.lines.append(f"%v{len(self.lines)} = {text}")
        return f"%v{len(self.lines) - 1}"

    def tile(self, array, dtype=None, room=None, pad="null"):
        dtype, shape = dtype or dtype_name(array.dtype), list(array.shape)
        kind = f"tile<{dtype}{room or shape}, valid={shape}, pad={pad}>"
        return self.value(f"TLOAD {self.tensor(array, dtype)} : {kind}")

    def scalar(self, number):
        """One that is known only at run time."""
        return self.value(f"element {self.tensor(np.int32([number]))} {{at=[0]}}")

    def expect(self, text, *wanted):
        names = [f"%r{len(self.results) + index}" for index in range(len(wanted))]
        self.lines.append(f"{', '.join(names)} = {text}")
        self.results |= dict(zip(names, wanted, strict=True))
        return names[0]

    def source(self):
        ending = [f"return {', '.join(self.results)}"] * bool(self.results)
        return program(", ".join(self.parameters), "\n".join(self.lines + ending))

    def check(self, machine, **options):
        """The interpreter must give the expected bits, and the compiled program the interpreter's."""
        source, expected = self.source(), self.segments | self.results
        for (name, wanted), found in zip(expected.items(), interpret(source, *self.inputs), strict=True):
            lines = "\n".join(line for line in self.lines if name in line.replace(",", " ").split())
            assert found.dtype == wanted.dtype, lines
            bits = (array.view(f"u{array.itemsize}") for array in (found, wanted))
            np.testing.assert_array_equal(*bits, err_msg=lines, strict=True)
        assert_compiles_right(source, machine, *self.inputs, **options)
