"""Clock gating."""

from dataclasses import replace

from amaranth import ClockDomain, ClockSignal, DomainRenamer, Module, Value

from tilewright.isa.machine import Machine


def gated(m: Module, name: str, awake: Value | None) -> Module:
    """A module within `m` whose registers have no reset, and stand still in cycles without `awake`.

    That must come straight from a register. The gated clock rests high, and `awake` changes only while the
    clock is high, so a plain gate gives no glitch. With None, this is `m` itself.
    """
    if awake is None:
        return m
    inner, domain = Module(), ClockDomain(name, reset_less=True)
    m.domains += domain
    m.d.comb += domain.clk.eq(ClockSignal() | ~awake)
    m.submodules[name] = DomainRenamer(name)(inner)
    return inner


def ungated(machine: Machine) -> Machine:
    """For an FPGA, whose clock would come late through a LUT. Programs and cycles stay the same."""
    return replace(machine, arch=replace(machine.arch, clock_gating=False))
