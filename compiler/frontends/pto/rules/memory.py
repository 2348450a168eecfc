"""Constants, loads, stores and the choice between two values."""

import numpy as np

from tilewright.compiler.frontends.pto.rule import Operands, Rule
from tilewright.compiler.library import integers
from tilewright.compiler.library.emitter import Emitter, machine_type
from tilewright.compiler.library.indexing import Walk, copy_part
from tilewright.golden.pto.semantics.memory import fill_of
from tilewright.isa.dtypes import DTYPES
from tilewright.isa.pto.ir import Op, Value, dense_strides


def bits_of(number: float, dtype: str) -> int:
    """As `variable` and `full` take their fill."""
    with np.errstate(over="ignore"):
        element = np.array(number).astype(DTYPES[dtype])
    return int.from_bytes(element.tobytes(), "little", signed=True)


def _load(e: Emitter, op: Op, operands: Operands) -> Value:
    given = op.attributes
    if given.get("sizes"):
        dtype = machine_type(op.result.dtype)
        result = e.variable(
            op.result.shape, dtype, bits_of(fill_of(given["fill"], DTYPES[op.result.dtype]).item(), dtype)
        )
        own = Walk(result, 0, dense_strides(result.shape))
        copy_part(
            e, Walk(operands["from"], given["offset"], given["strides"]), own, given["sizes"], result.shape
        )
        return e.settle(result)
    return e.read(
        operands["from"],
        given["extent"],
        given["offset"],
        given["strides"],
        machine_type(op.result.type.dtype),
    )


def _store(e: Emitter, op: Op, operands: Operands) -> tuple[()]:
    source = operands["a" if "a" in operands else "x"]
    target = Walk(operands["into"], op.attributes["offset"], op.attributes["strides"])
    if sizes := op.attributes.get("sizes"):
        copy_part(e, Walk(source, 0, dense_strides(source.shape)), target, sizes, source.shape)
    else:
        e.write(source, *target)
    return ()


def _element(e: Emitter, op: Op, operands: Operands) -> Value:
    return integers.cast(e, e.read(operands["x"], (1,), op.attributes["offset"]), "i32")


def _whole(e: Emitter, op: Op, operands: Operands) -> Value:
    tile, shape = operands["a"], op.result.type.shape
    if shape == tile.shape:
        return tile
    whole = e.variable(shape, tile.dtype, bits_of(op.operands["a"].type.pad or 0, tile.dtype))
    e.write(tile, whole, 0, dense_strides(shape))
    return e.settle(whole)


def _select(e: Emitter, op: Op, operands: Operands) -> Value:
    if isinstance(condition := op.attributes["when"], int):
        return operands["a" if condition else "b"]
    chosen = e.variable(operands["a"].shape, operands["a"].dtype)
    with e.when(condition):
        e.write(operands["a"], chosen)
        e.otherwise()
        e.write(operands["b"], chosen)
    return e.settle(chosen)


RULES: dict[str, Rule] = {
    "constant": lambda e, op, operands: e.constant(op.attributes["data"]),
    "scalar": lambda e, op, operands: e.as_tensor(op.attributes["value"]),
    **dict.fromkeys(("read", "TLOAD"), _load),
    **dict.fromkeys(("write", "TSTORE"), _store),
    "element": _element,
    "tw.whole": _whole,
    "select": _select,
    **dict.fromkeys(("let", "shape_hint", "shape_check"), lambda e, op, operands: ()),
}
COPIES = dict.fromkeys(("read", "write", "TLOAD", "TSTORE", "element", "tw.whole", "select"), True)
