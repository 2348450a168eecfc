"""Runs a program on all its cores, which take turns."""

from collections.abc import Callable, Iterator

from tilewright.golden.machine.core import Core
from tilewright.golden.machine.core_run import TURN_INSTRUCTIONS, CoreRun, Shared
from tilewright.golden.machine.sequencer import Issued, MachineFault
from tilewright.isa.execution import Job, Outcome
from tilewright.isa.machine import Machine

#: A run that passes this ends in the fault `timeout`, as the RTL's does at its cycle limit.
INSTRUCTION_LIMIT = 2_000_000


def run_golden(
    machine: Machine,
    job: Job,
    *,
    trace: bool = True,
    instruction_limit: int = INSTRUCTION_LIMIT,
    on_issue: Callable[[Issued], None] | None = None,
) -> Outcome:
    """Raises `RaceError` if the result would depend on timing. `on_issue` sees program order."""
    run = GoldenRun(machine, job, trace)
    try:
        for issued in run.steps(instruction_limit):
            if on_issue:
                on_issue(issued)
    except MachineFault as fault:
        return run.outcome(fault)
    return run.outcome()


class GoldenRun(Shared):
    """`current` is the core whose turn it is. A program without a race gives the same in any order."""

    def __init__(self, machine: Machine, job: Job, keep_trace: bool) -> None:
        super().__init__(machine, job, keep_trace)
        self.current = CoreRun(self, 0)
        self.cores = {0: self.current}

    @property
    def core(self) -> Core:
        return self.current.core

    def steps(self, instruction_limit: int = INSTRUCTION_LIMIT) -> Iterator[Issued]:
        """Yields each instruction before it is dispatched. Raises `MachineFault` or `RaceError`."""
        count, before = 0, None
        while (progress := [(run.started.copy(), run.queued) for run in self.cores.values()]) != before:
            before = progress
            for number in range(self.machine.arch.cores):
                if number not in self.spawned:
                    continue
                self.current = self.cores[number] = self.cores.get(number) or CoreRun(self, number)
                try:
                    for issued in self.current.turn(TURN_INSTRUCTIONS):
                        if (count := count + 1) > instruction_limit:
                            raise MachineFault("timeout", issued.pc)
                        yield issued
                except MachineFault as fault:
                    raise MachineFault(fault.name, fault.pc, number) from None
        runs = [run for _, run in sorted(self.cores.items())]
        for run in (run for run in runs if run.spins):
            raise MachineFault("timeout", run.pc, run.number)
        for run in runs:
            if (pc := run.stuck_pc) is not None:
                raise MachineFault("deadlock", pc, run.number)

    def outcome(self, fault: MachineFault | None = None) -> Outcome:
        """Ends the run. The cores refer back to it, so only the collector would free the checker's tables."""
        self.races.forget()
        if fault is None:
            return Outcome(self.external, self.trace)
        return Outcome(self.external, self.trace, fault.name, fault.pc, fault_core=fault.core)
