"""Holds a run of the RTL against a prediction."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tilewright.golden.machine.fault_outcomes import OVERFLOW, TIMEOUT, Ending
from tilewright.isa.execution import Job, Outcome
from tilewright.report import Mismatch
from tilewright.sim.plan import Conditions
from tilewright.sim.session import RESET
from tilewright.verification.compare.traces import rtl_mismatch
from tilewright.verification.fuzz.faults.prediction import Prediction
from tilewright.verification.fuzz.faults.target import Scene

#: The host's write of `command.reset` takes a few cycles.
_RESET_DELAY = 8


def judge(scene: Scene, predicted: Prediction, rtl: Outcome) -> Mismatch | None:
    job = scene.job
    return (
        _stray_write(job, rtl)
        or min(_wrong_instructions(predicted, rtl), key=lambda m: m.cycle or 0, default=None)
        or _wrong_ending(scene.conditions, predicted, rtl, scene.cut)
        or _wrong_memory(job, predicted, rtl)
    )


def _stray_write(job: Job, rtl: Outcome) -> Mismatch | None:
    changed = rtl.memory != job.memory
    for segment in (segment for segment in job.segments if segment.writable):
        changed[segment.base : segment.base + segment.length] = False
    if changed.any():
        return rtl_mismatch(f"it wrote outside its writable segments, first at {changed.argmax():#x}")
    return None


def _wrong_instructions(predicted: Prediction, rtl: Outcome) -> Iterator[Mismatch]:
    possible = Counter[str]()
    for step, doubt in zip(predicted.steps, predicted.doubts, strict=True):
        if step.fails or step.queue not in rtl.trace:
            continue
        possible[step.queue] += 1
        if step.index >= len(rtl.trace[step.queue]):
            continue
        actual, pc, result = rtl.trace[step.queue][step.index], step.issued.pc, step.issued.places.get("d")
        if actual.pc != pc:
            problem = f"the {step.queue} unit retired pc {actual.pc} in place of pc {pc}"
        elif not np.array_equal(actual.addresses, result.addresses() if result else []):
            problem = f"the {step.queue} unit wrote to other addresses"
        elif (wrong := (actual.data != step.data) & ~doubt).any():
            problem = f"the {step.queue} unit wrote wrong bytes, first byte {wrong.argmax()}"
        else:
            continue
        yield rtl_mismatch(problem, cycle=actual.cycle, pc=pc)
    for queue, retired in rtl.trace.items():
        if predicted.endings is not None and len(retired) > possible[queue]:
            extra = retired[possible[queue]]
            problem = f"the {queue} unit retired an instruction that it cannot reach"
            yield rtl_mismatch(problem, cycle=extra.cycle, pc=extra.pc)


def _wrong_ending(conditions: Conditions, predicted: Prediction, rtl: Outcome, cut: bool) -> Mismatch | None:
    cycles, resets = rtl.counters["cycles"], [at for at in (conditions.reset_at, conditions.abandon_at) if at]
    ending = Ending(rtl.fault, rtl.fault_core, rtl.fault_pc)
    if rtl.fault == RESET:
        clean = resets and ending == Ending(RESET)
        return None if clean else rtl_mismatch(f"it ends {_described(ending)}, and `done` is not set")
    if cycles > min(resets, default=cycles) + _RESET_DELAY:
        return rtl_mismatch(f"it ran on after the reset in cycle {min(resets)}", cycle=cycles)
    if cycles > conditions.cycle_limit or (rtl.fault == TIMEOUT.fault and cycles < conditions.cycle_limit):
        problem = f"it ends {_described(ending)} in cycle {cycles}, with a limit of {conditions.cycle_limit}"
        return rtl_mismatch(problem, cycle=cycles)
    if predicted.endings is None or (cut and rtl.fault == TIMEOUT.fault):
        return None
    ending = next((placeless for placeless in (TIMEOUT, OVERFLOW) if placeless.fault == rtl.fault), ending)
    if ending not in predicted.endings:
        expected = " or ".join(map(_described, predicted.endings))
        return rtl_mismatch(f"it ends {_described(ending)}, and the golden model {expected}", cycle=cycles)
    for queue, count in predicted.endings[ending].items():
        if (retired := len(rtl.trace[queue])) < count:
            return rtl_mismatch(f"the {queue} unit retired {retired} instructions, not {count}", cycle=cycles)
    return None


def _wrong_memory(job: Job, predicted: Prediction, rtl: Outcome) -> Mismatch | None:
    """Memory has the stores that retired, and any part of the one that each core had under way."""
    if predicted.endings is None:
        return None
    expected, excused = job.memory.copy(), predicted.contested.copy()
    for step, doubt in zip(predicted.steps, predicted.doubts, strict=True):
        if step.issued.spec.action != "store" or step.index > len(retired := rtl.trace[step.queue]):
            continue
        addresses = step.issued.places["d"].addresses()
        if step.index < len(retired):
            # These have been compared, but for those in doubt. The last write to an address wins.
            unique, last = np.unique(addresses[::-1], return_index=True)
            expected[unique] = retired[step.index].data[::-1][last]
        elif all(len(done) >= step.after.get(queue, 0) for queue, done in rtl.trace.items()):
            inside = addresses < len(expected)
            addresses, data, doubt = addresses[inside], step.data[inside], doubt[inside]
            excused[addresses[doubt | (rtl.memory[addresses] == data)]] = True
    if not (wrong := (expected != rtl.memory) & ~excused).any():
        return None
    first = int(wrong.argmax())
    mismatch = rtl_mismatch(f"{wrong.sum()} bytes of memory differ at the end, first {first:#x}")
    return replace(mismatch, expected=int(expected[first]), actual=int(rtl.memory[first]))


def _described(ending: Ending) -> str:
    if ending.fault is None or ending in (TIMEOUT, OVERFLOW):
        return f"in the fault {ending.fault}" if ending.fault else "without a fault"
    return f"in the fault {ending.fault} at pc {ending.pc}" + f" on core {ending.core}" * bool(ending.core)
