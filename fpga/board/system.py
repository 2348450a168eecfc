"""All of a board's design that is not particular to its FPGA."""

from amaranth import Cat, Module, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from tilewright.fpga.board.description import Board
from tilewright.fpga.link.server import LinkServer
from tilewright.fpga.memory.block_ram import BlockMemory
from tilewright.fpga.memory.sdram import Sdram, sdram_pins
from tilewright.fpga.memory.sharing import SharedMemory
from tilewright.hw.parts.clocks import ungated
from tilewright.hw.top import Top
from tilewright.isa.machine import Machine

LEDS = ("heartbeat", "memory ready", "running", "fault", "link", "damaged frame")
_GLOW_SECONDS = 0.05


class System(wiring.Component):
    """The accelerator, its memory and the link. `leds` are in the order of `LEDS`."""

    def __init__(self, machine: Machine, board: Board) -> None:
        self._machine, self._board = machine, board
        chip = board.description.sdram
        pins = {"rx": In(1, init=1), "tx": Out(1, init=1), "leds": Out(len(LEDS))}
        super().__init__(pins | ({"sdram": Out(sdram_pins(chip))} if chip else {}))

    def elaborate(self, platform: object) -> Module:
        m, arch, board = Module(), self._machine.arch, self._board
        m.submodules.accelerator = accelerator = Top(ungated(self._machine), indicators=True)
        m.submodules.shared = shared = SharedMemory(arch, board.memory_bytes)
        m.submodules.link = link = LinkServer(
            arch.bus_bytes,
            memory_bytes=board.memory_bytes,
            clock_mhz=board.clock_mhz,
            baud=board.description.baud,
        )
        if chip := board.description.sdram:
            m.submodules.memory = memory = Sdram(arch.bus_bytes, chip, board.clock_mhz)
            wiring.connect(m, memory.pins, wiring.flipped(self.sdram))
            wiring.connect(m, shared.memory, memory.port)
            memory_ready = memory.ready
        else:
            m.submodules.memory = blocks = BlockMemory(arch.bus_bytes, board.memory_bytes)
            wiring.connect(m, shared.memory, blocks.port)
            memory_ready = 1
        wiring.connect(m, link.memory, shared.host)
        for prefix, other in {"m_axi": shared.axi, "s_axil": link.registers}.items():
            for name, member in other.signature.members.items():
                pin, signal = getattr(accelerator, f"{prefix}_{name}"), getattr(other, name)
                m.d.comb += pin.eq(signal) if member.flow == Out else signal.eq(pin)

        ticks = Signal(round(board.clock_mhz * 1e6).bit_length())
        m.d.sync += ticks.eq(ticks + 1)
        running, serving, damaged = (self._glow(m, x) for x in (accelerator.busy, link.serving, link.damaged))
        m.d.comb += [link.rx.eq(self.rx), self.tx.eq(link.tx)]
        m.d.comb += self.leds.eq(Cat(ticks[-1], memory_ready, running, accelerator.faulted, serving, damaged))
        return m

    def _glow(self, m: Module, event: Value) -> Value:
        """Stays set for long enough to be seen."""
        cycles = round(_GLOW_SECONDS * self._board.clock_mhz * 1e6)
        left, seen = Signal(range(cycles + 1), name="glow"), Signal()
        m.d.sync += [seen.eq(event), left.eq(left - left.any())]
        with m.If(seen):
            m.d.sync += left.eq(cycles)
        return left.any()
