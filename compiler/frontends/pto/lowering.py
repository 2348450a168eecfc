"""Walks a verified program, and lowers each operation by its rule."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

from tilewright.compiler.frontends.pto import layouts as edges
from tilewright.compiler.frontends.pto.fallback import on_host
from tilewright.compiler.frontends.pto.loops import Loops
from tilewright.compiler.frontends.pto.rule import Operands, lower_user_call, macs_of, rules
from tilewright.compiler.library.emitter import NO_FLOATS, Emitter, NeedsHost, machine_type
from tilewright.compiler.notes import Note
from tilewright.compiler.options import Options
from tilewright.isa.binary.program import Layer, LayerOutput, TensorInfo
from tilewright.isa.machine import Machine
from tilewright.isa.pto.ir import Block, Function, Op, Type, Value, walk
from tilewright.isa.pto.layouts import storage
from tilewright.isa.pto.scalars import Atom, Number, Scalar, substitute
from tilewright.isa.spec.user_instructions import called

_SCALAR = ("element", "scalar", "shape_check")
_SILENT = ("let", "shape_hint", "shape_check", "barrier", "hint", "constant", "layer")


@dataclass(frozen=True)
class Lowered:
    """`zero_copy` has the hint that forbids copying each of those tensors."""

    function: Function
    notes: tuple[Note, ...]
    zero_copy: dict[str, Op]


def lower_program(
    program: Function, machine: Machine, options: Options, *, allow_host: bool = True, chains: bool = True
) -> Lowered:
    """A layer's outputs are numbered as `program.observed`, and after those come the program's own.

    With `chains`, a tile's `sums` are left for the accumulator to hold.
    """
    return _Lowering(program, Emitter(machine, options), allow_host, chains).program()


def inline_program(program: Function, e: Emitter, operands: Sequence[Value]) -> list[Value]:
    """Lowers it into the layer at hand of another program, and gives its outputs."""
    outer = e.at, e.subject
    results = _Lowering(program, e, allow_host=True, chains=False).inlined(operands)
    (e.at, e.subject), e.on_tiles = outer, False
    return results


class _Lowering:
    def __init__(self, program: Function, emitter: Emitter, allow_host: bool, chains: bool) -> None:
        self._program, self._e, self._allow_host, self._chains = program, emitter, allow_host, chains
        self._values: dict[str, Value] = {}
        self._loops = Loops(emitter, self._iteration)
        #: The segments that the kernel at hand may write; a host step ends a kernel.
        self._open: set[str] = set()
        self._layers: list[Layer] = []
        self._merged = {id(later): earlier for later, earlier in merged_barriers(program.ops)}
        self._alignments: dict[str, int] = {}
        self._zero_copy: dict[str, Op] = {}
        #: How many of the source's loops and conditionals stand around the operation at hand.
        self._depth = 0

    def program(self) -> Lowered:
        e, program = self._e, self._program
        self._layers.append(Layer("inputs", "inputs"))
        for value in program.inputs:
            e.at, e.subject, kind = value.at, "input", value.type
            self._bind(
                [value], [edges.unpack(e, kind, e.input(storage(kind).shape, machine_type(kind.dtype)))]
            )
        hints = [op for op in walk(program.ops) if op.name == "hint" and op.attributes["zero_copy"]]
        # State is updated in place by a pass of its own.
        state = {program.inputs[carried.input].name for carried in program.carried}
        self._open_outputs({hint.operands["of"].name for hint in hints} - state)
        if not e.ops:
            self._layers.pop()
        self._top_level()
        outputs, first = list(map(self._output, program.outputs)), len(program.observed)
        if not self._layers or (e.ops and e.ops[-1].layer == len(self._layers)):
            self._layers.append(Layer("outputs", "outputs"))
        self._observe(zip(count(first), program.output_labels, outputs, strict=False))
        function = e.finish(
            outputs,
            layers=self._layers,
            input_labels=program.input_labels,
            output_labels=program.output_labels,
        )
        function = replace(function, alignments=self._alignments, carried=program.carried)
        return Lowered(function, tuple(e.notes), self._zero_copy)

    def inlined(self, operands: Sequence[Value]) -> list[Value]:
        for value, operand in zip(self._program.inputs, operands, strict=True):
            self._bind([value], [edges.unpack(self._e, value.type, operand)])
        self._open_outputs(())
        self._e.count_macs(sum(map(self._lower, self._program.ops)))
        self._e.on_tiles = False
        return list(map(self._output, self._program.outputs))

    def _open_outputs(self, in_place: Collection[str]) -> None:
        e, program = self._e, self._program
        made = {value.name for op in program.ops for value in op.results}
        for segment in program.outputs:
            e.at, e.subject = segment.at, "input"
            if segment.name in in_place and segment in program.inputs and segment.type.kind == "segment":
                given = self._values[segment.name]
                self._values[segment.name] = e.variable(given.shape, given.dtype, over=given)
                self._open.add(segment.name)
            elif segment.name not in made and segment.name not in self._values:
                self._declare(segment)

    def _top_level(self) -> None:
        """Each operation is a layer, unless the program names its own."""
        named, number, counts = any(op.name == "layer" for op in self._program.ops), 0, True
        for op in self._program.ops:
            if op.name == "layer":
                given = op.attributes
                self._layers.append(Layer(given["name"], given["op"] or "layer", given["macs"] or 0))
                counts = given["macs"] is None
            elif (not named or not self._layers) and (op.name not in _SILENT):
                results = "".join(f"%{value.written}, " for value in op.results[:1])
                self._layers.append(Layer(f"{results}line {op.at.line}", op.name))
                counts = True
            self._e.layer = max(len(self._layers) - 1, 0)
            macs = self._lower(op)
            if counts and self._layers:
                self._layers[-1] = replace(self._layers[-1], macs=self._layers[-1].macs + macs)
            values = [value for value in op.results if value.type.kind != "segment"]
            self._observe(
                (number + i, f"%{value.written}", self._values[value.name]) for i, value in enumerate(values)
            )
            number += len(values)
        self._e.layer, self._e.on_tiles = len(self._layers), False

    def _observe(self, tensors: Iterable[tuple[int, str, Value]]) -> None:
        added = tuple(
            LayerOutput(TensorInfo(value.name, value.shape, value.dtype, label), value.name, number)
            for number, label, value in tensors
        )
        if self._layers:
            self._layers[-1] = replace(self._layers[-1], outputs=self._layers[-1].outputs + added)

    def _output(self, value: Value) -> Value:
        self._e.at, self._e.subject = value.at or self._program.end, "output"
        return edges.pack(self._e, value.type, self._e.settle(self._values[value.name]))

    def _lower(self, op: Op) -> int:
        """Gives the MACs that are known before a run."""
        e, values = self._e, (*op.results, *op.operands.values())
        e.at, e.subject = op.at, op.name
        for inner in walk([op]) if not e.depth else ():
            self._reopen(inner.operands.get("into"))
        e.on_tiles = any(value.type.kind == "tile" for value in values) or op.name in _SCALAR
        if op.name not in ("let", "barrier"):
            limits = tuple(replace(limit, number=self._bound(limit.number)) for limit in op.limits)
            op = replace(
                op, attributes={key: self._bound(x) for key, x in op.attributes.items()}, limits=limits
            )
        for limit in op.limits:
            e.check(limit.number, limit.low, limit.high, limit.problem)
        if op.name in ("loop", "if"):
            self._depth += 1
            results, macs = (self._loops.lower if op.name == "loop" else self._if)(op, self._operands(op))
            self._depth -= 1
            self._bind(op.results, results)
            return macs
        if op.name == "fused":
            self._bind(op.results, self._block(op.blocks[0])[0])
        elif op.name in ("barrier", "hint"):
            (self._barrier if op.name == "barrier" else self._hint)(op)
        elif op.name == "last_iteration":
            e.last_iteration()
        elif op.name == "segment":
            self._declare(op.result, op.attributes["fill"])
        elif op.name != "layer":
            self._by_rule(op)
        return macs_of(op)

    def _operands(self, op: Op) -> dict[str, Value]:
        return {role: self._values[value.name] for role, value in op.operands.items()}

    def _bound(self, attribute: Any) -> Any:
        """With the counters and values of its scalars as they are in this copy of the body."""

        def leaf(atom: Atom) -> Number:
            return (
                self._loops.counters[atom.name]
                if atom.kind == "counter"
                else self._e.as_scalar(self._values[atom.name])
            )

        if isinstance(attribute, tuple) and any(isinstance(item, Scalar) for item in attribute):
            return tuple(map(self._bound, attribute))
        try:
            return substitute(attribute, leaf)
        except ZeroDivisionError:
            self._e.check(0, 1, 1, f"{self._e.subject} has a scalar that divides by zero")
            return 0

    def _by_rule(self, op: Op) -> None:
        e, operands, start = self._e, self._operands(op), len(self._e.ops)
        e.on_tiles &= self._chains or "sums" not in operands
        try:
            results = (lower_user_call if called(op.attributes) else rules()[op.name])(e, op, operands)
        except NeedsHost as reason:
            e.take_back(start)
            results = on_host(e, op, operands)
            e.note("lowering", f"host, as {reason}")
            self._check_host(op, f" ({reason})")
        if any(emitted.name == "host" for emitted in e.ops[start:]):
            self._check_host(op, "")
            for name in self._open:
                e.settle(self._values[name])
            self._open.clear()
        self._bind(op.results, [results] if isinstance(results, Value) else results)

    def _check_host(self, op: Op, reason: str) -> None:
        way_out = "use --arch g2f" if NO_FLOATS in reason else "use other types"
        if self._e.depth or self._depth > self._loops.straight:
            hint = f"the host cannot work within a loop or an `if`; {way_out}, or `run --on pto`"
            raise op.at.error(f"{op.name} needs the host{reason}", hint)
        if not self._allow_host:
            raise op.at.error(f"{op.name} needs the host{reason}", f"drop --no-host, or {way_out}")

    def _declare(self, segment: Value, fill: Number = 0) -> None:
        is_seen = fill != 0 or segment.name in self._program.needs_zeros
        self._values[segment.name] = self._e.variable(
            segment.shape, machine_type(segment.dtype), fill if is_seen else None
        )
        self._open.add(segment.name)

    def _reopen(self, segment: Value | None) -> None:
        """An input, or what an earlier kernel left, is read only; so it is copied before it is written."""
        if segment and segment.name in self._values and segment.name not in self._open:
            self._e.on_tiles = False
            self._values[segment.name] = self._e.copy(self._values[segment.name])
            self._open.add(segment.name)

    def _iteration(self, body: Block, carried: Sequence[Value]) -> tuple[list[Value], int]:
        self._bind(body.parameters, carried)
        return self._block(body)

    def _if(self, op: Op, operands: Operands) -> tuple[list[Value], int]:
        e, condition = self._e, op.attributes["condition"]
        if isinstance(condition, int):
            return self._block(op.blocks[not condition])
        results = [e.variable(value.shape, machine_type(value.dtype)) for value in op.results]
        with e.when(condition):
            for block in op.blocks:
                if block is op.blocks[1]:
                    e.otherwise()
                values, macs = self._block(block)
                e.count_macs(macs)
                e.at, e.subject = op.at, "if"
                for value, result, given in zip(values, results, op.results, strict=True):
                    e.on_tiles = given.type.kind == "tile"
                    e.write(value, result)
        return [e.settle(value) for value in results], 0

    def _block(self, block: Block) -> tuple[list[Value], int]:
        macs = sum(map(self._lower, block.ops))
        return [self._values[value.name] for value in block.yields], macs

    def _barrier(self, op: Op) -> None:
        if earlier := self._merged.get(id(op)):
            self._e.note("barrier", f"merged into that of line {earlier.at.line}")
        elif op.attributes["scope"] == "global":
            self._e.note("barrier", "a fence, at which every unit waits for all the others")
            self._e.fence()
        else:
            self._e.note("barrier", "events, between just those stores and loads that overlap")

    def _hint(self, op: Op) -> None:
        name, given = self._values[op.operands["of"].name].name, op.attributes
        if given["align"] > 1:
            self._alignments[name] = max(given["align"], self._alignments.get(name, 1))
            self._e.note(
                "hint", f"aligned to {given['align']} bytes, in the scratchpad or within its segment"
            )
        if given["row_padding"]:
            self._e.note("hint", "rows are not padded, as no stride causes a bank conflict on this machine")
        if given["zero_copy"]:
            self._zero_copy[name] = op
            self._e.note("hint", "not copied")

    def _bind(self, values: Sequence[Value], lowered: Sequence[Value]) -> None:
        for value, result in zip(values, lowered, strict=True):
            assert result.type == Type(value.shape, machine_type(value.dtype)), (value, result)
            self._values[value.name] = result


def merged_barriers(ops: Sequence[Op]) -> Iterator[tuple[Op, Op]]:
    """Each barrier that adds nothing to an earlier one in its body, with that one.

    No load or store may lie between the two. A global barrier is a meeting with whoever waits for its tag, so
    it merges only into a global one of the same tag.
    """
    standing: list[Op] = []
    for op in ops:
        if op.name == "barrier":
            is_local = op.attributes["scope"] == "local"
            if standing and (is_local or standing[-1].attributes == op.attributes):
                yield op, standing[-1]
            else:
                standing.append(op)
        elif any(inner.name == "barrier" or inner.operands.keys() & {"from", "into"} for inner in walk([op])):
            standing.clear()
        for block in op.blocks:
            yield from merged_barriers(block.ops)
