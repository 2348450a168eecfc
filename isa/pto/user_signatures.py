"""The PTO operations that an overlay's instructions become."""

from dataclasses import replace
from functools import partial

import numpy as np

from tilewright.isa.dtypes import FLOATS
from tilewright.isa.numbers import nearest_f32
from tilewright.isa.pto.ir import Type
from tilewright.isa.pto.scalars import LOWEST
from tilewright.isa.pto.signature import REQUIRED, Attribute, Signature, Site
from tilewright.isa.pto.signatures.quantized_lanes import need_one_second
from tilewright.isa.spec.user_instructions import UserInstruction


def user_signature(instruction: UserInstruction) -> Signature:
    """It works on tensors and on tiles."""
    attributes = {name: _attribute(instruction, name) for name in instruction.fields}
    attributes["dtype"] = Attribute("word", None, instruction.dtypes("d"))
    if is_binary := "b" in instruction.operands:
        attributes["scalar"] = Attribute("number" if instruction.is_float("b") else "scalar", None)
    return Signature(
        ("a", "b?") if is_binary else ("a",),
        partial(_infer, instruction),
        instruction.spec.doc,
        attributes,
        kind=None,
        elementwise=True,
    )


def _attribute(instruction: UserInstruction, name: str) -> Attribute:
    field = instruction.fields[name]
    default = REQUIRED if field.default is None else instruction.value(name, field.default)
    if name in instruction.usage.float_fields:
        return Attribute("float", default)
    return Attribute("word" if field.enum else "int", default, tuple(field.enum or ()), field.low, field.high)


def _infer(instruction: UserInstruction, site: Site) -> Type:
    for role in site.operands:
        site.need_dtype(role, *instruction.dtypes(role))
    a, given, results = site["a"], site.attributes, instruction.dtypes("d")
    usual = a.dtype if a.dtype in results else "f32" if FLOATS[0] in results else "i32"
    dtype = given.pop("dtype") or (site.declared[0].dtype if site.declared else usual)
    if dtype not in results:
        site.fail(f"cannot give {dtype}", f"it gives {', '.join(results)}")
    given |= {name: nearest_f32(given[name]) for name in instruction.usage.float_fields}
    if "b" in instruction.operands and (scalar := need_one_second(site)) is not None:
        if instruction.is_float("b") and isinstance(scalar, int | float):
            scalar = nearest_f32(scalar)
        elif isinstance(scalar, int) and not LOWEST <= scalar < 1 << 32:
            site.fail(f"cannot take {scalar:,}", "a scalar has 32 bits", "scalar")
        given["scalar"] = scalar
    given["instruction"] = instruction
    result = Type(a.shape, dtype, a.kind, a.layout)
    return replace(result, shape=_broadcast(site)) if "b" in site else result


def _broadcast(site: Site) -> tuple[int, ...]:
    if site["a"].kind != site["b"].kind:
        problem = f"takes two tensors or two tiles, but {site.describe('a')} and {site.describe('b')}"
        site.fail(problem, "load a tile with TLOAD", "b")
    site.need_same("a", "b", what=("layout",))
    try:
        return np.broadcast_shapes(site["a"].shape, site["b"].shape)
    except ValueError:
        hint = "counted from the last axis, sizes must be equal or 1"
        site.fail(f"cannot broadcast the shapes: {site.describe('a')} and {site.describe('b')}", hint, "b")
