"""The accelerator as a system sees it."""

from amaranth import Module, ResetInserter
from amaranth.lib import wiring
from amaranth.lib.wiring import Out

from tilewright.hw.axi import AxiManager, axi_signature
from tilewright.hw.axi_lite import AXI_LITE, AxiLiteSubordinate
from tilewright.hw.core import Core, activity_layout, trace_signature
from tilewright.hw.counters import Counters, check_sources
from tilewright.hw.registers import Registers
from tilewright.hw.run_control import RunControl
from tilewright.isa.machine import Machine


class Top(wiring.Component):
    """An AXI4 manager `m_axi_*`, an AXI4-Lite subordinate `s_axil_*`, `irq`, and `trace_*` for simulation.

    The core is held in reset between runs, so every run starts alike however the last one ended. What
    must outlast a run stands outside it: the registers, the counters and the bus port. `indicators` adds
    the outputs `busy` and `faulted`, for a board's LEDs.
    """

    def __init__(self, machine: Machine, *, indicators: bool = False) -> None:
        self._machine, self._indicators = machine, indicators
        groups = {
            "m_axi": axi_signature(machine.arch),
            "s_axil": AXI_LITE.flip(),
            "trace": trace_signature(machine),
        }
        # Vendor tools recognise AXI by these flat names.
        members = {
            f"{prefix}_{name}": member
            for prefix, signature in groups.items()
            for name, member in signature.members.items()
        }
        flags = ("irq", "busy", "faulted") if indicators else ("irq",)
        super().__init__(members | {name: Out(1) for name in flags})

    def elaborate(self, platform: object) -> Module:
        machine = self._machine
        check_sources(machine, activity_layout(machine))
        m = Module()
        m.submodules.control_port = control_port = AxiLiteSubordinate()
        m.submodules.memory_port = memory_port = AxiManager(machine.arch)
        m.submodules.registers = registers = Registers(machine, cores=1)
        m.submodules.counters = counters = Counters(machine, activity_layout(machine))
        m.submodules.run = run = RunControl(machine)
        core = Core(machine)
        m.submodules.core = ResetInserter(~run.active)(core)

        wiring.connect(m, control_port.registers, registers.port)
        wiring.connect(m, registers.run, run.host)
        wiring.connect(m, core.segments, registers.segments[0])
        wiring.connect(m, core.bus, memory_port.core)
        m.d.comb += [
            run.verdict.eq(core.verdict),
            run.bus_idle.eq(memory_port.idle),
            memory_port.enable.eq(run.active),
            counters.activity.eq(core.activity),
            counters.enable.eq(run.counting),
            counters.clear.eq(run.clear_counters),
            counters.index.eq(registers.counter_index),
            registers.counter_value.eq(counters.value),
            self.irq.eq(run.irq),
        ]
        if self._indicators:
            m.d.comb += [self.busy.eq(run.host.busy), self.faulted.eq(run.host.fault != 0)]
        for prefix, inner in {
            "m_axi": memory_port.axi,
            "s_axil": control_port.axi,
            "trace": core.trace,
        }.items():
            for name, member in inner.signature.members.items():
                pin, signal = getattr(self, f"{prefix}_{name}"), getattr(inner, name)
                m.d.comb += pin.eq(signal) if member.flow == Out else signal.eq(pin)
        return m
