"""Measures the accelerator on an FPGA with no board around it: `python -m tilewright.fpga.standalone`."""

import argparse
import logging
import sys
from pathlib import Path

from amaranth import Cat, Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from tilewright.fpga.errors import FlowError
from tilewright.fpga.flow import LFE5U_85F, place_and_route, synthesise
from tilewright.fpga.report import Report
from tilewright.hw.parts.clocks import ungated
from tilewright.hw.top import Top
from tilewright.isa.errors import InputError
from tilewright.isa.machine import Machine
from tilewright.isa.spec.loader import load_machine

CLOCK_MHZ = 50


class SerialPins(wiring.Component):
    """Puts a component behind two shift registers, so that it needs few pins and none of it is pruned.

    Every port but the trace meets a register, so the paths through them are timed.
    """

    serial_in: In(1)
    capture: In(1)
    serial_out: Out(1)

    def __init__(self, inner: wiring.Component) -> None:
        self._inner = inner
        super().__init__()

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.inner = self._inner
        ports = [
            (member.flow, value)
            for path, member, value in self._inner.signature.flatten(self._inner)
            if not path[0].startswith("trace")
        ]
        inputs, outputs = (Cat(value for flow, value in ports if flow == wanted) for wanted in (In, Out))
        incoming, outgoing = Signal(len(inputs), reset_less=True), Signal(len(outputs), reset_less=True)
        m.d.comb += [inputs.eq(incoming), self.serial_out.eq(outgoing[0])]
        m.d.sync += [incoming.eq(Cat(self.serial_in, incoming)), outgoing.eq(outgoing >> 1)]
        with m.If(self.capture):
            m.d.sync += outgoing.eq(outputs)
        return m


def build_standalone(
    machine: Machine, folder: Path, *, clock_mhz: float = CLOCK_MHZ, seed: int = 1
) -> Report:
    """Synthesises, places and routes for the LFE5U-85F, and leaves the tools' files in `folder`."""
    synthesise(SerialPins(Top(ungated(machine))), folder)
    return place_and_route(folder, LFE5U_85F, clock_mhz=clock_mhz, seed=seed)


def main() -> int:
    parser = argparse.ArgumentParser(description=build_standalone.__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--arch", default="g1")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--mhz", type=float, default=CLOCK_MHZ)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    try:
        machine = load_machine(options.arch, settings=options.set)
        report = build_standalone(machine, options.folder, clock_mhz=options.mhz, seed=options.seed)
    except (InputError, FlowError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1 if isinstance(error, FlowError) else 2
    print(report)
    return int(report.fmax_mhz < options.mhz)


if __name__ == "__main__":
    sys.exit(main())
