"""The accelerator with its source lines, and one simulation of it with all of a run's mutants."""

import logging
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from amaranth.back import rtlil
from amaranth.lib import wiring

from tilewright.hw import verilog
from tilewright.hw.core import Core
from tilewright.hw.parts.instance import Instantiated
from tilewright.hw.top import Top
from tilewright.isa.collector import collector_paused
from tilewright.isa.machine import Machine
from tilewright.sim.build import Build
from tilewright.sim.cache import cached, content_key
from tilewright.sim.design import build_testbench, generator_key
from tilewright.sim.processes import forked
from tilewright.sim.progress import Progress
from tilewright.sim.tools import find_simulator
from tilewright.verification.mutation.mutants import SWITCH_VERILOG, Mutant, source_root, with_mutants

log = logging.getLogger(__name__)

_SOURCE = re.compile(r'^( *)attribute \\src "(.*)"\n(?=(?: *attribute .*\n)* *(\w+))', re.MULTILINE)


def located_rtlil(component: wiring.Component, name: str) -> str:
    """As `to_rtlil`, but each module, cell and process says where in `hw/` it is written."""
    root = f"{source_root()}/"

    def shortened(found: re.Match[str]) -> str:
        indent, source, subject = found.groups()
        # Wires are declared by a module's user, so their lines would keep equal modules apart.
        is_wanted = subject != "wire" and source.startswith(f"{root}hw/")
        return f'{indent}attribute \\src "{source.removeprefix(root)}"\n' if is_wanted else ""

    with collector_paused():
        design = _SOURCE.sub(shortened, rtlil.convert(component, name=name))
    return verilog.merge_equal_modules(verilog.drop_large_zeros(design))


def accelerator_rtlil(machine: Machine) -> str:
    def generate() -> str:
        log.info("Generating the netlist of %s", machine.arch.name)
        if machine.arch.cores == 1:
            return located_rtlil(Top(machine), verilog.TOP_MODULE)
        core = Core(machine)
        top = Top(machine, make_core=lambda reset: Instantiated(verilog.CORE_MODULE, core.signature, reset))
        return located_rtlil(top, verilog.TOP_MODULE) + located_rtlil(core, verilog.CORE_MODULE)

    key = content_key(generator_key(machine), "located")
    return _generated(key, "accelerator.il", generate).read_text(encoding="utf-8")


def mutant_verilog(design: str, mutants: Sequence[Mutant]) -> str:
    return verilog.rtlil_to_verilog(with_mutants(design, mutants)) + SWITCH_VERILOG


def build_mutants(machine: Machine, design: str, mutants: Sequence[Mutant]) -> Build:
    tool = find_simulator("verilator")
    key = content_key(generator_key(machine), with_mutants(design, mutants), SWITCH_VERILOG)
    return build_testbench(
        machine, tool, _generated(key, "mutants.v", lambda: mutant_verilog(design, mutants))
    )


def _generated(key: str, name: str, generate: Callable[[], str]) -> Path:
    def make(target: Path) -> None:
        progress = Progress("generating", lambda: "at work")
        forked(lambda: target.write_text(generate(), encoding="utf-8"), progress.tick)

    return cached("mutants", key, name, make)
