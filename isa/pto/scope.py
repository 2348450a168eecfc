"""Works out expressions, types and attributes from the names that are in sight."""

import math
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import ml_dtypes
import numpy as np

from tilewright.isa.binary.checks import MAX_MEMORY_BYTES
from tilewright.isa.diagnostics import quote, suggest
from tilewright.isa.dtypes import DTYPES
from tilewright.isa.pto import syntax as s
from tilewright.isa.pto.ir import ELEMENT_TYPES, FLOATS, INTEGERS, LAYOUTS, Kind, Type, Value
from tilewright.isa.pto.layouts import RANKS
from tilewright.isa.pto.scalars import Number, Scalar, combine
from tilewright.isa.pto.signature import Attribute
from tilewright.isa.pto.syntax import BINDING

MAX_SCALAR_SIZE = 200
_FUNCTIONS = ("min", "max", "ceil_div")
_WORDS = {"true": True, "false": False, "inf": math.inf, "nan": math.nan}
_KINDS: Mapping[str, Kind] = {"tensor": "tensor", "tile": "tile", "segment": "segment"}
_OTHER_NAMES = {"fp16": "f16", "fp32": "f32", "float16": "f16", "float32": "f32", "bfloat16": "bf16"}
_OTHER_NAMES |= {f"{sign}int{bits}": f"{sign or 'i'}{bits}" for sign in ("", "u") for bits in (8, 16, 32)}


class Varies(Exception):
    """A size depends on these loops' counters. `error` is for when splitting the loops does not help."""

    def __init__(self, counters: set[str], error: Exception) -> None:
        self.counters, self.error = counters, error


def element_type(name: str) -> str:
    return _OTHER_NAMES.get(name.lower(), name.lower())


class Scope:
    def __init__(self, dims: Mapping[str, int]) -> None:
        self.dims = dims
        self.names: ChainMap[str, Value | Number] = ChainMap()

    def define(self, name: s.Name, meaning: Value | Number) -> None:
        if name.text in self.names:
            raise name.at.error(f"%{name.text} is defined twice", "each value gets a name of its own")
        self.names[name.text] = meaning

    def look_up(self, name: s.Name) -> Value | Number:
        try:
            return self.names[name.text]
        except KeyError:
            hint = "define it on an earlier line; a name within a body leaves it only by `yield`"
            close = suggest(name.text, self.names)
            hint = close.replace("'", "'%", 1) if close.startswith("did") else hint
            raise name.at.error(f"%{name.text} is used before it is defined", hint) from None

    def evaluate(self, expression: s.Expression) -> Any:
        """A number, a scalar, a text, bytes, or a tuple of those. A word that is no dimension is its text."""
        match expression:
            case s.Literal(value):
                return value
            case s.Items(items):
                return tuple(map(self.evaluate, items))
            case s.Word(text) if not text[0].isupper():
                return _WORDS.get(text, text)
            case s.Word(text):
                if text not in self.dims:
                    hint = f"give it with --dim {text}=N, an input of that size, or `shape_hint {{{text}=N}}`"
                    raise expression.at.error(f"the dimension {quote(text)} is not bound", hint)
                return self.dims[text]
            case s.Name():
                if isinstance(found := self.look_up(expression), Value):
                    hint = "take one of its elements with `element`, or give it as an operand"
                    raise expression.at.error(f"%{expression.text} is {found.type}, not a scalar", hint)
                return found
            case s.Call():
                return self._call(expression)

    def _call(self, call: s.Call) -> Any:
        if call.function == "neg" and len(call.arguments) == 1:
            if isinstance(value := self.evaluate(call.arguments[0]), float):
                return -value
            return combine("-", 0, self._as_number(value, call.arguments[0]))
        if call.function not in (*BINDING, *_FUNCTIONS):
            raise call.at.error(
                f"unknown function {quote(call.function)}", suggest(call.function, _FUNCTIONS)
            )
        if len(call.arguments) != 2:
            raise call.at.error(f"{call.function} takes two values", f"write {call.function}(a, b)")
        try:
            result = combine(call.function, *map(self.number, call.arguments))
        except ZeroDivisionError:
            raise call.at.error("this divides by zero", "check the dimensions") from None
        if result.size > MAX_SCALAR_SIZE if isinstance(result, Scalar) else abs(result) >> 63:
            hint = f"numbers have 64 bits, and a run-time scalar at most {MAX_SCALAR_SIZE} terms"
            raise call.at.error("this scalar is too large", hint)
        return result

    def number(self, expression: s.Expression) -> Number:
        return self._as_number(self.evaluate(expression), expression)

    def _as_number(self, value: Any, expression: s.Expression) -> Number:
        if not isinstance(value, int | Scalar):
            raise expression.at.error("expected a whole number", "a dimension's name starts with a capital")
        return value if isinstance(value, Scalar) else int(value)

    def known(self, number: Number, what: str, at: s.Location) -> int:
        if not isinstance(number, Scalar):
            return number
        hint = "it may depend on dimensions and on the indices of loops with known bounds, but not on data"
        error = at.error(f"{what} must be known when the program is compiled", hint)
        leaves = list(number.leaves())
        if any(atom.kind != "counter" for atom in leaves):
            raise error
        raise Varies({atom.name for atom in leaves}, error)

    def attribute(self, setting: s.Setting, rule: Attribute) -> Any:
        value, at, name = self.evaluate(setting.value), setting.value.at, quote(setting.key)
        if rule.kind in ("ints", "scalars"):
            if not isinstance(value, tuple) or rule.length not in (None, len(value)):
                example = ", ".join("1" * (rule.length or 2))
                raise at.error(
                    f"{name} is a list of {rule.length or 'whole'} numbers", f"write it as [{example}]"
                )
            one = replace(rule, kind="int" if rule.kind == "ints" else "scalar")
            return tuple(self._single(item, one, name, at) for item in value)
        return self._single(value, rule, name, at)

    def _single(self, value: Any, rule: Attribute, name: str, at: s.Location) -> Any:
        whole, real = "a whole number", "a number"
        accepted: Mapping[str, tuple[Any, str]] = {
            **{"int": (int | Scalar, whole), "scalar": (int | Scalar, whole), "float": (int | float, real)},
            **{
                "number": (int | float | Scalar, real),
                "bool": (int, "true or false"),
                "word": (str, "a word"),
            },
            **{"text": (str, '"text"'), "bytes": (bytes, 'b64"bytes"'), "any": (object, "")},
        }
        classes, wanted = accepted[rule.kind]
        if not isinstance(value, classes):
            hint = suggest("", rule.choices) if rule.choices else "correct the value"
            raise at.error(f"{name} must be {wanted}", hint)
        match rule.kind:
            case "int":
                value = int(self.known(value, name, at))
                if not rule.low <= value <= rule.high:
                    raise at.error(
                        f"{name} cannot be {value:,}", f"it lies from {rule.low:,} to {rule.high:,}"
                    )
            case "word":
                value = value if value in rule.choices else element_type(value)
                if value not in rule.choices:
                    raise at.error(f"{name} cannot be {quote(value)}", suggest(value, rule.choices))
            case "float" | "bool":
                return float(value) if rule.kind == "float" else bool(value)
        return value

    def type(self, written: s.TypeSyntax) -> Type:
        dtype = element_type(written.dtype)
        if dtype not in ELEMENT_TYPES:
            raise written.at.error(
                f"unknown element type {quote(written.dtype)}", suggest(dtype, ELEMENT_TYPES)
            )
        size = Attribute("int", low=1, high=MAX_MEMORY_BYTES)
        shape = tuple(self._single(self.evaluate(axis), size, "a size", axis.at) for axis in written.shape)
        rules = {"layout": Attribute("word", choices=LAYOUTS)} if written.kind != "segment" else {}
        if written.kind == "tile":
            rules |= {"valid": replace(size, kind="ints", length=len(shape)), "pad": Attribute("any")}
        given: dict[str, Any] = {}
        for setting in written.settings:
            if setting.key not in rules or setting.key in given:
                hint = suggest(setting.key, rules.keys() - given.keys()) or "a segment is row major"
                raise setting.at.error(f"this {written.kind} cannot have {quote(setting.key)}", hint)
            given[setting.key] = self.attribute(setting, rules[setting.key])
        valid = given.get("valid", shape)
        if any(part > whole for part, whole in zip(valid, shape, strict=True)):
            raise written.at.error(
                f"the valid region {list(valid)} is larger than the tile", "enlarge the tile"
            )
        pad = _pad(given.get("pad", "null"), dtype, written.at)
        result = Type(
            valid,
            dtype,
            _KINDS[written.kind],
            given.get("layout", "row"),
            shape if valid != shape else None,
            pad,
        )
        check_type(replace(result, shape=shape), written.at)
        return result


def check_type(kind: Type, at: s.Location) -> None:
    least, most = RANKS[kind.layout]
    if not least <= len(kind.shape) <= most:
        hint = f"it takes {least} axes" if least == most else f"it takes {least} to {most} axes"
        raise at.error(f"the layout {kind.layout} cannot have {len(kind.shape)} axes", hint)
    if kind.bytes > MAX_MEMORY_BYTES or min(kind.shape, default=1) < 1:
        raise at.error(f"{kind} is empty or too large", f"a value holds from 1 to {MAX_MEMORY_BYTES:,} bytes")


def _pad(choice: Any, dtype: str, at: s.Location) -> int | float | None:
    if dtype in FLOATS:
        ends: tuple[Any, Any] = (
            -float(ml_dtypes.finfo(DTYPES[dtype]).max),
            float(ml_dtypes.finfo(DTYPES[dtype]).max),
        )
    else:
        limits = np.iinfo(DTYPES[dtype if dtype in INTEGERS else "u8"])
        ends = (int(limits.min), 1 if dtype in ("pred", "bool") else int(limits.max))
    pads = {"null": None, "zero": 0, "min": ends[0], "max": ends[1]}
    if not isinstance(choice, str) or choice not in pads:
        raise at.error("unknown padding", suggest("", pads))
    return pads[choice]
