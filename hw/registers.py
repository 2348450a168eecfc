"""The registers that the host sees."""

from collections.abc import Mapping

from amaranth import Const, Module, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from tilewright.hw.axi_lite import ADDRESS_BITS, REGISTER_PORT
from tilewright.hw.counters import COUNTER_BITS
from tilewright.hw.decoder import extract
from tilewright.hw.parts.logic import any_of, one_hot_select
from tilewright.hw.parts.register_file import RegisterFile
from tilewright.hw.run_control import host_signature
from tilewright.hw.segments import SEGMENT_PORT
from tilewright.isa.errors import InputError
from tilewright.isa.machine import WORD_BITS, Machine, Register

_SEGMENT_COLUMNS = {"base": WORD_BITS, "length": WORD_BITS, "writable": 1}


class Registers(wiring.Component):
    """The specification's register map. An unmapped or write-only address reads as zero.

    A write takes effect in the next cycle. Each of the `cores` has its own port to the segment table.
    """

    def __init__(self, machine: Machine, *, cores: int) -> None:
        self._machine = machine
        super().__init__(
            {
                "port": In(REGISTER_PORT),
                "run": Out(host_signature(machine)),
                "segments": In(SEGMENT_PORT).array(cores),
                "counter_index": Out(range(len(machine.counters))),
                "counter_value": In(COUNTER_BITS),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        registers, run = self._machine.registers, self.run
        status = {"busy": run.busy, "done": run.done, "fault": run.fault, "core": run.core}
        config = {"interrupt": run.interrupt, "freeze": run.freeze}
        values = {
            "identity": Const(self._machine.identity),
            "command": Const(0),
            "config": _pack(registers["config"], config),
            "status": _pack(registers["status"], status),
            "fault_pc": run.fault_pc,
            "cycle_limit": run.cycle_limit,
            "freeze_at": run.freeze_at,
            "counter": self.counter_value,
            **{f"segment_{name}": self._segment_column(m, name) for name in _SEGMENT_COLUMNS},
        }
        if unknown := [name for name in registers if name not in values]:
            raise InputError(f"the RTL has nothing behind the register {', '.join(unknown)}")

        m.d.comb += self.counter_index.eq(self._index(registers["counter"]))
        readable = [register for register in registers.values() if "r" in register.access]
        m.d.comb += self.port.current.eq(one_hot_select((self._selects(r), values[r.name]) for r in readable))

        for name, field in registers["command"].fields.items():
            m.d.sync += getattr(run, name).eq(self._writes("command") & extract(field, [self.port.new]))
        with m.If(self._writes("config")):
            m.d.sync += [
                config[n].eq(extract(f, [self.port.new])) for n, f in registers["config"].fields.items()
            ]
        for name in ("cycle_limit", "freeze_at"):
            with m.If(self._writes(name)):
                m.d.sync += values[name].eq(self.port.new)
        return m

    def _distance(self, register: Register) -> Value:
        return (self.port.address - register.offset)[:ADDRESS_BITS]

    def _index(self, register: Register) -> Value:
        return self._distance(register) // register.stride

    def _selects(self, register: Register) -> Value:
        if register.count == 1:
            return self.port.address == register.offset
        return (self._distance(register) % register.stride == 0) & (self._index(register) < register.count)

    def _writes(self, name: str) -> Value:
        return self.port.write & self._selects(self._machine.registers[name])

    def _segment_column(self, m: Module, name: str) -> Value:
        """Builds one column of the segment table, and returns the entry that the host addresses."""
        register, width = self._machine.registers[f"segment_{name}"], _SEGMENT_COLUMNS[name]
        column = RegisterFile(count=register.count, width=width, readers=1 + len(self.segments))
        m.submodules[register.name] = column
        host, *cores = column.read
        m.d.comb += [
            column.write.valid.eq(self._writes(register.name)),
            column.write.index.eq(self._index(register)),
            column.write.value.eq(self.port.new),
            host.index.eq(self._index(register)),
        ]
        for core, read in zip(self.segments, cores, strict=True):
            m.d.comb += [read.index.eq(core.index), getattr(core, name).eq(read.value)]

        if name != "writable":
            program = Signal(width, name=f"program_{name}")
            with m.If(self.port.write & (self.port.address == register.offset)):
                m.d.sync += program.eq(self.port.new)
            m.d.comb += [getattr(core, f"program_{name}").eq(program) for core in self.segments]
        return host.value


def _pack(register: Register, values: Mapping[str, Value]) -> Value:
    return any_of(values[name].shift_left(field.at) for name, field in register.fields.items())
