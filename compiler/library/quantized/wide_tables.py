"""Functions of a 16-bit value: by interpolation in a short table, or exactly from a long one."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tilewright.compiler.library import integers
from tilewright.compiler.library.quantized.pooling import reduce
from tilewright.compiler.library.quantized.scaling import (
    Factor,
    Quantization,
    limits,
    rescale,
    scaled_product,
    to_factor,
)
from tilewright.compiler.library.quantized.tables import round_away
from tilewright.compiler.refusals import supported
from tilewright.isa.dtypes import Array
from tilewright.isa.pto.builder import Builder
from tilewright.isa.pto.ir import Value

_STEPS, _SPAN = 512, 65535
#: The share of the scratchpad that the tables of one stage may take. Resident tensors leave a quarter.
LONG_SHARE = 0.18
_FRACTION_BITS = 6
# LiteRT's table of the logistic has an entry for each 24th, rounded to 16 bits. These are one more.
_RAISED = (
    *(4, 8, 12, 14, 15, 16, 17, 19, 20, 21, 22, 25, 27, 28, 29, 30, 31, 33, 34, 35, 37, 39, 40, 41, 43, 44),
    *(45, 46, 49, 50, 54, 62, 63, 64, 66, 82, 86, 93, 100, 103, 112, 116, 135, 255),
)


def look_up(b: Builder, index: Value, entries: Array) -> Value:
    """A u16 index beyond the entries takes the last."""
    table = b.constant(entries, "table")
    return b.emit("lookup", index.shape, table.dtype, {"a": index, "table": table})


def sampled(function: Callable[[Array], Array], source: Quantization, target: Quantization) -> Array:
    """513 entries, each moved by half the error in the middle of its interval. All in single precision."""
    first, last = (np.float32(source.scale) * np.float32(end - source.zero) for end in limits("i16"))
    low, high = (np.float32(target.scale) * np.float32(end - target.zero) for end in limits("i16"))
    step, scale = (last - first) / _STEPS, np.float32(_SPAN + 1) / (high - low)
    places = first + np.arange(_STEPS + 1, dtype=np.float32) * step
    values, middles = function(places) * scale, function(places[:-1] + step / 2) * scale
    starts = round_away(values[:-1])
    errors = round_away((values[1:] + starts) / 2) - round_away(middles)
    entries = np.append(starts - round_away(errors / 2), round_away(function(np.array([last])) * scale))
    return np.clip(np.nan_to_num(entries), *limits("i16")).astype(np.int16)


def interpolated(b: Builder, x: Value, entries: Array) -> Value:
    """Of an i16, between 513 entries."""
    index = rescale(b, x, 1, 7, dtype="u16", zero=_STEPS // 2)
    slopes = look_up(b, index, np.diff(entries))
    rise = scaled_product(b, slopes, b.elementwise("and", x, 127), Factor(1, 7), "up", dtype="i16")
    return b.elementwise("add", look_up(b, index, entries[:-1]), rise)


def logistic(b: Builder, x: Value, scale: float) -> Value:
    """From i16 of that scale to Q0."""
    signs, result = _logistic_of_magnitude(b, x, scale, (0,), 9, 0x7FFF << 10)
    # Below zero it is one less the result, which rounds the other way.
    mirrored = b.elementwise("add", b.elementwise("xor", result, signs), b.elementwise("and", signs, 1 << 25))
    return integers.cast(b, rescale(b, mirrored, 1, 10, "up"), "i16")


def tanh(b: Builder, x: Value, scale: float) -> Value:
    signs, result = _logistic_of_magnitude(b, x, scale, (0, 1), 8, 0xFFFF << 8)
    mirrored = b.elementwise("xor", b.elementwise("sub", result, 1 << 23), signs)
    return integers.cast(b, rescale(b, mirrored, 1, 8, "up"), "i16")


def _logistic_of_magnitude(
    b: Builder, x: Value, scale: float, exact_shifts: tuple[int, ...], bits: int, limit: int
) -> tuple[Value, Value]:
    """All ones where `x` is negative, and the table's value with so many more `bits`."""
    exponent = np.log(np.float32(scale)) * (np.float32(1) / np.log(np.float32(2)))
    multiplier, shift = scale * 4096 * 3, 0
    if abs(exponent - round(exponent)) < 1e-3 and 12 + round(exponent) in exact_shifts:
        multiplier = 3 << 12 + round(exponent)
    else:
        while multiplier <= 32767 / 2 and shift <= 30:
            multiplier, shift = 2 * multiplier, shift + 1
    supported(1 <= multiplier < 1 << 16, "its input scale is too coarse or too fine")
    scaled = rescale(b, x, int(multiplier), shift, "up")
    signs = b.elementwise("shr", scaled, 31)
    magnitude = b.elementwise("sub", b.elementwise("xor", scaled, signs), signs)
    entries = np.round(65536 / (1 + np.exp(-np.arange(256) / 24))).astype(np.int32)
    entries[list(_RAISED)] += 1
    starts, slopes = np.append(entries[:-1] << bits, limit), np.append(np.diff(entries), 0)
    index = rescale(b, magnitude, 1, bits, dtype="u8")
    rise = b.elementwise(
        "mul", look_up(b, index, slopes.astype(np.int32)), b.elementwise("and", magnitude, (1 << bits) - 1)
    )
    return signs, b.elementwise("add", look_up(b, index, starts.astype(np.int32)), rise)


def softmax(b: Builder, x: Value, step: float) -> Value:
    """Of `step * x` along the last axis, from i16 to Q0."""
    last, q0 = [len(x.shape) - 1], Quantization(2 / _SPAN, 0)
    exponentials = sampled(
        lambda t: np.exp(t.astype(np.float64)).astype(np.float32), Quantization(10 / _SPAN, 32767), q0
    )
    reciprocals = sampled(lambda t: 1 / (1 + t), Quantization(1 / _SPAN, -32768), q0)
    largest = reduce(b, "pool_max", x, last)
    below = b.elementwise("sub", integers.cast(b, x, "i32"), integers.cast(b, largest, "i32"))
    places = rescale(b, below, *to_factor(step / (10 / _SPAN), _SPAN), "double", dtype="i16", zero=32767)
    powers = interpolated(b, places, exponentials)
    total = reduce(b, "pool_sum", powers, last, "i32")
    headroom = b.elementwise("sub", b.elementwise("clz", total), 1)
    fraction = b.elementwise("sub", rescale(b, b.elementwise("shl", total, headroom), 1, 14, "up"), 3 << 15)
    reciprocal = interpolated(b, rescale(b, fraction, 1, dtype="i16"), reciprocals)
    shares = rescale(b, powers, integers.cast(b, reciprocal, "i32"))
    shares = b.elementwise("round_shift", shares, rescale(b, headroom, -1, zero=30))
    return rescale(b, shares, 1, dtype="i16", bounds=(0, 32767))


@dataclass(frozen=True)
class LongTable:
    """A function for every i16 from `first` on, as the least of each block of results and a byte above that.

    It is constant before `first` and after the last entry. If the results for `x` and `-x` always add up
    to one `total`, it has only those from zero on.
    """

    first: int
    block_bits: int
    least: Array
    above: Array
    total: int | None

    @classmethod
    def of(cls, results: Array) -> "LongTable":
        """`results` are those of all i16, in order."""
        results, middle = results.astype(np.int32), 1 << 15
        sums = results[middle - 1 :: -1] + np.append(results[middle + 1 :], results[-1])
        total = int(sums[0]) if not np.ptp(sums) and results[middle] == (sums[0] + 1) // 2 else None
        changes = np.flatnonzero(np.diff(results)) if np.ptp(results) else np.array([middle])
        first = int(changes[0]) if total is None else middle
        results = results[first : max(changes[-1], first) + 2]

        def with_blocks(bits: int) -> tuple[float, "LongTable"]:
            """With about the bits that it takes once it is compressed."""
            blocks = np.pad(results, (0, -results.size % (1 << bits)), "edge").reshape(-1, 1 << bits)
            least, ranges = blocks.min(axis=1, keepdims=True), np.ptp(blocks, axis=1)
            above = (blocks - least).reshape(-1).astype(np.uint8)
            size = (16 + np.log2(ranges + 1) * (1 << bits)).sum() if ranges.max() < 256 else np.inf
            return size, cls(first - middle, bits, least.reshape(-1).astype(np.int16), above, total)

        return min(map(with_blocks, range(8)), key=lambda pair: pair[0])[1]

    @property
    def bytes(self) -> int:
        return self.least.nbytes + self.above.nbytes

    def apply(self, b: Builder, x: Value) -> Value:
        """As i16. A wider operand saturates."""
        sign = rescale(b, x, 1, dtype="i16", bounds=(-1, 1)) if self.total is not None else 1
        index = scaled_product(
            b, x, sign, Factor(1, 0), dtype="u16", a_zero=self.first, bounds=(0, self.above.size - 1)
        )
        least = look_up(b, b.elementwise("shr", index, self.block_bits), self.least)
        result = b.elementwise("add", least, integers.cast(b, look_up(b, index, self.above), "i16"))
        if self.total is None:
            return result
        # With an odd total, a factor just under 1 takes a step off the positive products alone.
        half, odd = divmod(self.total, 2)
        factor = Factor((1 << 20) - odd, 20)
        return scaled_product(b, result, sign, factor, dtype="i16", a_zero=half, zero=half + odd)


@dataclass(frozen=True)
class Interpolation:
    """Straight lines between knots that lie `2**bits` apart, from the argument `first` on."""

    first: int
    bits: int
    knots: Array

    @classmethod
    def within(
        cls,
        results: Array,
        kink: int,
        error: float,
        bounds: tuple[int, int] = limits("i32"),
        lowest: int = -(1 << 15),
    ) -> "Interpolation | None":
        """With the fewest knots, one at `kink`. `results` are for the arguments from `lowest` on."""
        arguments, results = np.arange(results.size) + lowest, results.clip(-(1 << 22), 1 << 22)
        for bits in range(8, 4, -1):
            first = lowest - (lowest - kink) % (1 << bits)
            places = np.arange(first, arguments[-1] + 1 + (1 << bits), 1 << bits)
            # The outer knots may lie beyond the arguments.
            ends = [results[at] + (places[at] - arguments[at]) * np.diff(results)[at] for at in (0, -1)]
            knots = np.array([ends[0], *results[places[1:-1] - lowest], ends[1]]).clip(-(1 << 23), 1 << 23)
            if (
                np.abs(np.interp(arguments, places, knots).clip(*bounds) - results.clip(*bounds)).max()
                <= error
            ):
                return cls(first, bits, np.rint(knots * 2**_FRACTION_BITS).astype(np.int32))
        return None

    def apply(self, b: Builder, x: Value, dtype: str, bounds: tuple[int, int] | None = None) -> Value:
        index = rescale(b, x, 1, self.bits, dtype="u16", a_zero=self.first)
        start, slope = (look_up(b, index, entries) for entries in (self.knots[:-1], np.diff(self.knots)))
        within = b.elementwise("and", rescale(b, x, 1, a_zero=self.first), (1 << self.bits) - 1)
        total = b.elementwise("add", start, rescale(b, slope, within, self.bits))
        return rescale(b, total, 1, _FRACTION_BITS, "up", dtype=dtype, bounds=bounds)


def tabulate(e: Builder, x: Value, steps: Array, zero: int, dtype: str, bounds: tuple[int, int]) -> Value:
    """Within one step of `steps`, which has the unrounded result for each value of the 16-bit `x`."""
    lowest, offset = limits(x.dtype)[0], 1 << 15 if dtype == "u16" else 0
    if lines := Interpolation.within(steps, zero, 0.45, bounds, lowest):
        return lines.apply(e, x, dtype, bounds)
    table = LongTable.of(np.rint(steps.clip(*bounds)).astype(np.int32) - offset)
    results = table.apply(e, rescale(e, x, 1, dtype="i16", a_zero=lowest + (1 << 15)) if not lowest else x)
    return rescale(e, results, 1, dtype=dtype, zero=offset)
