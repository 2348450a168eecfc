"""Holds the golden model to a model's oracle, call after call, as `verify` does but with no RTL."""

from contextlib import ExitStack

from tilewright.isa.binary.state import initial_block
from tilewright.runtime.backends import GoldenFirst
from tilewright.runtime.calls import read_calls
from tilewright.runtime.steps import execute
from tilewright.sources import loading
from tilewright.sources.portable import Carried, portable_pto
from tilewright.verification.compare.references import References


def assert_calls_agree(path, machine, calls=1, inputs=None, *, host=(), dims=None, **edits):
    """`inputs` have an axis of calls. `host` has the operators that the host runs, or is None for any."""
    edits = loading.edits_of(edits.get("state"), edits.get("until", ()), edits.get("ops"))
    source = loading.bind(path, dims, inputs, machine=machine, edits=edits, stream=True)
    program = loading.load_program(source, machine)
    hosted = {program.layers[step.layer].op for step in program.steps if hasattr(step, "kind")}
    assert host is None or hosted == set(host)
    if path.stat().st_size < 50_000 and not any(map(callable, edits.ops.values())):
        # Only its text goes through the verifier.
        Carried(portable_pto(source, machine), str(path)).variant(machine)
    given, state = read_calls(program.inputs, [], inputs, 0, stream=True), initial_block(program)
    with ExitStack() as stack:
        references = References(machine, program, source, stack)
        for call in range(min(calls, given.count)):
            run = execute(machine, program, given[call], GoldenFirst(machine, trace=True), state=state)
            assert not run.faulted
            comparison = references.next(given[call], state).compare(run)
            assert comparison.mismatch is None, f"call {call}: {comparison.mismatch}"
            assert comparison.tensors
            state = run.state
    return program
