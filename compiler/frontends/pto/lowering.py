"""Walks a verified program, and lowers each operation by its rule."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from tilewright.compiler.frontends.pto import layouts as edges
from tilewright.compiler.frontends.pto.fallback import on_host
from tilewright.compiler.frontends.pto.rule import block_macs, lower_user_call, macs_of, rules
from tilewright.compiler.library.emitter import NO_FLOATS, Emitter, NeedsHost, machine_type
from tilewright.compiler.notes import Note
from tilewright.compiler.options import Options
from tilewright.isa.binary.program import Layer, LayerOutput, TensorInfo
from tilewright.isa.machine import Machine
from tilewright.isa.pto import ir
from tilewright.isa.pto.layouts import storage
from tilewright.isa.pto.typed import Block, Checked, Op, Port, Value, walk
from tilewright.isa.spec.user_instructions import called

_SILENT = ("let", "shape_hint", "shape_check", "barrier", "hint", "constant", "layer")


@dataclass(frozen=True)
class Lowered:
    """`zero_copy` has the hint that forbids copying each of those tensors."""

    function: ir.Function
    notes: tuple[Note, ...]
    zero_copy: dict[str, Op]


def lower_program(
    program: Checked, machine: Machine, options: Options, *, allow_host: bool = True
) -> Lowered:
    """A layer's outputs are numbered as `program.observed`, and after those come the program's own."""
    return _Lowering(program, Emitter(machine, options), allow_host).program()


class _Lowering:
    def __init__(self, program: Checked, emitter: Emitter, allow_host: bool) -> None:
        self._program, self._e, self._allow_host = program, emitter, allow_host
        self._values: dict[str, ir.Value] = {}
        #: The segments that the kernel at hand may write; a host step ends a kernel.
        self._open: set[str] = set()
        self._layers: list[Layer] = []
        self._merged = {id(later): earlier for later, earlier in merged_barriers(program.ops)}
        self._alignments: dict[str, int] = {}
        self._zero_copy: dict[str, Op] = {}

    def program(self) -> Lowered:
        e, program = self._e, self._program
        self._layers.append(Layer("inputs", "inputs"))
        for port in program.inputs:
            e.at, e.subject, kind = port.at, "input", port.value.type
            self._bind(
                [port.value], [edges.unpack(e, kind, e.input(storage(kind).shape, machine_type(kind.dtype)))]
            )
        self._open_outputs()
        if not e.ops:
            self._layers.pop()
        self._top_level()
        outputs, first = [self._output(port) for port in program.outputs], len(program.observed)
        if not self._layers or (e.ops and e.ops[-1].layer == len(self._layers)):
            self._layers.append(Layer("outputs", "outputs"))
        self._observe(
            (first + i, port.label, value)
            for i, (port, value) in enumerate(zip(program.outputs, outputs, strict=True))
        )
        input_labels, output_labels = (
            [port.label for port in ports] for ports in (program.inputs, program.outputs)
        )
        function = e.finish(
            outputs, layers=self._layers, input_labels=input_labels, output_labels=output_labels
        )
        return Lowered(replace(function, alignments=self._alignments), tuple(e.notes), self._zero_copy)

    def _open_outputs(self) -> None:
        e, program = self._e, self._program
        hints = [op for op in walk(program.ops) if op.name == "hint" and op.attributes["zero_copy"]]
        in_place = {hint.operands["of"].name for hint in hints}
        made = {value.name for op in program.ops for value in op.results}
        for port in program.outputs:
            e.at, e.subject, segment = port.at, "input", port.value
            if segment.name in self._values and segment.name in in_place and port in program.inputs:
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
            self._lower(op)
            if counts and self._layers:
                self._layers[-1] = replace(self._layers[-1], macs=self._layers[-1].macs + macs_of(op))
            values = [value for value in op.results if value.type.kind != "segment"]
            self._observe(
                (number + i, f"%{value.written}", self._values[value.name]) for i, value in enumerate(values)
            )
            number += len(values)
        self._e.layer = len(self._layers)

    def _observe(self, tensors: Iterable[tuple[int, str, ir.Value]]) -> None:
        added = tuple(
            LayerOutput(TensorInfo(value.name, value.shape, value.dtype, label), value.name, number)
            for number, label, value in tensors
        )
        if self._layers:
            self._layers[-1] = replace(self._layers[-1], outputs=self._layers[-1].outputs + added)

    def _output(self, port: Port) -> ir.Value:
        self._e.at, self._e.subject = port.at, "output"
        return edges.pack(self._e, port.value.type, self._e.settle(self._values[port.value.name]))

    def _lower(self, op: Op) -> None:
        e = self._e
        e.at, e.subject = op.at, op.name
        for inner in walk([op]) if not e.depth else ():
            self._reopen(inner.operands.get("into"))
        for limit in op.limits:
            e.check(limit.number, limit.low, limit.high, limit.problem)
        special = {
            "loop": self._loop,
            "if": self._if,
            "fused": self._fused,
            "barrier": self._barrier,
            "hint": self._hint,
        }
        if op.name in special:
            special[op.name](op)
        elif op.name == "segment":
            self._declare(op.result)
        elif op.name != "layer":
            self._by_rule(op)

    def _by_rule(self, op: Op) -> None:
        e, operands = self._e, {role: self._values[value.name] for role, value in op.operands.items()}
        start, depth = len(e.ops), e.depth
        try:
            results = (lower_user_call if called(op.attributes) else rules()[op.name])(e, op, operands)
        except NeedsHost as reason:
            e.take_back(start, depth)
            results = on_host(e, op, operands)
            e.note("lowering", f"host, as {reason}")
            self._check_host(op, f" ({reason})")
        if any(emitted.name == "host" for emitted in e.ops[start:]):
            self._check_host(op, "")
            for name in self._open:
                e.settle(self._values[name])
            self._open.clear()
        self._bind(op.results, [results] if isinstance(results, ir.Value) else results)

    def _check_host(self, op: Op, reason: str) -> None:
        way_out = "use --arch g2f" if NO_FLOATS in reason else "use other types"
        if self._e.depth:
            hint = f"the host cannot work within a loop or an `if`; {way_out}, or `run --on pto`"
            raise op.at.error(f"{op.name} needs the host{reason}", hint)
        if not self._allow_host:
            raise op.at.error(f"{op.name} needs the host{reason}", f"drop --no-host, or {way_out}")

    def _declare(self, segment: Value) -> None:
        fill = 0 if segment.name in self._program.needs_zeros else None
        self._values[segment.name] = self._e.variable(
            segment.type.shape, machine_type(segment.type.dtype), fill
        )
        self._open.add(segment.name)

    def _reopen(self, segment: Value | None) -> None:
        """An input, or what an earlier kernel left, is read only; so it is copied before it is written."""
        if segment and segment.name in self._values and segment.name not in self._open:
            self._values[segment.name] = self._e.copy(self._values[segment.name])
            self._open.add(segment.name)

    def _loop(self, op: Op) -> None:
        e, (body,), count = self._e, op.blocks, op.attributes["count"]
        firsts = [self._values[value.name] for value in op.operands.values()]
        if count == 1:
            e.note("loop", "straight, for an iteration whose shapes are its own")
            self._bind(body.parameters, firsts)
            return self._bind(op.results, self._block(body))
        e.subject = "carry"
        carried = [e.copy(first) for first in firsts]
        with e.loop(count, op.attributes["counter"]):
            start = len(e.ops)
            self._bind(body.parameters, carried)
            nexts = self._block(body)
            e.at, e.subject = op.at, "carry"
            # A value that is a carried one under another name must be saved before any of them changes.
            roots = {value.name: value.name for value in carried}
            for inner in e.ops[start:]:
                if inner.name == "reshape" and inner.operands["x"].name in roots:
                    roots[inner.result.name] = roots[inner.operands["x"].name]
            changed = [
                (new, old) for new, old in zip(nexts, carried, strict=True) if roots.get(new.name) != old.name
            ]
            for new, old in [(e.copy(new) if new.name in roots else new, old) for new, old in changed]:
                e.write(new, old)
        if not isinstance(count, int):
            e.count_macs(block_macs(body))
        self._bind(op.results, [e.settle(value) for value in carried])

    def _if(self, op: Op) -> None:
        e = self._e
        results = [e.variable(value.type.shape, machine_type(value.type.dtype)) for value in op.results]
        with e.when(op.attributes["condition"]):
            for block in op.blocks:
                if block is op.blocks[1] and block.ops + block.yields:
                    e.otherwise()
                    e.count_macs(block_macs(op.blocks[0]))
                values = self._block(block)
                e.at, e.subject = op.at, "if"
                for value, result in zip(values, results, strict=True):
                    e.write(value, result)
        e.count_macs(block_macs(op.blocks[bool(op.blocks[1].ops + op.blocks[1].yields)]))
        self._bind(op.results, [e.settle(value) for value in results])

    def _fused(self, op: Op) -> None:
        self._bind(op.results, self._block(op.blocks[0]))

    def _block(self, block: Block) -> list[ir.Value]:
        for op in block.ops:
            self._lower(op)
        return [self._values[value.name] for value in block.yields]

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

    def _bind(self, values: Sequence[Value], lowered: Sequence[ir.Value]) -> None:
        for value, result in zip(values, lowered, strict=True):
            assert result.type == ir.Type(value.type.shape, machine_type(value.type.dtype)), (value, result)
            self._values[value.name] = self._e.scalars[value.name] = result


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
