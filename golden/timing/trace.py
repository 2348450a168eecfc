"""The instructions of a run, in program order."""

from collections.abc import Iterator

from tilewright.golden.machine import INSTRUCTION_BYTES_LIMIT, INSTRUCTION_LIMIT, run_golden
from tilewright.golden.sequencer import Issued, MachineFault, Sequencer
from tilewright.golden.timing.rates import busy_cycles
from tilewright.isa.execution import Job
from tilewright.isa.machine import Machine


def instruction_trace(machine: Machine, job: Job) -> Iterator[Issued | MachineFault]:
    """Ends with `halt`, or with the fault that stops the sequencer."""
    try:
        for issued in _program_order(machine, job):
            # The model's own time grows with an instruction's, so it gives up as the golden model does.
            if busy_cycles(machine.arch, issued.spec, issued.instruction.fields) > INSTRUCTION_BYTES_LIMIT:
                raise MachineFault("timeout", issued.pc)
            if any(p.space == "external" and p.end > len(job.memory) for p in issued.places.values()):
                raise MachineFault("bus_error", issued.pc)
            yield issued
    except MachineFault as fault:
        yield fault


def _program_order(machine: Machine, job: Job) -> Iterator[Issued]:
    sequencer = Sequencer(machine, job.code, job.segments)
    seen_states: set[tuple[int, ...]] = set()
    for index in range(INSTRUCTION_LIMIT):
        issued = sequencer.next()
        action, instruction = issued.spec.action, issued.instruction
        if action == "fetch":
            yield from _from_golden_run(machine, job, first=index)
            return
        yield issued
        if action == "halt":
            return
        sequencer.act(issued)
        # A branch back to a state seen before, with nothing done between, is an endless loop.
        if action not in ("branch", "scalar", "loop") or instruction.signal:
            seen_states.clear()
        elif action == "branch" and not instruction.wait:
            if sequencer.state in seen_states:
                break
            seen_states.add(sequencer.state)
    raise MachineFault("timeout", issued.pc)


def _from_golden_run(machine: Machine, job: Job, *, first: int) -> Iterator[Issued]:
    """From the first `fetch` on, control may depend on data."""
    trace: list[Issued] = []
    outcome = run_golden(machine, job, trace=False, on_issue=trace.append)
    yield from trace[first:]
    if outcome.fault:
        raise MachineFault(outcome.fault, outcome.fault_pc)
