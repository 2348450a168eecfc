"""`a * b + x` with one rounding, from sums whose errors are kept."""

from tilewright.compiler.library.exact.bits import (
    as_bits,
    as_float,
    choose,
    clamp,
    holds,
    is_finite,
    is_regular,
    power_of_two,
    resized,
    unpack,
    with_sign,
)
from tilewright.compiler.library.exact.rounding import convert, pack
from tilewright.compiler.library.exact.scaling import PART_BITS, product_parts
from tilewright.isa.pto.builder import Builder
from tilewright.isa.pto.ir import Value

#: When exponents are this far apart, the smaller term can only break a tie.
_FAR = 2 * PART_BITS + 4
#: Bits below the last place of the sum, in the lowest of which its error shows.
_GUARD_BITS = 3


def multiply_add(b: Builder, left: Value, right: Value, x: Value) -> Value:
    product = b.elementwise("fmul", left, right, "f32")
    if x.dtype == "f16":
        # An f32 holds any such product exactly.
        return resized(b, _odd_sum(b, product, x), "f16")
    finite = _finite(b, left, right, x)
    regular = b.elementwise("and", is_regular(b, left), is_regular(b, right))
    # Beside an infinite `x`, a product of regular numbers must not count as infinite when it overflows.
    special = b.elementwise("fadd", choose(b, b.elementwise("xor", regular, 1), product, 0), x, x.dtype)
    return choose(b, b.elementwise("and", regular, is_finite(b, x)), finite, special)


def _finite(b: Builder, left: Value, right: Value, x: Value) -> Value:
    """Works on the significands, where nothing overflows or underflows, and then rescales."""
    (first, first_exponent), (second, second_exponent), (third, third_exponent) = (
        _signed(b, each) for each in (left, right, x)
    )
    high, low = (convert(b, part, "f32") for part in product_parts(b, first, second))
    product, product_error = _two_sum(b, b.elementwise("fmul", high, 2.0**PART_BITS), low)
    exponent = b.elementwise("add", first_exponent, second_exponent)
    exponent = b.elementwise("max", exponent, b.elementwise("sub", third_exponent, _FAR))
    gap = clamp(b, b.elementwise("sub", third_exponent, exponent), -_FAR, _FAR)
    rough, error = _two_sum(b, product, b.elementwise("fmul", convert(b, third, "f32"), power_of_two(b, gap)))
    # Boldo and Melquiond: with the errors' sum rounded to odd, the last sum rounds as the exact value does.
    total, error = _two_sum(b, rough, _odd_sum(b, error, product_error))
    bits = as_bits(b, total)
    significand, own = unpack(b, bits)
    side = b.elementwise("sub", holds(b, "gt", error, 0.0), holds(b, "lt", error, 0.0))
    significand = b.elementwise(
        "add", b.elementwise("shl", significand, _GUARD_BITS), with_sign(b, side, bits)
    )
    exponent = b.elementwise("sub", b.elementwise("add", exponent, own), _GUARD_BITS)
    return pack(b, bits, significand, exponent, x.dtype, "rne")


def _signed(b: Builder, x: Value) -> tuple[Value, Value]:
    bits = as_bits(b, resized(b, x, "f32"))
    significand, exponent = unpack(b, bits)
    return with_sign(b, significand, bits), exponent


def _two_sum(b: Builder, x: Value, y: Value) -> tuple[Value, Value]:
    """The f32 sum, and exactly what it lacks. `x` is an f32."""
    total = b.elementwise("fadd", x, y)
    part = b.elementwise("fsub", total, x)
    of_x = b.elementwise("fsub", x, b.elementwise("fsub", total, part))
    return total, b.elementwise("fadd", of_x, b.elementwise("fsub", y, part, "f32"))


def _odd_sum(b: Builder, x: Value, y: Value) -> Value:
    """An inexact sum goes to the neighbour whose last bit is set, so that it cannot pass for a tie."""
    total, error = _two_sum(b, x, y)
    bits, inexact = as_bits(b, total), holds(b, "apart", error, 0.0)
    overshoots = b.elementwise("shr", b.elementwise("xor", bits, as_bits(b, error)), 31)
    toward_zero = b.elementwise("sub", bits, b.elementwise("and", overshoots, inexact))
    return as_float(b, b.elementwise("or", toward_zero, inexact))
