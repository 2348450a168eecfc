"""`check`: one program on many machines, each held against the PTO interpreter."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np

from tilewright.golden.machine.races import RaceError
from tilewright.golden.timing.model import run_cycle_model
from tilewright.isa.binary.program import Program
from tilewright.isa.binary.state import initial_block, read_state, source_outputs, with_entries
from tilewright.isa.dtypes import Array
from tilewright.isa.errors import InputError
from tilewright.isa.machine import Machine
from tilewright.machines.choice import Choice, machines_of
from tilewright.report import Mismatch, Verification
from tilewright.runtime.accounting import account
from tilewright.runtime.backends import GoldenFirst
from tilewright.runtime.steps import Execution, execute
from tilewright.runtime.tensors import Inputs, labels, resolve_inputs
from tilewright.sim.tools import find_simulator
from tilewright.sources import loading
from tilewright.verification.compare.check import Check
from tilewright.verification.compare.layers import Comparison, compare_layers
from tilewright.verification.compare.references import Reference
from tilewright.verification.portability.report import CheckReport, GenerationCheck
from tilewright.verification.portability.subjects import Expected, Mapped, Subject, subject_of

log = logging.getLogger(__name__)

REFERENCE = "PTO interpreter"
T = TypeVar("T")


def check(
    source: "loading.Source",
    machines: Choice | Sequence[Choice] | None = None,
    *,
    settings: Sequence[str] = (),
    spec: str | Path | None = None,
    simulator: str | None = None,
    inputs: Inputs = None,
    seed: int = 0,
    dims: Mapping[str, int] | None = None,
    dtype: str | None = None,
    signature: str | None = None,
    allow_host: bool = True,
    state: Mapping[str, str] | None = None,
    until: Sequence[str] = (),
    ops: "loading.Ops | None" = None,
) -> CheckReport:
    """Maps, simulates and validates on each of `machines`, by default every generation.

    `settings` and `spec` apply to those given by name or file. Without a `simulator`, values come from the
    golden model and cycles from the cycle model. A machine's failure is in the report; bad input raises.
    """
    chosen = machines_of(machines, settings, spec)
    if simulator is not None:
        find_simulator(simulator)
    bind = partial(
        loading.bind,
        source,
        dims,
        inputs,
        dtype,
        signature=signature,
        edits=loading.edits_of(state, until, ops),
    )
    subject = subject_of(_on_any(bind, chosen.values()), bind, allow_host=allow_host)
    found: dict[str, GenerationCheck] = {}
    for name, machine in chosen.items():
        log.info("Checking %s", name)
        try:
            found[name] = _check_one(subject, machine, simulator, inputs, seed)
        except (InputError, ImportError, OSError):
            raise
        except Exception as error:
            log.debug("The check of %s failed", name, exc_info=True)
            found[name] = GenerationCheck("error", reason=f"{type(error).__name__}: {error}")
    if all(each.result == "unmapped" for each in found.values()):
        _on_any(subject.read, chosen.values())
    return CheckReport(found, simulator, REFERENCE if subject.has_pto else None)


def _on_any(attempt: Callable[[Machine], T], machines: Iterable[Machine]) -> T:
    """What no machine can even read is bad input."""
    errors = []
    for machine in machines:
        try:
            return attempt(machine)
        except InputError as error:
            errors.append(error)
    raise errors[0]


def _check_one(
    subject: Subject, machine: Machine, simulator: str | None, inputs: Inputs, seed: int
) -> GenerationCheck:
    try:
        mapped = subject.map(machine)
    except InputError as error:
        return GenerationCheck("unmapped", reason=str(error))
    arrays = resolve_inputs(mapped.program.inputs, inputs, seed)
    try:
        found = _validate(machine, mapped, arrays, simulator)
    except (InputError, RaceError) as error:
        return GenerationCheck("fault", reason=str(error))
    if found.mismatch:
        return GenerationCheck("mismatch", found.report, str(found.mismatch), found.tensors_compared)
    if found.report.fault:
        return GenerationCheck("fault", found.report, str(found.report.fault))
    return GenerationCheck("match" if mapped.interpret else "ran", found.report, None, found.tensors_compared)


def _validate(
    machine: Machine, mapped: Mapped, arrays: Sequence[Array], simulator: str | None
) -> Verification:
    program, interpret = mapped

    def compare(golden: Execution) -> Comparison:
        if interpret is None or golden.faulted:
            return Comparison(0, None)
        state = {each.input: read_state(each, initial_block(program)) for each in program.state}
        return _compare(machine, program, golden, interpret(with_entries(arrays, state)))

    if simulator:
        found = Check(machine, program, arrays, simulator).compare(Reference(REFERENCE, compare))
        # A fault that RTL and golden model share is a fault here, not a difference from the reference.
        shared = found.report.fault and found.mismatch and found.mismatch.reference == REFERENCE
        return replace(found, mismatch=None) if shared else found
    golden = execute(machine, program, arrays, GoldenFirst(machine, trace=True))
    if golden.faulted:
        return Verification(account(machine, program, golden.runs, {}, "golden"), REFERENCE, 0, 0)
    comparison = compare(golden)
    # The golden run's jobs hold what the host computed, on which control may depend.
    timed = [replace(run, outcome=run_cycle_model(machine, run.job)) for run in golden.runs]
    mismatch = comparison.mismatch and replace(comparison.mismatch, reference=REFERENCE)
    report = account(machine, program, timed, golden.outputs, "cycle")
    return Verification(report, REFERENCE, comparison.tensors, 0, mismatch)


def _compare(machine: Machine, program: Program, golden: Execution, expected: Expected) -> Comparison:
    tensors = 0
    if expected.layers is not None and any(layer.outputs for layer in program.layers):
        tensors, mismatch = compare_layers(machine, program, golden, expected.layers)
        if mismatch:
            return Comparison(tensors, mismatch)
    outputs = golden.source_outputs(program)
    if len(outputs) != len(expected.outputs):
        problem = f"it has {len(outputs)} outputs, not {len(expected.outputs)}"
        return Comparison(tensors, Mismatch(REFERENCE, "golden model", problem))
    for name, actual, wanted in zip(labels(source_outputs(program)), outputs, expected.outputs, strict=True):
        if actual.tobytes() != np.asarray(wanted).tobytes():
            return Comparison(tensors, Mismatch(REFERENCE, "golden model", f"output '{name}' differs"))
    return Comparison(tensors or len(expected.outputs), None)
