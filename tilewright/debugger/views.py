"""Expressions such as `%t[0, 2:6]` and `sram+0x40 as i32[4, 8]`, and the values that they select."""

import math
import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tilewright.debugger.target import UsageError, Variable, whole_number
from tilewright.isa.diagnostics import quote, suggest
from tilewright.isa.dtypes import DTYPES, Array
from tilewright.isa.pto.ir import FLOATS, Type
from tilewright.isa.pto.scope import element_type

MAX_AXES = 16
#: A larger view's JSON has no `values`.
MAX_JSON_ELEMENTS = 1 << 16

_EXPRESSION = re.compile(
    r"""(?: "(?P<quoted>[^"]+)" | (?P<name>[^\s\[\]+"]++) )
        (?: \s*+ \+ \s*+ (?P<offset>\w++) )?
        (?: \s++ as \s++ (?P<dtype>\w++) (?: \s*+ \[ (?P<shape>[^]]*+) \] )? )?
        (?: \s*+ \[ (?P<slices>[^]]*+) \] )?""",
    re.VERBOSE | re.IGNORECASE,
)


@dataclass(frozen=True)
class View:
    """A copy of some elements. `valid` is false in a tile's padding, and `defined` where there is no value.

    `axes` has the indices that each axis of `values` takes.
    """

    name: str
    type: Type
    values: Array
    valid: Array
    defined: Array
    axes: tuple[range, ...]
    origin: str = ""

    @property
    def type_text(self) -> str:
        return str(self.type) if self.type.shape else self.type.dtype

    def to_json(self) -> dict[str, Any]:
        result = {"name": self.name, "type": self.type_text, "shape": list(self.values.shape)}
        if self.values.size > MAX_JSON_ELEMENTS:
            return result
        values = np.where(self.defined, plain(self.values), np.array(None)).tolist()
        return result | {"values": values} | ({} if self.valid.all() else {"valid": self.valid.tolist()})


@dataclass(frozen=True)
class Expression:
    """A name, its bytes from `offset` seen as `dtype` and `shape` if those are given, and then `slices`."""

    text: str
    name: str
    offset: int | None = None
    dtype: str | None = None
    shape: tuple[int, ...] = ()
    slices: tuple[int | slice, ...] = ()

    @classmethod
    def parse(cls, text: str) -> "Expression":
        if not (found := _EXPRESSION.fullmatch(text := text.strip())):
            hint = "write NAME, NAME[0, 2:6] or NAME+OFFSET as TYPE[SHAPE]"
            raise UsageError(f"cannot understand {quote(text)}" if text else "a name is missing", hint)
        dtype = found["dtype"] and element_type(found["dtype"])
        if dtype and dtype not in DTYPES:
            raise UsageError(f"unknown element type {quote(dtype)}", suggest(dtype, DTYPES))
        shape = tuple(whole_number(size, "a size") for size in _items(found["shape"]))
        if min(shape, default=1) < 1 or len(shape) > MAX_AXES:
            raise UsageError("this shape is not possible", f"give up to {MAX_AXES} sizes of at least 1")
        offset = whole_number(found["offset"], "the offset") if found["offset"] else None
        slices = tuple(map(_slice, _items(found["slices"])))
        return cls(text, found["quoted"] or found["name"], offset, dtype, shape, slices)

    def recast(self, variable: Variable) -> Variable:
        if self.offset is None and self.dtype is None:
            return variable
        kind, start = Type(self.shape, self.dtype or variable.type.dtype), self.offset or 0
        if (end := start + kind.bytes) > variable.array.nbytes:
            hint = f"{variable.name} has {variable.array.nbytes:,} bytes"
            raise UsageError(f"bytes {start:,} to {end - 1:,} leave {variable.name}", hint)
        array = as_bytes(variable.array)[start:end].view(DTYPES[kind.dtype]).reshape(kind.shape)
        known = variable.known
        if known is not None:
            by_byte = known.repeat(variable.array.itemsize)[start:end]
            known = np.asarray(by_byte.reshape(*kind.shape, -1).all(axis=-1))
        return replace(variable, type=kind, array=array, base=variable.base + start, known=known)

    def ranges(self, variable: Variable) -> list[range]:
        """The indices that it takes on each axis of a recast variable, padding included."""
        shape = variable.type.physical or variable.type.shape
        if len(self.slices) > len(shape):
            problem = f"{variable.name} has {len(shape)} axes, not {len(self.slices)}"
            raise UsageError(problem, f"its shape is {list(shape)}")
        ranges = list(map(range, shape))
        for axis, part in enumerate(self.slices):
            size = shape[axis]
            if isinstance(part, int):
                ranges[axis] = range(part % size, part % size + 1) if -size <= part < size else range(0)
            else:
                ranges[axis] = ranges[axis][part]
            if not ranges[axis]:
                problem = f"this selects nothing on axis {axis} of {variable.name}"
                raise UsageError(problem, f"its shape is {list(shape)}")
        return ranges

    def view(self, variable: Variable) -> View:
        variable = self.recast(variable)
        kind, ranges = variable.type, self.ranges(variable)
        shape = tuple(map(len, ranges))
        values = np.full(shape, kind.pad or 0, variable.array.dtype)
        valid, defined = np.zeros(shape, bool), np.full(shape, kind.pad is not None)
        source: Any = (*(slice(r.start, r.stop, r.step) for r in ranges), ...)
        part = variable.array[source]
        within: Any = (*map(slice, part.shape), ...)
        values[within], valid[within] = part, True
        defined[within] = True if variable.known is None else variable.known[source]
        dropped = {axis for axis, part in enumerate(self.slices) if isinstance(part, int)}
        axes = tuple(indices for axis, indices in enumerate(ranges) if axis not in dropped)
        values, valid, defined = (a.reshape(tuple(map(len, axes))) for a in (values, valid, defined))
        return View(self.text, kind, values, valid, defined, axes, variable.origin)


def whole(variable: Variable) -> View:
    return Expression(variable.name, variable.name).view(variable)


def as_bytes(array: Array) -> Array:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def plain(array: Array) -> Array:
    """As Python's numbers. JSON has no infinity and no NaN, so those are text."""
    if not any(array.dtype == DTYPES[name] for name in FLOATS):
        return array.astype(object)
    numbers = [n if math.isfinite(n) else str(n) for n in (float(str(item)) for item in array.flat)]
    return np.array(numbers, object).reshape(array.shape)


def _items(text: str | None) -> list[str]:
    return text.split(",") if text is not None else []


def _slice(text: str) -> int | slice:
    if ":" not in text:
        return whole_number(text, "an index")
    parts = [whole_number(part, "an index") if part.strip() else None for part in text.split(":")]
    if len(parts) > 3 or any(step is not None and step < 1 for step in parts[2:]):
        raise UsageError(f"{quote(text.strip())} is no slice", "write START:STOP:STEP, with a step above 0")
    return slice(*parts)
