"""The bins that a run hit."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from tilewright.golden.machine.races import RaceError
from tilewright.golden.machine.run import GoldenRun
from tilewright.golden.machine.sequencer import MachineFault
from tilewright.isa.binary.encoding import Instruction, decode
from tilewright.isa.execution import Job, Outcome, Retired, queue_name, unit_of
from tilewright.isa.spec.hardware_contract import UNPACK_FAULT
from tilewright.sim.trace import TimedRetired
from tilewright.verification.coverage import bins
from tilewright.verification.coverage.bins import Bin, Model


def sample(model: Model, job: Job, rtl: Outcome) -> set[Bin]:
    """`rtl` has matched the golden model, which therefore says what it executed.

    How far a run got before a fault may depend on timing, so only the fault and the stalls count then.
    But a bad stream is decoded to its end, so its instruction counts too.
    """
    hit = {bins.stall_bin(counter) for counter, cycles in rtl.counters.items() if cycles}
    if rtl.fault == UNPACK_FAULT and not (ended := decode(model.machine, job.code, rtl.fault_pc)).patches:
        hit.update(instruction_bins(model, ended))
    if rtl.fault:
        return hit | {bins.fault_bin(rtl.fault)}
    executed: set[Bin] = set()
    last: dict[int, Instruction] = {}
    try:
        for issued in GoldenRun(model.machine, job, keep_trace=False).steps():
            if last.get(issued.pc) is not issued.instruction:
                last[issued.pc] = issued.instruction
                executed.update(instruction_bins(model, issued.instruction))
    except (MachineFault, RaceError):  # Random words may race, and then no result was compared.
        return set()
    return hit | executed | set(_pairs(model, rtl))


def instruction_bins(model: Model, instruction: Instruction) -> Iterator[Bin]:
    """`instruction` has all its fields, with its patches applied."""
    fitting = model.fittings[instruction.name]
    yield bins.instruction_bin(instruction.name)
    yield from (goal.bin for goal in model.goals[instruction.name] if goal.met(fitting, instruction.fields))
    yield from (bins.event_bin(producer, fitting.spec.unit) for producer in instruction.wait)
    yield bins.patch_bin("patches", len(instruction.patches))
    yield from (bins.patch_bin(*item) for patch in instruction.patches for item in vars(patch).items())


def _pairs(model: Model, rtl: Outcome) -> Iterator[Bin]:
    units, cores = bins.working_units(model.machine), range(model.machine.arch.cores)
    busy = {queue: _busy_cycles(retired) for queue, retired in rtl.trace.items()}
    pairs = [(queue_name(core, a), queue_name(core, b)) for core in cores for a, b in combinations(units, 2)]
    pairs += [(queue_name(a, unit), queue_name(b, unit)) for unit in units for a, b in combinations(cores, 2)]
    for first, second in pairs:
        if np.intersect1d(busy[first], busy[second]).size:
            yield bins.pair_bin(unit_of(first), unit_of(second))


def _busy_cycles(queue: Sequence[Retired]) -> np.ndarray:
    """The trace has no starts, but a unit is surely at work from an instruction's first write to its last."""
    writes = [r.write_cycles for r in queue if isinstance(r, TimedRetired) and r.write_cycles.size]
    return np.concatenate([np.arange(0), *(np.arange(int(w[0]), int(w[-1]) + 1) for w in writes)])
