"""The SDRAM controller."""

from enum import IntEnum
from math import ceil

from amaranth import Array, Cat, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from tilewright.fpga.memory.chip import BANKS, DATA_BYTES, SdramChip
from tilewright.fpga.memory.words import word_port
from tilewright.hw.parts.logic import delay_line, named

CAS_LATENCY = 2
#: From a command at `pins` to its `dq_in`: the output register, the chip, and two input registers.
READ_LATENCY = 1 + CAS_LATENCY + 2

# Micron asks for 100 us and two refreshes, but boards carry other makers' chips too.
_POWER_UP_NS, _FIRST_REFRESHES = 200_000, 8
_MODE_CYCLES = 2
# Some makers give the time from a write to a precharge in clocks, however slow those are.
_LEAST_RECOVERY_CYCLES = 2
_ALL_BANKS = 1 << 10


class Command(IntEnum):
    """The bits are WE, CAS and RAS, from the lowest, and active high."""

    NOP = 0
    READ = 2
    WRITE = 3
    ACTIVATE = 4
    PRECHARGE = 5
    REFRESH = 6
    SET_MODE = 7


def sdram_pins(chip: SdramChip) -> wiring.Signature:
    widths = {"command": 3, "ba": exact_log2(BANKS), "a": exact_log2(chip.rows), "dqm": DATA_BYTES}
    outputs = widths | {"dq_out": 8 * DATA_BYTES, "dq_drive": 1}
    return wiring.Signature(
        {name: Out(width) for name, width in outputs.items()} | {"dq_in": In(8 * DATA_BYTES)}
    )


class Sdram(wiring.Component):
    """Moves two bytes a cycle within open rows, and keeps a row open in each bank until a refresh.

    Bursts are one column long, so that any cycle can turn to another row or to a refresh.
    """

    def __init__(self, word_bytes: int, chip: SdramChip, clock_mhz: float) -> None:
        self._word_bytes, self._chip, self._period = word_bytes, chip, 1000 / clock_mhz
        super().__init__({"port": In(word_port(word_bytes)), "pins": Out(sdram_pins(chip)), "ready": Out(1)})

    def elaborate(self, platform: object) -> Module:
        m, chip, pins, request = Module(), self._chip, self.pins, self.port.request
        part = Signal(range(self._word_bytes // DATA_BYTES))
        fields = {"column": exact_log2(chip.columns), "bank": len(pins.ba), "row": len(pins.a)}
        word = request.p.address[exact_log2(self._word_bytes) :]
        place = named(m, Cat(part, word), "place", data.StructLayout(fields))
        is_open, rows = Signal(BANKS), Array(Signal.like(pins.a, name=f"row{bank}") for bank in range(BANKS))
        owed = self._refreshes_owed(m, paid=pins.command == Command.REFRESH)

        # Each counts down the cycles until something is allowed.
        pause = Signal(range(self._cycles(_POWER_UP_NS) + 1), init=self._cycles(_POWER_UP_NS))
        recovery = max(self._cycles(chip.t_wr), _LEAST_RECOVERY_CYCLES)
        row_open = max(self._cycles(max(chip.t_ras, chip.t_rc - chip.t_rp)), recovery)
        to_close = Signal(range(row_open + 1))
        to_write = Signal(range(CAS_LATENCY + 2))
        m.d.sync += [counter.eq(counter - counter.any()) for counter in (pause, to_close, to_write)]
        m.d.sync += [pins.command.eq(Command.NOP), pins.dq_drive.eq(0), pins.dqm.eq(Mux(self.ready, 0, -1))]
        m.d.sync += pins.dq_out.eq(request.p.data.word_select(part, len(pins.dq_out)))

        def issue(command: Command, address: Value | int = 0, *, then_wait: int = 1) -> None:
            m.d.sync += [pins.command.eq(command), pins.a.eq(address), pause.eq(then_wait - 1)]
            m.d.sync += pins.ba.eq(0 if command == Command.SET_MODE else place.bank)

        def precharge(address: int, still_open: Value | int) -> None:
            with m.If(to_close == 0):
                issue(Command.PRECHARGE, address, then_wait=self._cycles(chip.t_rp))
                m.d.sync += is_open.eq(still_open)

        precharged = Signal()
        with m.If(pause.any()):
            pass
        with m.Elif(~precharged | owed.any() & is_open.any()):
            precharge(_ALL_BANKS, 0)
            m.d.sync += precharged.eq(1)
        with m.Elif(owed.any()):
            issue(Command.REFRESH, then_wait=max(self._cycles(chip.t_rfc), 2))
        with m.Elif(~self.ready):
            issue(Command.SET_MODE, CAS_LATENCY << 4, then_wait=_MODE_CYCLES)
            m.d.sync += self.ready.eq(1)
        with m.Elif(~request.valid):
            pass
        with m.Elif(~is_open.bit_select(place.bank, 1)):
            issue(Command.ACTIVATE, place.row, then_wait=self._cycles(max(chip.t_rcd, chip.t_rrd)))
            m.d.sync += [is_open.eq(is_open | 1 << place.bank), rows[place.bank].eq(place.row)]
            m.d.sync += to_close.eq(row_open - 1)
        with m.Elif(rows[place.bank] != place.row):
            precharge(0, is_open & ~(1 << place.bank))
        with m.Elif(~request.p.write | (to_write == 0)):
            m.d.comb += request.ready.eq(part.all())
            m.d.sync += part.eq(part + 1)
            with m.If(request.p.write):
                issue(Command.WRITE, place.column)
                m.d.sync += [
                    pins.dq_drive.eq(1),
                    pins.dqm.eq(~request.p.strobe.word_select(part, DATA_BYTES)),
                ]
                with m.If(to_close < recovery):
                    m.d.sync += to_close.eq(recovery - 1)
            with m.Else():
                issue(Command.READ, place.column)
                # One empty cycle follows the data, in which the chip lets go of the bus.
                m.d.sync += to_write.eq(CAS_LATENCY + 1)
        self._gather(m, part.shape().width)
        return m

    def _cycles(self, nanoseconds: float) -> int:
        return max(ceil(nanoseconds / self._period - 1e-9), 1)

    def _refreshes_owed(self, m: Module, *, paid: Value) -> Signal:
        # A percent to spare covers the crystal's tolerance and each refresh's wait for its turn.
        interval = int(0.99 * self._chip.refresh_interval_ns / self._period)
        timer, owed = Signal(range(interval)), Signal(range(_FIRST_REFRESHES + 1), init=_FIRST_REFRESHES)
        due = timer == interval - 1
        m.d.sync += [timer.eq(Mux(due, 0, timer + self.ready)), owed.eq(owed + due - paid)]
        return owed

    def _gather(self, m: Module, part_bits: int) -> None:
        port, part = self.port, Signal(part_bits, name="parts_read")
        arrives = delay_line(m, self.pins.command == Command.READ, READ_LATENCY, "reading", reset=True)[-1]
        m.d.sync += [port.arrives.eq(arrives & part.all()), part.eq(part + arrives)]
        with m.If(arrives):
            m.d.sync += port.data.eq(Cat(port.data[8 * DATA_BYTES :], self.pins.dq_in))
