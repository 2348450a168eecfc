"""Writes each operation of the IR, of either level, as statements of the language."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from tilewright.compiler.export.expressions import contents, joined, linear
from tilewright.compiler.export.writer import Writer
from tilewright.isa.dtypes import item_bytes
from tilewright.isa.pto import syntax as s
from tilewright.isa.pto.ir import Op, Type, Value
from tilewright.isa.pto.operations import DECLARE, MATRIX, SCALAR, TILE_MATRIX
from tilewright.isa.pto.primitive_names import WRITTEN_AS
from tilewright.isa.pto.requantizing import type_limits
from tilewright.isa.pto.scalars import HIGHEST, LOWEST
from tilewright.isa.pto.signature import signatures
from tilewright.isa.pto.typed import FLOATS, INTEGERS
from tilewright.isa.pto.user_signatures import user_signature
from tilewright.isa.spec.user_instructions import called


class Statements:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        #: The run-time scalar that was worked out last, as a constant and names with their factors.
        self._constant, self._terms = 0, list[tuple[s.Name, int]]()
        self._follows_scalar = False
        self._special: Mapping[str, Callable[[Op], object]] = {
            **dict.fromkeys(("read", "TLOAD"), self._load),
            **dict.fromkeys(("write", "TSTORE"), self._store),
            **dict.fromkeys(("end_loop", "end_if"), lambda op: writer.add(writer.close())),
            DECLARE: lambda op: writer.operation("segment", op.results) if op.results else None,
            SCALAR: lambda op: None,
            "fence": lambda op: writer.barrier("global"),
            "variable": self._variable,
            "TEXPANDS": lambda op: self._fill(op.result, op.attributes["scalar"], op),
            "loop": self._loop,
            "if": self._if,
            "else": self._else,
            "check": self._check,
        }

    def write(self, op: Op) -> None:
        # At the tile level a control operation still has `moving`, but `tw.scalar` has taken its operand.
        if "moving" in op.attributes and (op.name == SCALAR or not self._follows_scalar):
            self._work_out(op)
        self._special.get(op.name, self._computation)(op)
        self._follows_scalar = op.name == SCALAR

    def copy(self, source: Value, segment: Value) -> None:
        self._writer.operation("write", (), {"x": source, "into": segment}, {"offset": 0})

    def _work_out(self, op: Op) -> None:
        moving = op.attributes["moving"]
        self._constant = moving.constant
        self._terms = [(self._writer.name(counter), factor) for counter, factor in moving.steps]
        if "at" in op.operands:
            self._terms.append((self._writer.element(op.operands["at"]), 1))

    def _scalar(self, op: Op, base: int = 0) -> s.Expression:
        """`base`, plus the run-time scalar if the operation uses it."""
        if "moving" in op.attributes or op.attributes.get("shifted"):
            return linear(base + self._constant, self._terms)
        return s.Literal(int(base))

    def _computation(self, op: Op) -> None:
        name, given, operands = WRITTEN_AS.get(op.name, op.name), dict(op.attributes), dict(op.operands)
        if instruction := called(given):
            del given["instruction"]
            name, signature = instruction.spec.name, user_signature(instruction)
            return self._writer.operation(name, op.results, operands, given, signature)
        if op.name in (*MATRIX, *TILE_MATRIX) and operands["x"].dtype in FLOATS:
            name = "tw." * (op.name in TILE_MATRIX) + "f" + op.name.removeprefix("tw.")
            given.pop("sums_shift", None)
        known = signatures()[name].attributes
        if "low" in given and op.result.dtype in INTEGERS:
            for key, limit in zip(("low", "high"), type_limits(op.result.dtype), strict=True):
                given[key] = None if given[key] == limit else given[key]
        if name == "tw.depthwise":
            del given["groups"]
        if "broadcast" in known and any(value.shape != op.result.shape for value in operands.values()):
            given["broadcast"] = True
        first = [role for role in ("a", "b", "x", "w") if role in operands]
        self._writer.operation(name, op.results, {role: operands[role] for role in first} | operands, given)

    def _place(self, op: Op, moved: Value, memory: Value) -> dict[str, Any]:
        dtypes = self._writer.dtypes
        return {
            "offset": self._scalar(op, op.attributes["offset"]),
            "strides": op.attributes["strides"],
            "bitcast": (moved.dtype if op.results else dtypes[moved.name]) != dtypes[memory.name],
        }

    def _load(self, op: Op) -> None:
        memory = op.operands["x" if op.name == "read" else "tensor"]
        self._writer.operation(op.name, op.results, {"from": memory}, self._place(op, op.result, memory))

    def _store(self, op: Op) -> None:
        moved, memory = (
            op.operands[role] for role in (("x", "into") if op.name == "write" else ("a", "tensor"))
        )
        self._writer.operation(op.name, (), {"a": moved, "into": memory}, self._place(op, moved, memory))

    def _variable(self, op: Op) -> None:
        segment = op.result
        self._writer.operation("segment", op.results)
        if "over" in op.operands:
            self.copy(op.operands["over"], segment)
        elif op.attributes.get("fill") or "moving" in op.attributes:
            tile = Value(f"{segment.name} fill", replace(segment.type, kind="tile"))
            self._fill(tile, op.attributes.get("fill", 0), op)
            place = {"offset": 0, "bitcast": self._writer.dtypes[tile.name] != segment.dtype}
            self._writer.operation("TSTORE", (), {"a": tile, "into": segment}, place)

    def _fill(self, tile: Value, bits: int, op: Op) -> None:
        """A fill is an integer's bits, whatever the type, and goes into both halves of an i64."""
        if tile.dtype == "i64":
            data = np.full((*tile.shape, 2), bits, np.int32).view(np.int64).reshape(tile.shape)
            return self._writer.operation("constant", [tile], {}, contents(data))
        if tile.dtype not in INTEGERS:
            tile = Value(tile.name, Type(tile.shape, f"i{8 * item_bytes(tile.dtype)}", "tile"))
        self._writer.operation("TEXPANDS", [tile], {}, {"scalar": self._scalar(op, bits)})

    def _loop(self, op: Op) -> None:
        count, index = self._scalar(op), self._writer.define(op.attributes["counter"], "i")
        self._writer.open(lambda body: s.Loop((), index, s.Literal(0), count, None, (), body))

    def _if(self, op: Op) -> None:
        condition = self._scalar(op)
        self._writer.open(lambda body: s.If((), condition, body))

    def _else(self, op: Op) -> None:
        choice = self._writer.close()
        assert isinstance(choice, s.If)
        self._writer.open(lambda body: replace(choice, otherwise=body))

    def _check(self, op: Op) -> None:
        number, given = self._scalar(op), op.attributes
        sides = [
            s.Call(relation, (number, s.Literal(given[key])))
            for relation, key, widest in ((">=", "low", LOWEST), ("<=", "high", HIGHEST))
            if given[key] != widest
        ]
        that, message = joined("and", sides or [s.Literal(1)]), given["message"].partition("\n")[0]
        self._writer.operation("shape_check", attributes={"that": that, "message": message})
