"""The logistic and tanh of an integer LSTM, in 16-bit fixed point. Qm has m integer bits of its 15."""

import math
from collections.abc import Callable
from functools import cache, partial

import numpy as np

from tilewright.compiler.library import integers
from tilewright.compiler.library.emitter import Emitter
from tilewright.compiler.library.quantized.scaling import Factor, limits, rescale, scaled_product
from tilewright.compiler.library.quantized.wide_tables import LONG_SHARE, LongTable
from tilewright.golden.pto.interpreter import evaluate
from tilewright.isa.dtypes import Array
from tilewright.isa.pto.builder import Builder
from tilewright.isa.pto.ir import Value

ONE = (1 << 15) - 1
_NEWTON_STEPS = 3
_EVERY = np.arange(-(1 << 15), 1 << 15)
#: An exponent below -32 gives zero.
_MOST_INTEGER_BITS = 5


def product(b: Builder, x: Value, y: Value) -> Value:
    """`x * y` without its last 15 bits, saturated."""
    return scaled_product(b, x, y, Factor(1, 15), "up", dtype="i16")


def logistic(b: Builder, x: Value) -> Value:
    """From Q3 to Q0."""
    signs = _signs(b, x)
    above = rescale(b, _reciprocal(b, _exponential(b, x, signs, 3)), 2, dtype="i16")
    # One less a number is its complement without the top bit.
    result = b.elementwise("and", b.elementwise("xor", above, signs), ONE)
    return integers.select(b, integers.nonzero(b, x, "i16"), result, 1 << 14)


def tanh(b: Builder, x: Value, integer_bits: int) -> Value:
    """To Q0."""
    signs = _signs(b, x)
    reciprocal = _reciprocal(b, _exponential(b, x, signs, integer_bits + 1))
    above = rescale(b, reciprocal, 4, dtype="i16", a_zero=_fixed(1, 2))
    result = b.elementwise("sub", b.elementwise("xor", above, signs), signs)
    return b.elementwise("mul", result, integers.nonzero(b, x, "i16"))


def _signs(b: Builder, x: Value) -> Value:
    return b.elementwise("shr", x, 15)


def _exponential(b: Builder, x: Value, signs: Value, integer_bits: int) -> Value:
    """exp(-|x|) in Q0, unless `x` is zero: a polynomial for the last quarter, factors for the rest."""
    quarter_bit = 13 - integer_bits
    negative = b.elementwise("sub", signs, b.elementwise("xor", x, signs))
    fraction = b.elementwise("and", negative, (1 << quarter_bit) - 1)
    # Its distance from -1/8, in Q0.
    near = rescale(b, fraction, 1 << integer_bits, dtype="i16", zero=-_fixed(1 / 8))
    square = product(b, near, near)
    fourth = rescale(b, product(b, square, square), 1, 2, "away", dtype="i16")
    tail = rescale(
        b, b.elementwise("add", fourth, product(b, square, near)), _fixed(1 / 3), 15, "up", dtype="i16"
    )
    tail = rescale(b, b.elementwise("add", tail, square), 1, 1, "away", dtype="i16")
    centre = _fixed(math.exp(-1 / 8))
    result = rescale(b, b.elementwise("add", near, tail), centre, 15, "up", dtype="i16", zero=centre)
    # The complement's upper bits count the quarters that are left.
    quarters = b.elementwise("xor", negative, -1)
    for power in range(-2, min(integer_bits, _MOST_INTEGER_BITS)):
        bit, less = quarter_bit + 2 + power, (1 << 15) - _fixed(math.exp(-(2**power)))
        factor = rescale(b, b.elementwise("and", quarters, 1 << bit), -less, bit, dtype="u16", zero=1 << 15)
        result = product(b, result, factor)
    if integer_bits > _MOST_INTEGER_BITS:
        is_near = integers.compare(b, "ge", negative, -32 << 15 - integer_bits, "i16")
        result = b.elementwise("mul", result, is_near)
    return result


def _reciprocal(b: Builder, x: Value) -> Value:
    """2 / (1 + x) in Q2, by Newton's method."""
    half = rescale(b, x, 1, 1, dtype="i16", a_zero=-(ONE + 1))
    estimate = rescale(b, half, _fixed(-32 / 17, 2), 15, "up", dtype="i16", zero=_fixed(48 / 17, 2))
    for _ in range(_NEWTON_STEPS):
        error = rescale(b, product(b, half, estimate), -1, dtype="i16", zero=_fixed(1, 2))
        estimate = b.elementwise("add", estimate, b.elementwise("shl", product(b, estimate, error), 2))
    return estimate


def _fixed(real: float, integer_bits: int = 0) -> int:
    return round(real * 2 ** (15 - integer_bits))


def activations(e: Emitter, cell_integer_bits: int) -> list[Callable[[Value], Value]]:
    """The logistic and tanh of a gate, and tanh of the cell. Each saturates its operand to 16 bits.

    A table takes a sixth of the instructions, so each is one if the scratchpad has room.
    """
    room, chosen = LONG_SHARE * e.machine.arch.sram_bytes, dict[int | None, Callable[[Value], Value]]()
    for bits in dict.fromkeys((3, None, cell_integer_bits)):
        chosen[bits] = partial(_computed, e, bits)
        if (table := _table(bits)).bytes <= room:
            chosen[bits] = partial(table.apply, e)
    # A coarser cell is a gate with zeros behind it.
    if (shift := cell_integer_bits - 3) > 0 and np.array_equal(
        _results(cell_integer_bits), _results(3)[np.clip(_EVERY << shift, *limits("i16")) + (1 << 15)]
    ):
        chosen[cell_integer_bits] = lambda x: chosen[3](rescale(e, x, 1 << shift, dtype="i16"))
    return [chosen[bits] for bits in (None, 3, cell_integer_bits)]


def _computed(b: Builder, tanh_bits: int | None, x: Value) -> Value:
    x = x if x.dtype == "i16" else rescale(b, x, 1, dtype="i16")
    return logistic(b, x) if tanh_bits is None else tanh(b, x, tanh_bits)


@cache
def _results(tanh_bits: int | None) -> Array:
    b = Builder(fold=evaluate)
    results = b.data(_computed(b, tanh_bits, b.constant(_EVERY.astype(np.int16))))
    assert results is not None
    return results


@cache
def _table(tanh_bits: int | None) -> LongTable:
    return LongTable.of(_results(tanh_bits))
