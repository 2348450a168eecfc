"""The simulator that a campaign runs its cases on."""

import logging
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from tilewright.files import remove_old_output
from tilewright.golden.machine.races import RaceError
from tilewright.isa.errors import InputError
from tilewright.isa.machine import Machine
from tilewright.report import Mismatch
from tilewright.sim.build import Build
from tilewright.sim.design import build_testbench
from tilewright.sim.errors import SimulationError
from tilewright.sim.session import Simulation
from tilewright.sim.tools import find_simulator
from tilewright.verification.compare.check import CYCLES_AFTER_MISMATCH, CYCLES_BEFORE_MISMATCH
from tilewright.verification.compare.reproducer import Flags
from tilewright.verification.compare.traces import rtl_mismatch
from tilewright.verification.fuzz.case import Case

log = logging.getLogger(__name__)


def outcome_of(case: Case, simulation: Simulation) -> Mismatch | None:
    """A race, or a simulator that dies, is a failure of this case and not the end of the campaign."""
    try:
        return case.check(simulation)
    except RaceError as error:
        return Mismatch("the race checker", "case", str(error))
    except SimulationError as error:
        return rtl_mismatch(str(error))


@dataclass(frozen=True)
class Bench:
    """`machine_flags` select the machine on a command line."""

    machine: Machine
    simulator: str
    rtl: Path | None
    machine_flags: Flags

    @property
    def flags(self) -> Flags:
        own_rtl: Flags = ["--rtl", self.rtl] if self.rtl else []
        return [*self.machine_flags, "--sim", self.simulator, *own_rtl]

    @cached_property
    def _build(self) -> Build:
        return build_testbench(self.machine, find_simulator(self.simulator), self.rtl)

    def simulation(self) -> Simulation:
        return Simulation(self.machine, rtl=self.rtl, build=self._build)

    def alone(self, case: Case) -> Mismatch | None:
        """In a new process, which has the stalls and the scratchpad that a replay will have."""
        with self.simulation() as simulation:
            return outcome_of(case, simulation)

    def record(self, case: Case, cycle: int | None, waveform: Path) -> Path | None:
        """The cycles around `cycle` of the first job, or all cycles of all jobs."""
        window = ["+wave_first=0"]
        if cycle is not None:
            first, last = max(cycle - CYCLES_BEFORE_MISMATCH, 0), cycle + CYCLES_AFTER_MISMATCH
            window = [f"+wave_first={first}", f"+wave_last={last}"]
        try:
            remove_old_output(waveform)
            keep = {"waveform.vcd": waveform}
            simulation = Simulation(
                self.machine, simulator=self.simulator, rtl=self.rtl, plusargs=window, keep=keep
            )
            # The testbench ends the run on purpose, at the end of the window.
            with suppress(SimulationError), simulation:
                case.check(simulation)
        except (SimulationError, InputError) as error:
            log.warning("No waveform was kept: %s", error)
        return waveform if waveform.exists() else None
