"""Places each stage's tiles and selects its instructions."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from tilewright.compiler.machine.allocator import Allocator
from tilewright.compiler.machine.buffers import Buffer, find_buffers
from tilewright.compiler.machine.constants import ConstantPool
from tilewright.compiler.machine.ir import MachineOp, Marker, Place, Span
from tilewright.compiler.machine.nests import copy_fields
from tilewright.compiler.machine.registers import SCALAR_REGISTER, Registers
from tilewright.compiler.machine.select_matrix import matrix_fields
from tilewright.compiler.machine.select_vector import Fields, as_raw, fold_fields, map_fields, move_fields
from tilewright.compiler.options import Options
from tilewright.compiler.plan.residency import MemoryPlan
from tilewright.compiler.tensor.expand_missing import missing_instructions
from tilewright.isa.binary import encoding
from tilewright.isa.binary.program import CONSTANT_SEGMENT, Binding, Origin, Probe
from tilewright.isa.dtypes import item_bytes
from tilewright.isa.errors import InputError
from tilewright.isa.machine import InstructionSpec, Machine
from tilewright.isa.pto.ir import Function, Op, Region, Type, Value, tensor_info
from tilewright.isa.pto.operations import CONTROL, DECLARE, SCALAR, TILE_MATRIX, selection_key


def lower_tiles(
    function: Function, plan: MemoryPlan, machine: Machine, options: Options
) -> tuple[dict[int, list[MachineOp | Marker]], bytes]:
    """Each core's instructions in an order that is right if run one at a time, and the constants segment."""
    stages: list[list[Op]] = []
    for op in function.ops:
        if op.name == DECLARE:
            stages.append([])
        stages[-1].append(op)
    lowering = _Lowering(function, plan, machine, options)
    cores: dict[int, list[MachineOp | Marker]] = {0: []}
    index = -1
    for ops in stages:
        core = ops[0].attributes.get("core", 0)
        index += core == 0
        cores.setdefault(core, []).extend(lowering.stage(index, core, ops))
    return cores, bytes(lowering.pool.data)


class _Lowering:
    def __init__(self, function: Function, plan: MemoryPlan, machine: Machine, options: Options) -> None:
        self.function, self.plan, self.machine, self.options = function, plan, machine, options
        self.pool = ConstantPool(function.constants, machine.arch.bus_bytes)
        self.allocators = [Allocator(machine.arch, options) for _ in range(machine.arch.cores)]
        self.places: dict[str, Place] = {}
        self.buffers: dict[str, Buffer] = {}
        self.holds: dict[str, Region | None] = {}
        self.in_tensor: dict[str, Op] = {}
        self.registers = Registers(function, machine)
        self.index, self.declaration = 0, Op(DECLARE, ())

    def stage(self, index: int, core: int, stage: Sequence[Op]) -> Iterator[MachineOp | Marker]:
        self.index, (self.declaration, *ops) = index, stage
        self._place_tiles(ops, self.allocators[core])
        for op in ops:
            if op.name in CONTROL:
                yield Marker(op, Origin(op.layer))
            elif op.name == SCALAR:
                address = self.places[op.operands["at"].name].address if op.operands else None
                yield from self.registers.work_out(op, address, index)
            elif op.name == "TLOAD":
                yield from self._load(op)
            elif op.name == "TSTORE":
                yield from self._store(op)
            else:
                yield from self._compute(op)

    def _place_tiles(self, ops: Sequence[Op], allocator: Allocator) -> None:
        found = find_buffers(
            ops, self.plan.resident, self.function.constants, self.machine.arch, self.options
        )
        occupied = {span.start: span for span in self.plan.occupied[self.index]}
        reads = [(occupied[self.plan.resident[name]], ports) for name, ports in found.resident_reads.items()]
        placed = allocator.place_stage(found.rings, list(occupied.values()), reads)
        if placed is None:
            raise self._error(ops[0], "its tiles do not fit the scratchpad; raise sram.kib")
        self.places = {name: self._region(op) for name, op in found.in_tensor.items()}
        self.holds = {name: op.holds for name, op in found.in_tensor.items()}
        self.in_tensor = found.in_tensor
        self.buffers = {}
        for buffer, address in placed:
            for op in buffer.ops:
                self.places[op.result.name] = Place.dense(address, op.result.type)
                self.buffers[op.result.name] = buffer
                address += op.result.type.bytes

    def _binding(self, tensor: Value) -> Binding | None:
        """A constant lies whole in its segment only if it is read at run-time offsets."""
        if tensor.name in self.function.constants:
            return Binding(tensor_info(tensor), CONSTANT_SEGMENT, self.pool.add_whole(tensor.name))
        return self.plan.external.get(tensor.name)

    def _region(self, op: Op) -> Place:
        """The part of a tensor that a load or store names."""
        tensor, tile = op.operands["tensor"], op.result if op.results else op.operands["a"]
        binding, size = self._binding(tensor), item_bytes(tensor.dtype)
        address = (binding.offset if binding else self.plan.resident[tensor.name]) + op.attributes[
            "offset"
        ] * size
        strides = tuple(stride * size for stride in op.attributes["strides"])
        return Place(address, tile.shape, strides, tensor.dtype, binding.segment if binding else None)

    def _load(self, op: Op) -> Iterator[MachineOp]:
        name, inside = op.operands["tensor"].name, self.places[op.result.name]
        if name in self.plan.resident:
            return
        buffer = self.buffers.get(op.result.name)
        if name not in self.function.constants or op.attributes.get("shifted"):
            outside = self._region(op)
        elif buffer is None:
            outside = Place.dense(self.pool.add([op]), op.result.type, CONSTANT_SEGMENT)
        elif op is buffer.ops[0]:
            raw = Type((buffer.bytes,), "u8")
            inside, outside = (
                Place.dense(inside.address, raw),
                Place.dense(self.pool.add(buffer.ops), raw, CONSTANT_SEGMENT),
            )
        else:
            return
        spec = self._spec("TLOAD", op)
        probe = _probe(self.holds.get(op.result.name), inside)
        each = self._emit(spec, op, copy_fields(spec, inside, outside, merge=self.options.coalescing), probe)
        yield from self._shifted(each, offset=op, sram=self.in_tensor.get(op.result.name))

    def _store(self, op: Op) -> Iterator[MachineOp]:
        tile, target = self.places[op.operands["a"].name], self._region(op)
        source = self.in_tensor.get(op.operands["a"].name)
        if target.segment is not None:
            spec = self._spec("TSTORE", op)
            fields = copy_fields(spec, tile, target, merge=self.options.coalescing)
            yield from self._shifted(
                self._emit(spec, op, fields, _probe(op.holds, target)), offset=op, sram=source
            )
        elif source is not op:
            spec = self._spec("TMOV", op)
            each = self._emit(
                spec, op, move_fields(self.machine, spec, target, tile), _probe(op.holds, target)
            )
            yield from self._shifted(each, d=op, a=source)

    def _shifted(self, each: Iterable[MachineOp], **accesses: Op | None) -> Iterator[MachineOp]:
        """Adds the stage's scalar to each address field whose load or store is `shifted`."""
        patches, spans = [], []
        for field, access in accesses.items():
            if access and access.attributes.get("shifted"):
                tensor = access.operands["tensor"]
                binding = self._binding(tensor)
                start = binding.offset if binding else self.plan.resident[tensor.name]
                patches.append((field, SCALAR_REGISTER))
                segment = binding.segment if binding else None
                spans.append(Span(segment, start, start + tensor.type.bytes, access.name == "TSTORE"))
        return (replace(op, patches=tuple(patches), spans=tuple(spans)) if patches else op for op in each)

    def _compute(self, op: Op) -> Iterator[MachineOp]:
        spec, result = self._spec(selection_key(op), op), self.places.get(op.result.name)
        operands = {role: self.places[value.name] for role, value in op.operands.items() if role != "sums"}
        if op.name in TILE_MATRIX:
            fields = matrix_fields(self.machine, spec, op, result, operands, pack=self.options.tap_packing)
        elif spec.action == "fold":
            fields = fold_fields(spec, self.places[op.result.name], operands["x"], op.attributes)
        else:
            target = self.places[op.result.name]
            fields = map_fields(
                self.machine, spec, target if operands else as_raw(target), operands, op.attributes
            )
        for emitted in self._emit(spec, op, fields, _probe(op.holds, result) if result else None):
            yield (
                replace(emitted, patches=(("imm", SCALAR_REGISTER),))
                if op.attributes.get("shifted")
                else emitted
            )

    def _spec(self, name: str, op: Op) -> InstructionSpec:
        if name not in self.machine.selection:
            raise missing_instructions(self.function, {name: op.layer})
        return self.machine.selection[name]

    def _emit(
        self, spec: InstructionSpec, op: Op, each: Iterable[Fields], probe: Probe | None
    ) -> Iterator[MachineOp]:
        for fields in each:
            try:
                complete = encoding.with_defaults(spec, fields)
            except encoding.EncodingError as error:
                raise self._error(op, str(error)) from None
            if reason := encoding.illegality(spec, complete):
                raise self._error(op, f"in {spec.name}, {reason}")
            yield MachineOp(spec, complete, Origin(op.layer, probe), self.index)

    def _error(self, op: Op, reason: str) -> InputError:
        if at := self.declaration.at:
            return at.error(
                f"cannot compile this: {reason}", "make its operands smaller, or choose a larger machine"
            )
        return InputError(f"cannot compile layer {op.layer} ({self.function.layers[op.layer].op}): {reason}")


def _probe(region: Region | None, place: Place) -> Probe | None:
    if region is None:
        return None
    return Probe(
        region.tensor.name,
        region.offset,
        region.shape,
        region.strides,
        place.address,
        place.strides,
        place.segment,
    )
