"""Float operands at the edges of their ranges, and programs of one primitive each."""

import itertools

import ml_dtypes
import numpy as np

from tilewright import api
from tilewright.compiler.pipeline import compile_function
from tilewright.golden.pto.interpreter import interpret
from tilewright.isa.binary.program import Layer
from tilewright.isa.dtypes import DTYPES
from tilewright.isa.pto.builder import Builder


def every_value(dtype):
    return np.arange(1 << 16, dtype=np.uint16).view(DTYPES[dtype])


def corners(dtype):
    """Zeros, subnormals, the ends of the range, infinities and NaNs, with their neighbours."""
    info = ml_dtypes.finfo(DTYPES[dtype])
    top, bias = (1 << info.nexp) - 1, (1 << info.nexp - 1) - 1
    fields = (0, 1, 2, bias - info.nmant - 1, bias - 1, bias, bias + 1, bias + info.nmant, top - 1, top)
    half = 1 << info.nmant - 1
    parts = itertools.product((0, 1), fields, (0, 1, half, half + 1, 2 * half - 1))
    bits = [sign << info.bits - 1 | field << info.nmant | fraction for sign, field, fraction in parts]
    return np.array(bits, f"u{info.bits // 8}").view(DTYPES[dtype])


def any_bits(rng, dtype, count):
    """Many have few bits set, so that results land on ties."""
    size = DTYPES[dtype].itemsize
    bits = rng.integers(0, 1 << 8 * size, count)
    kept = bits & -1 << rng.integers(0, 6 * size, count)
    return np.where(rng.random(count) < 0.5, bits, kept).astype(f"u{size}").view(DTYPES[dtype])


def pairs(rng, dtype, count):
    """Every two corners, random pairs, and pairs so close that their difference cancels."""
    edge, a = corners(dtype), any_bits(rng, dtype, 2 * count)
    raw = a[:count].view(f"u{a.itemsize}")
    step = rng.integers(-(1 << 8 * a.itemsize - 5), 1 << 8 * a.itemsize - 5, count) >> rng.integers(
        0, 28, count
    )
    near = (raw.astype(np.int64) + step).astype(raw.dtype).view(a.dtype)
    b = np.concatenate([np.tile(edge, len(edge)), near, any_bits(rng, dtype, count)])
    return np.concatenate([np.repeat(edge, len(edge)), a]), b


def assert_primitives_agree(machine, on, arrays, build):
    """`build(builder, *inputs)` gives results, which must have the bits of NumPy's in the interpreter."""
    builder = Builder()
    names = {np.dtype(kind): name for name, kind in reversed(DTYPES.items())}
    outputs = list(build(builder, *(builder.input(x.shape, names[x.dtype]) for x in arrays)))
    function = builder.finish(outputs, layers=[Layer("all", "TEST")])
    expected = interpret(function, arrays)
    report = api.run(compile_function(function, machine).program, machine, on=on, inputs=arrays)
    assert report.fault is None
    makers = {op.result.name: op for op in function.ops}
    for value, got in zip(outputs, report.outputs.values(), strict=True):
        want, op = expected[value.name], makers[value.name]
        wrong = np.flatnonzero(got.view(f"u{got.itemsize}") != want.view(f"u{got.itemsize}"))
        assert not wrong.size, (
            f"{op.name} {op.attributes} to {value.dtype}: {wrong.size} differ, first {wrong[0]}: "
            f"{got.flat[wrong[0]]}, not {want.flat[wrong[0]]}"
        )
