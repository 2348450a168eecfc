"""What the tools say of a program on several cores."""

from dataclasses import replace
from functools import partial

import pytest

import tilewright
from tests.support.convolutions import convolutions
from tests.support.every_unit import every_unit
from tilewright.compiler.pipeline import compile_function
from tilewright.debugger.session import Debugger
from tilewright.fpga.fit import least_resources
from tilewright.golden.machine.run import run_golden
from tilewright.isa.asm.assembler import assemble
from tilewright.isa.asm.disassembler import disassemble
from tilewright.runtime.steps import execute
from tilewright.runtime.tensors import resolve_inputs
from tilewright.verification.compare.traces import compare_runs

STUCK = """.version 1
       add rd=r1 ra=r0 imm=5
       spawn core=1 target=other
       store.post to_cores=2
       halt
other: add rd=r1 ra=r0 imm=7
       load.await from_cores=1
       load.await from_cores=1
       halt
"""


@pytest.fixture(scope="module")
def sharded(tiny):
    return tilewright.compile(every_unit(tiny, 16), tiny)


def test_the_debugger_shows_the_core_and_its_state(tiny):
    debugger = Debugger(assemble(tiny, STUCK), tiny)
    debugger.watch("core1.r1")
    (hit,) = debugger.resume().hits
    assert (hit.writer.core, hit.changes[0].old, hit.changes[0].new) == (1, 0, 7)
    assert str(debugger.place).startswith("core 1, pc ") and debugger.registers()[1] == 7
    assert debugger.tokens() == {("core 0", "core 1"): 1}
    stop = debugger.resume()
    assert "deadlock" in stop.fault and "on core 1" in stop.fault
    assert [(place.core, place.name) for place in debugger.queues()["load"]] == [(1, "load.await")]
    with pytest.raises(tilewright.InputError, match="there is no core 2"):
        debugger.watch("core2.sram")


def test_the_debugger_tells_the_cores_apart(tiny, sharded):
    debugger = Debugger(sharded, tiny)
    debugger.watch("core1.sram")
    assert {hit.writer.core for hit in debugger.resume().hits} == {1}
    debugger = Debugger(sharded, tiny)
    origins = sharded.steps[0].origins
    debugger.break_at(f"layer {origins[max(origins)].layer}")
    assert {debugger.resume().place.core for _ in range(2)} == {0, 1}


def test_a_mismatch_names_the_core_and_its_unit(tiny, sharded):
    inputs = resolve_inputs(sharded.inputs, None, 0)
    (run,) = execute(tiny, sharded, inputs, partial(run_golden, tiny)).runs
    first, *rest = run.outcome.trace["core1_vector"]
    trace = {**run.outcome.trace, "core1_vector": [replace(first, data=~first.data), *rest]}
    assert "(core 1, vector unit)" in str(compare_runs(tiny, sharded, run, replace(run.outcome, trace=trace)))


def test_disassembly_round_trips(tiny, sharded):
    text = disassemble(tiny, sharded)
    assert "spawn" in text and "load.await" in text
    assert [step.code for step in assemble(tiny, text).steps] == [step.code for step in sharded.steps]


def test_the_report_says_how_a_layer_was_cut(g3, g2):
    function = convolutions((1, 64, 31, 32), count=1)
    (note,) = compile_function(function, g3).notes
    assert str(note) == "test: sharding: layer 0: conv2d 1x64x31x32 on 4 cores, by rows in 4"
    assert not compile_function(function, g2).notes


def test_the_early_resource_check_counts_every_core():
    board = tilewright.load_board("ulx3s-85f")
    one, three = (
        least_resources(tilewright.load_machine("g1", settings=[f"cores={n}"]), board) for n in (1, 3)
    )
    assert (three.dsps, three.brams) == (3 * one.dsps, 3 * one.brams)
