"""The energy of a netlist's toggles, from the library's tables, without wires, glitches or a clock tree."""

import numpy as np

from tilewright.asic.library import Floats, Pin
from tilewright.asic.netlist import Netlist
from tilewright.asic.timing import Timing, look_up


def toggle_energies(netlist: Netlist, timing: Timing, volts: float) -> Floats:
    """In pJ, for each net: its charge, and what its driver and its users spend within."""
    transitions, loads = timing.transitions.mean(axis=1), netlist.loads
    energies, driven = loads * volts**2 / 2, loads.copy()
    # A gated clock is as ideal as the one that it comes from.
    transitions[netlist.clocks] = driven[netlist.clocks] = 0

    def within(pin: Pin, transition: Floats, load: Floats) -> Floats:
        return sum((weight * look_up(table, transition, load) for weight, table in pin.energy), 0 * load)

    for each in netlist.gates:
        cause = transitions[each.inputs].mean(axis=1) if each.inputs.size else 0 * loads[each.nets]
        energies[each.nets] += within(each.output.pin, cause, driven[each.nets])
        for pin, nets in zip(each.cell.inputs, each.inputs.T, strict=True):
            np.add.at(energies, nets, each.shares * within(pin, transitions[nets], 0 * loads[nets]))
    return energies


def cycle_energy(netlist: Netlist, timing: Timing, toggles: Floats) -> float:
    """What every cycle takes: two toggles of the clock, and leakage at the shortest period."""
    leakage = sum(each.cell.leakage * each.shares.sum() for each in netlist.gates)
    return float(2 * toggles[netlist.inputs["clk"][0]] + leakage * timing.period_ns)
