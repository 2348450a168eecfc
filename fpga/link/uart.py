"""Eight data bits, no parity, one stop bit."""

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.cdc import FFSynchronizer
from amaranth.lib.wiring import In, Out

#: With fewer clock cycles to a bit, sampling strays too far from its middle.
LEAST_CYCLES_PER_BIT = 8

_PHASE_BITS = 24
_FRAME_BITS = 10


class Uart(wiring.Component):
    """Bits are timed by a phase accumulator, so the clock need not be a multiple of the baud rate.

    `arrives` pulses with each `byte` that had its stop bit.
    """

    rx: In(1, init=1)
    tx: Out(1, init=1)
    arrives: Out(1)
    byte: Out(8)
    send: In(stream.Signature(8))

    def __init__(self, cycles_per_bit: float) -> None:
        self._step = round((1 << _PHASE_BITS) / cycles_per_bit)
        super().__init__()

    def elaborate(self, platform: object) -> Module:
        m = Module()
        self._receive(m)
        left, shifter = Signal(range(_FRAME_BITS + 1), name="to_send"), Signal(9)
        m.d.comb += self.send.ready.eq(left == 0)
        with m.If(self._ticks(m, "tx_phase", running=left != 0, start=0)):
            m.d.sync += [Cat(self.tx, shifter).eq(Cat(shifter, Const(1))), left.eq(left - 1)]
        with m.If(self.send.valid & self.send.ready):
            m.d.sync += [self.tx.eq(0), shifter.eq(Cat(self.send.payload, Const(1))), left.eq(_FRAME_BITS)]
        return m

    def _receive(self, m: Module) -> None:
        line, left = Signal(init=1), Signal(range(_FRAME_BITS + 1), name="to_receive")
        m.submodules.synchroniser = FFSynchronizer(self.rx, line, init=1)
        middle = self._ticks(m, "rx_phase", running=left != 0, start=(1 << _PHASE_BITS - 1) + self._step)
        m.d.sync += self.arrives.eq(middle & (left == 1) & line)
        with m.If((left == 0) & ~line):
            m.d.sync += left.eq(_FRAME_BITS)
        with m.Elif(middle):
            # A start bit that is gone by its middle was a glitch.
            m.d.sync += left.eq(Mux((left == _FRAME_BITS) & line, 0, left - 1))
            with m.If(left != 1):
                m.d.sync += self.byte.eq(Cat(self.byte[1:], line))

    def _ticks(self, m: Module, name: str, *, running: Value, start: int) -> Value:
        phase = Signal(_PHASE_BITS, name=name)
        following = phase + self._step
        m.d.sync += phase.eq(Mux(running, following, start))
        return running & following[_PHASE_BITS]
