"""The element-wise and reducing tile operations, one element at a time in Python's exact numbers."""

import math
import struct
from bisect import bisect_right
from decimal import Context, Decimal
from fractions import Fraction
from functools import partial, reduce

import numpy as np

from tilewright.golden.special import special
from tilewright.isa.dtypes import DTYPES

INFINITY_CODES = {"f16": 0x7C00, "bf16": 0x7F80, "f32": 0x7F800000}
NAN_CODES = {"f16": 0x7E00, "bf16": 0x7FC0, "f32": 0x7FC00000}
_DIGITS = Context(prec=60)


def width(dtype):
    return 1 if dtype == "pred" else 8 * DTYPES[dtype].itemsize


def ends(dtype):
    low = -(1 << width(dtype) - 1) if dtype[0] == "i" else 0
    return low, low + (1 << width(dtype)) - 1


def wrap(dtype, number):
    return (number - ends(dtype)[0]) % (1 << width(dtype)) + ends(dtype)[0]


def decode(dtype, code):
    if dtype == "f16":
        return struct.unpack("<e", struct.pack("<H", code))[0]
    return struct.unpack("<f", struct.pack("<I", code << 16 if dtype == "bf16" else code))[0]


def _goes_away(mode, negative, position, is_odd):
    """Whether a magnitude takes its larger neighbour; `position` runs from 0 at the smaller one to 1."""
    if mode in ("rne", "rna", "rhb"):
        on_tie = {"rne": is_odd, "rna": True, "rhb": not negative}[mode]
        return on_tie if position * 2 == 1 else position * 2 > 1
    return position > 0 and {"rtz": False, "rtm": negative, "rtp": not negative, "rto": not is_odd}[mode]


def nearest(dtype, exact, mode="rne"):
    """Searches the type's codes for the two neighbours."""
    if exact == 0 or not math.isfinite(exact):
        return float(exact)
    size, top = abs(Fraction(exact)), INFINITY_CODES[dtype]
    code = bisect_right(range(top), float(size), key=partial(decode, dtype)) - 1
    code -= decode(dtype, code) > size
    below = Fraction(decode(dtype, code))
    gap = abs(decode(dtype, code + 1 if code + 1 < top else code - 1) - decode(dtype, code))
    code += _goes_away(mode, exact < 0, (size - below) / Fraction(gap), code % 2 == 1)
    return decode(dtype, code) * (-1 if exact < 0 else 1)


def convert(target, number, mode, sat):
    if target in NAN_CODES:
        rounded = nearest(target, number, "rne" if mode == "default" else mode)
        largest = decode(target, INFINITY_CODES[target] - 1)
        return math.copysign(largest, rounded) if sat and math.isinf(rounded) else rounded
    low, high = ends(target)
    if not math.isfinite(number):
        return 0 if math.isnan(number) else (low, high)[number > 0]
    whole, position = divmod(abs(Fraction(number)), 1)
    whole += _goes_away("rtz" if mode == "default" else mode, number < 0, position, whole % 2 == 1)
    whole *= -1 if number < 0 else 1
    return min(max(whole, low), high) if sat else wrap(target, whole)


def _rounded(dtype, formula, *numbers):
    """Python's own floats decide what is NaN or infinite, and the sign of an exact zero."""
    rough = formula(*numbers)
    exact = formula(*map(Fraction, numbers)) if all(map(math.isfinite, numbers)) else 0
    return nearest(dtype, exact or rough)


def _float_quotient(dtype, a, b):
    return a * math.copysign(math.inf, b) if b == 0 else _rounded(dtype, lambda a, b: a / b, a, b)


def _extreme(choose, a, b):
    numbers = [number for number in (a, b) if not math.isnan(number)]
    return choose(numbers, key=lambda number: (number, math.copysign(1, number)), default=math.nan)


def _special(name, dtype, a):
    """Only the square root is correctly rounded; the others are their algorithms, but for these cases."""
    if math.isnan(a) or (a < 0 and name != "TEXP"):
        return math.nan
    if name == "TEXP" and abs(a) > 200:
        return math.inf if a > 0 else 0.0
    if a in (0, math.inf):
        at_zero = {"TEXP": 1.0, "TLOG": -math.inf, "TSQRT": a, "TRSQRT": math.copysign(math.inf, a)}
        return at_zero[name] if a == 0 else 0.0 if name == "TRSQRT" else a
    if name == "TSQRT":
        return nearest(dtype, Fraction(_DIGITS.sqrt(Decimal(a))))
    return nearest(dtype, float(special(f"f{name[1:].lower()}", np.float32([a]))[0]))


_SHARED = {
    "TADD": lambda a, b: a + b,
    "TSUB": lambda a, b: a - b,
    "TMUL": lambda a, b: a * b,
    "TFMA": lambda a, b, x: a * b + x,
    "TMAX": partial(_extreme, max),
    "TMIN": partial(_extreme, min),
}
_ON_INTEGERS = {
    **{name: lambda bits, *numbers, formula=formula: formula(*numbers) for name, formula in _SHARED.items()},
    "TDIV": lambda bits, a, b: math.trunc(Fraction(a, b)),
    "TREM": lambda bits, a, b: a - math.floor(Fraction(a, b)) * b,
    "TAND": lambda bits, a, b: a & b,
    "TOR": lambda bits, a, b: a | b,
    "TXOR": lambda bits, a, b: a ^ b,
    "TSHL": lambda bits, a, b: a << (b & bits - 1),
    "TSHR": lambda bits, a, b: a >> (b & bits - 1),
    "TABS": lambda bits, a: abs(a),
    "TNOT": lambda bits, a: ~a,
    "TNEG": lambda bits, a: 0 - a,
    "TRELU": lambda bits, a: max(a, 0),
}
_ON_FLOATS = {
    **{name: lambda t, *numbers, f=_SHARED[name]: _rounded(t, f, *numbers) for name in _SHARED},
    "TMAX": lambda t, a, b: _extreme(max, a, b),
    "TMIN": lambda t, a, b: _extreme(min, a, b),
    "TDIV": _float_quotient,
    "TREM": lambda t, a, b: math.nan if b == 0 else nearest(t, a % b),
    "TRELU": lambda t, a: a if a > 0 or math.isnan(a) else 0.0,
    "TRECIP": lambda t, a: _float_quotient(t, 1.0, a),
    **{name: partial(_special, name) for name in ("TEXP", "TLOG", "TSQRT", "TRSQRT")},
}


def apply(name, dtype, *numbers):
    if dtype in NAN_CODES:
        return _ON_FLOATS[name](dtype, *numbers)
    return wrap(dtype, _ON_INTEGERS[name](width(dtype), *numbers))


def holds(mode, a, b):
    return {"eq": a == b, "ne": a != b, "lt": a < b, "gt": a > b, "le": a <= b, "ge": a >= b}[mode]


def fold(suffix, dtype, line):
    if suffix in ("SUM", "PROD"):
        name, start = ("TADD", 0) if suffix == "SUM" else ("TMUL", 1)
        return reduce(partial(apply, name, dtype), line, float(start) if dtype in NAN_CODES else start)
    best = reduce(partial(apply, f"T{suffix[-3:]}", dtype), line)
    if suffix.startswith("ARG"):
        return 0 if math.isnan(best) else list(map(repr, line)).index(repr(best))
    return best


def codes(dtype, numbers):
    """The bits of values that the type holds exactly."""
    with np.errstate(invalid="ignore"):
        doubles = np.array(numbers, np.float64)
        bits = doubles.astype(DTYPES[dtype]).view(f"u{DTYPES[dtype].itemsize}")
    return np.where(np.isnan(doubles), NAN_CODES.get(dtype, 0), bits)
