"""Pairs of operands that are dense in ties, carries, cancellations and special values."""

from collections.abc import Iterator, Sequence
from itertools import product
from random import Random

import ml_dtypes
import numpy as np

from tilewright.isa.dtypes import DTYPES, FLOATS, Array, item_bytes
from tilewright.isa.spec.expression import Expr
from tilewright.verification.fuzz.programs.data import float_corners


def pattern(rng: Random, bits: int) -> int:
    """Noise of any length, or a run of ones, either of which may end in a tie or just miss one."""
    low, high = sorted(rng.randint(0, bits) for _ in range(2))
    value = rng.choice([(1 << high) - (1 << low), rng.getrandbits(high), rng.getrandbits(high - low) << low])
    return rng.choice([value, -value, value + 1, ~value, rng.getrandbits(bits)]) % (1 << bits)


def constants(expr: Expr) -> set[int]:
    """What the expression may compare its operands with."""
    seen, waiting = {expr}, [expr]
    while waiting:
        waiting += (new := set(waiting.pop().args) - seen)
        seen |= new
    return {node.low for node in seen if node.op == "const"}


def pairs(rng: Random, dtype: str, count: int, thresholds: Sequence[int] = ()) -> Array:
    """The bytes of `count` left operands, and below them those of the right. `thresholds` are of 32 bits."""
    size = item_bytes(dtype)
    chosen = list(product(_specials(dtype), repeat=2))
    near = [(value + step, value) for value in thresholds for step in (-1, 0, 1)] if size == 4 else []
    chosen += rng.sample(near, min(len(near), count // 8))
    drawn = _float_pairs(rng, dtype) if dtype in FLOATS else _integer_pairs(rng, 8 * size)
    chosen += [next(drawn) for _ in range(count - len(chosen))]
    values = np.array(rng.sample(chosen, count)) % (1 << 8 * size)
    return np.ascontiguousarray(values.T, f"<u{size}").view(np.uint8)


def _specials(dtype: str) -> list[int]:
    sign = 1 << 8 * item_bytes(dtype) - 1
    if dtype not in FLOATS:
        return [0, 1, 2, -1, -2, sign - 1, sign, sign + 1]
    one, infinity = _bits(1, dtype), _bits(np.inf, dtype)
    return [s | size for s in (0, sign) for size in (0, 1, one, infinity - 1, infinity, infinity + 1)]


def _bits(value: float, dtype: str) -> int:
    return int.from_bytes(np.array(value, DTYPES[dtype]).tobytes(), "little")


def _integer_pairs(rng: Random, bits: int) -> Iterator[tuple[int, int]]:
    while True:
        left = pattern(rng, bits)
        related = rng.choice([left, -left]) + rng.randint(-1, 1)
        yield left, rng.choice([related, pattern(rng, bits), pattern(rng, bits), rng.randrange(64)])


def _float_pairs(rng: Random, dtype: str) -> Iterator[tuple[int, int]]:
    sign, fraction = 1 << 8 * item_bytes(dtype) - 1, ml_dtypes.finfo(DTYPES[dtype]).nmant
    top = (sign >> fraction) - 1

    def number(exponent: int) -> int:
        return rng.choice([0, sign]) | min(max(exponent, 0), top) << fraction | pattern(rng, fraction)

    def any_number() -> int:
        modest, whole = top // 2 + rng.randint(-3, 3), top // 2 + rng.randint(-26, 33)
        exponent = rng.choice([modest, modest, whole, rng.randint(0, top), rng.choice([0, 0, 1, top - 1])])
        return rng.choice(float_corners(dtype)) if rng.random() < 0.2 else number(exponent)

    while True:
        left = any_number()
        exponent, gap = left >> fraction & top, rng.randint(-fraction - 3, fraction + 3)
        cancelling = (left ^ rng.choice([0, sign])) + rng.choice([0, 1, -1, pattern(rng, fraction) >> 2])
        # With the last two, a product or a quotient lies near an end of the range.
        exponents = [exponent + gap, exponent + gap // 8]
        exponents += [(top // 2 - exponent + gap // 2) % top, (top // 2 + exponent + gap // 2) % top]
        yield left, rng.choice([cancelling, any_number(), *map(number, exponents)])
