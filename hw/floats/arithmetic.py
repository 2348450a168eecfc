"""Sum, product, quotient and square root of f32 values, rounded to the nearest even."""

from dataclasses import replace

from amaranth import Cat, Const, Mux, Value

from tilewright.hw.floats.circuit import Circuit, shift_steps, shifted_left
from tilewright.hw.floats.formats import EXPONENT, F32, Number, finish, normalised, pack, split
from tilewright.hw.parts.logic import shifted_up

#: The bits that each stage of a quotient or a root finds: a significand, a half, and one to normalise by.
_DIGITS = (5, 5, 4, 4, 4, 4)


def add(c: Circuit, x: Value, y: Value) -> Value:
    """One stage."""
    swap = c.wire(x[:31] < y[:31], "swap")
    large, small = split(c, c.wire(Mux(swap, y, x), "large")), split(c, c.wire(Mux(swap, x, y), "small"))
    subtracts = c.wire(x[31] ^ y[31], "subtracts")
    distance = c.wire(large.exponent - small.exponent, "gap", 8)
    large = replace(large, nan=large.nan | small.infinite & subtracts)
    aligned = c.shift_right(shifted_up(small.significand, 3), distance)
    aligned, subtracts, *parts = c.stage(aligned=aligned, subtracts=subtracts, **vars(large))
    large = Number(*parts)

    wide = shifted_up(large.significand, 3)
    total, base = c.wire(Mux(subtracts, wide - aligned, wide + aligned), "total", 28), large.exponent
    sign = large.sign & (total.any() | ~subtracts)
    # Shifting stops at the lowest exponent, which leaves a subnormal just as it is stored.
    for bits in shift_steps(total):
        shifts = c.wire(~total[-bits:].any() & (base >= bits), f"shifts_{bits}")
        total = c.wire(Mux(shifts, shifted_left(total, bits), total), f"total_{bits}")
        base = c.wire(Mux(shifts, base - bits, base), f"base_{bits}", 8)
    significand = c.wire(Cat(total[:3].any(), total[3:]), "sum")
    return finish(c, replace(large, sign=sign, exponent=base, significand=significand))


def product(c: Circuit, x: Number, y: Number) -> Number:
    """The exact product of normalised numbers, normalised."""
    whole = c.wire(x.significand * y.significand, "product")
    return Number(
        x.sign ^ y.sign,
        c.wire(x.exponent + y.exponent - F32.bias + whole[-1], "product_exponent", EXPONENT),
        c.wire(Mux(whole[-1], whole, shifted_left(whole, 1)), "normal_product"),
        x.infinite | y.infinite,
        x.nan | y.nan | (x.infinite | y.infinite) & (x.is_zero | y.is_zero),
    )


def multiply(c: Circuit, x: Value, y: Value) -> Value:
    """One stage."""
    return pack(c, product(c, normalised(c, split(c, x)), normalised(c, split(c, y))).staged(c))


def divide(c: Circuit, dividend: Value, divisor: Value) -> Value:
    """Restoring division, in seven stages."""
    x, y = normalised(c, split(c, dividend)), normalised(c, split(c, divisor))
    exponent = c.wire(x.exponent - y.exponent + F32.bias - 1, "quotient_exponent", EXPONENT)
    nan = x.nan | y.nan | x.infinite & y.infinite | x.is_zero & y.is_zero
    result = Number(x.sign ^ y.sign, exponent, Const(0, 1), x.infinite | y.is_zero, nan)
    rest, by = Cat(Mux(y.infinite, 0, x.significand), 0), y.significand
    for digits in (0, *_DIGITS):
        for _ in range(digits):
            less = c.wire(rest - by, "less")
            rest = c.wire(shifted_up(Mux(less[-1], rest, less)[:24], 1), "rest")
            result = replace(result, significand=Cat(~less[-1], result.significand))
        rest, by, *parts = c.stage(rest=rest, by=by, **vars(result))
        result = Number(*parts)
    whole = Cat(rest.any(), result.significand[: sum(_DIGITS)])
    significand = c.wire(Mux(whole[-1], whole, shifted_left(whole, 1)), "quotient")
    return pack(c, replace(result, exponent=result.exponent + whole[-1], significand=significand))


def square_root(c: Circuit, radicand: Value) -> Value:
    """Digit by digit, in seven stages."""
    x = normalised(c, split(c, radicand))
    exponent = c.wire(x.exponent + F32.bias >> 1, "root_exponent", EXPONENT)
    result = Number(x.sign, exponent, Const(0, 1), x.infinite, x.nan | x.sign & ~x.is_zero)
    # The bias is odd, so an even field is an odd power of two, of which one goes into the digits.
    unread = c.wire(Mux(x.exponent[0], shifted_up(x.significand, 1), shifted_up(x.significand, 2)), "unread")
    rest = Const(0, 1)
    for digits in (0, *_DIGITS):
        for _ in range(digits):
            more, unread = c.wire(Cat(unread[-2:], rest), "more"), shifted_left(unread, 2)
            less = c.wire(more - Cat(Const(1, 2), result.significand), "less")
            result = replace(result, significand=Cat(~less[-1], result.significand))
            rest = c.wire(Mux(less[-1], more, less), "rest", len(result.significand))
        rest, unread, *parts = c.stage(rest=rest, unread=unread, **vars(result))
        result = Number(*parts)
    return pack(c, replace(result, significand=Cat(rest.any(), result.significand[: sum(_DIGITS)])))
