"""Generators, histograms, quantisation, sorts, and operations by row index or on unequal tiles."""

import numpy as np

from tilewright.compiler.frontends.pto.rule import Operands, Rule
from tilewright.compiler.frontends.pto.rules.memory import bits_of
from tilewright.compiler.frontends.pto.rules.tile_elementwise import arithmetic, binary
from tilewright.compiler.library import indexing, sorting
from tilewright.compiler.library.blockwise import blockwise
from tilewright.compiler.library.emitter import Emitter, machine_type
from tilewright.compiler.library.exact.rounding import convert
from tilewright.compiler.library.exact.scaling import quantise, times
from tilewright.compiler.library.integers import cast, compare
from tilewright.compiler.library.quantized.pooling import reduce
from tilewright.compiler.library.quantized.scaling import rescale
from tilewright.isa.dtypes import item_bytes
from tilewright.isa.pto.ir import FLOATS, Op, Value, dense_strides
from tilewright.isa.pto.scalars import HIGHEST, LOWEST, combine
from tilewright.isa.pto.signatures.tile_irregular import PARTIAL


def _numbers(e: Emitter, count: int) -> Value:
    return e.constant(np.arange(count, dtype=np.int32)[None])


def _count(e: Emitter, op: Op, operands: Operands) -> Value:
    e.note("lowering", "expansion into a constant, plus the start")
    start, kind = e.reshape(e.as_tensor(op.attributes["start"]), (1, 1)), op.result.type
    counted = e.elementwise("sub" if op.attributes["down"] else "add", start, _numbers(e, kind.shape[1]))
    return cast(e, counted, kind.dtype)


def _triangle(e: Emitter, op: Op, operands: Operands) -> Value:
    e.note("lowering", "expansion into a comparison of constants with `k`")
    (rows, columns), dtype, k = op.result.type.shape, machine_type(op.result.type.dtype), op.attributes["k"]
    k = e.reshape(e.as_tensor(min(max(k, LOWEST), HIGHEST) if isinstance(k, int) else k), (1, 1))
    diagonals = e.elementwise("sub", _numbers(e, columns), e.reshape(_numbers(e, rows), (rows, 1)))
    mode = "ge" if op.attributes["upper"] else "le"
    if dtype not in FLOATS:
        return compare(e, mode, diagonals, k, dtype)
    ones = e.elementwise(
        "mul", compare(e, mode, diagonals, k, f"i{8 * item_bytes(dtype)}"), bits_of(1, dtype)
    )
    return e.read(ones, ones.shape, dtype=dtype)


def _histogram(e: Emitter, op: Op, operands: Operands) -> Value:
    e.note("lowering", "expansion into a comparison of each value with each bin")
    a, byte = operands["a"], op.attributes["byte"]
    (rows, columns), size = a.shape, item_bytes(a.dtype)

    def plane(index: int) -> Value:
        return cast(e, e.elementwise("shr", a, 8 * index), "u8")

    keys = cast(e, plane(byte), "i16")
    for higher in range(byte + 1, size):
        f = operands["f"]
        count, first = (1, 3 - higher) if size == 4 else (rows, 0)
        wanted = e.read(f, (count, 1), first * f.shape[1], dense_strides(f.shape))
        # A value that is filtered out gets a key beyond the last bin.
        keys = e.elementwise(
            "or", keys, e.elementwise("shl", compare(e, "ne", plane(higher), wanted, "i16"), 8)
        )
    ends, counts = e.constant(np.arange(1, 257, dtype=np.int16)[None]), e.variable((rows, 256), "u32")
    with e.loop(rows) as row:
        gaps = e.elementwise("sub", ends, e.read(keys, (columns, 1), combine("*", row, columns)))
        within = rescale(e, gaps, 1, dtype="u8", bounds=(0, 1))
        e.write(reduce(e, "pool_sum", within, [0], "i32"), counts, combine("*", row, 256))
    return e.settle(counts)


def _places(e: Emitter, index: Value, shape: tuple[int, ...]) -> Value:
    """The element of a tile of `shape` that each row index names."""
    index = cast(e, index, "i32")
    e.check_none(compare(e, "gt", cast(e, index, "u32"), shape[0] - 1), "has an index outside the valid rows")
    return e.elementwise("add", e.elementwise("mul", index, shape[1]), _numbers(e, index.shape[1]))


def _gather(e: Emitter, op: Op, operands: Operands) -> Value:
    a, index = operands["a"], operands["idx"]
    return indexing.gather(e, a, _places(e, index, a.shape), e.variable(index.shape, a.dtype))


def _scatter(e: Emitter, op: Op, operands: Operands) -> Value:
    a, shape = operands["a"], op.result.type.shape
    places, count = _places(e, operands["idx"], shape), a.type.elements
    result, marks = e.variable(shape, a.dtype, 0), e.variable(shape, "u8", 0)
    indexing.scatter(e, e.full(a.shape, "u8", 1), marks, places)
    distinct = reduce(e, "pool_sum", e.settle(marks), [0, 1], "i32")
    e.check(e.as_scalar(distinct), count, count, "TSCATTER writes an element twice")
    indexing.scatter(e, a, result, places)
    return e.settle(result)


def _partial(e: Emitter, op: Op, operands: Operands) -> Value:
    name = PARTIAL[op.name]
    small, large = sorted(operands.values(), key=lambda x: x.type.elements)
    if small.shape == large.shape:
        return binary(e, name, small, large)
    e.note("lowering", f"expansion into {name} and copies")
    strides, result = dense_strides(large.shape), e.copy(large)
    e.write(binary(e, name, small, e.read(large, small.shape, 0, strides)), result, 0, strides)
    return e.settle(result)


def _quantise(e: Emitter, op: Op, operands: Operands) -> Value:
    e.note("lowering", "expansion into an exact product of integers, so that it rounds once")
    factor, zero, rmode, sat = (op.attributes[key] for key in ("multiplier", "zero", "rmode", "sat"))
    dtype = op.result.type.dtype
    return blockwise(e, lambda a: quantise(e, a, factor, zero, dtype, rmode, sat=sat), dtype, operands["a"])


def _dequantise(e: Emitter, op: Op, operands: Operands) -> Value:
    e.need_floats()
    e.note("lowering", "expansion into a conversion, a difference and a product")
    factor, zero, rmode = (op.attributes[key] for key in ("multiplier", "zero", "rmode"))

    def compute(a: Value) -> Value:
        return times(e, e.elementwise("fsub", convert(e, a, "f32"), float(zero)), factor, "f32", rmode)

    return compute(operands["a"]) if rmode == "rne" else blockwise(e, compute, "f32", operands["a"])


def _sort(e: Emitter, op: Op, operands: Operands) -> tuple[Value, Value]:
    e.note("lowering", "expansion into bitonic merges")
    return sorting.sort_runs(e, operands["a"], op.attributes["width"], down=op.attributes["down"])


def _merge(e: Emitter, op: Op, operands: Operands) -> Value:
    e.note("lowering", "expansion into a bitonic merge")
    return sorting.merge_rows(e, operands["a"], operands["b"], down=op.attributes["down"])


RULES: dict[str, Rule] = {
    "TCI": _count,
    "TTRI": _triangle,
    "THISTOGRAM": _histogram,
    "TQUANT": arithmetic(_quantise),
    "TDEQUANT": _dequantise,
    "TSORT": arithmetic(_sort),
    "TMRGSORT": arithmetic(_merge),
    "TGATHER": _gather,
    "TSCATTER": _scatter,
    **dict.fromkeys(PARTIAL, arithmetic(_partial)),
}
COPIES = dict.fromkeys(("TGATHER", "TSCATTER"), True)
