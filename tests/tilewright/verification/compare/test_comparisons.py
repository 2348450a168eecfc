"""The comparisons can fail, and say where. A changed golden run stands in for the RTL."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from tilewright.golden.machine.run import run_golden
from tilewright.isa.asm.assembler import assemble
from tilewright.isa.binary.program import Layer, LayerOutput, Origin, Probe, TensorInfo
from tilewright.runtime.steps import execute
from tilewright.verification.compare.layers import compare_layers
from tilewright.verification.compare.traces import compare_runs

# Layer 0 widens x into padded rows of the scratchpad, one instruction a row. Layer 1 adds 5.
TEXT = """
.input x i8[2,3]
.output y i16[2,3]
load segment=x offset=0 sram=0 size=6 signal=vector
vmul d=100 d_type=i16 a=0 n0=3 b_source=immediate imm=100 wait=load
vmul d=116 d_type=i16 a=3 n0=3 b_source=immediate imm=100
vadd d=200 d1=6 d_type=i16 a=100 a1=16 a_type=i16 n0=3 n1=2 b_source=immediate imm=5 signal=store
store segment=y offset=0 sram=200 size=12 wait=vector
halt
"""
X = np.int8([[1, 2, 3], [4, 5, 6]])
REFERENCE = {10: X.astype(np.int16) * 100, 11: X.astype(np.int16) * 100 + 5}
PROBE = Probe("wide", 0, (2, 3), (3, 1), 100, (16, 2))


def build(machine, probed_rows=2):
    program = assemble(machine, TEXT)
    (kernel,) = program.steps
    origins = [Origin(0), Origin(0, PROBE), Origin(0, PROBE if probed_rows == 2 else None), *[Origin(1)] * 3]
    kernel = replace(kernel, origins=dict(zip(sorted(kernel.origins), origins, strict=True)))
    layers = (
        Layer("widen", "MUL", 0, (LayerOutput(TensorInfo("wide", (2, 3), "i16"), "wide", 10),)),
        Layer("offset", "ADD", 0, (LayerOutput(program.outputs[0], "y", 11),)),
    )
    program = replace(program, steps=(kernel,), layers=layers)
    return program, execute(machine, program, [X], partial(run_golden, machine))


def test_every_layer_is_rebuilt_and_counted(tiny):
    assert compare_layers(tiny, *build(tiny), REFERENCE) == (2, None)


@pytest.mark.parametrize(
    "index, layer, text, actual", [(10, 0, "vmul d_type=i16 d=0x74", 500), (11, 1, "store", 505)]
)
def test_a_difference_from_the_oracle_is_placed(tiny, index, layer, text, actual):
    wrong = REFERENCE[index].copy()
    wrong[1, 1] += 256
    agreed, mismatch = compare_layers(tiny, *build(tiny), REFERENCE | {index: wrong})
    assert (agreed, mismatch.layer, mismatch.element) == (layer, layer, (1, 1))
    assert (mismatch.expected, mismatch.actual) == (actual + 256, actual)
    assert mismatch.instruction.startswith(text)


def test_an_element_that_no_probe_covers_is_a_failure(tiny):
    _, mismatch = compare_layers(tiny, *build(tiny, probed_rows=1), REFERENCE)
    assert (mismatch.layer, mismatch.element) == (0, (1, 0))
    assert "3 of 6 elements" in mismatch.problem


@pytest.mark.parametrize("reference", [{11: REFERENCE[11]}, REFERENCE | {10: REFERENCE[10].view(np.uint16)}])
def test_a_tensor_that_the_oracle_lacks_or_types_otherwise_is_a_failure(tiny, reference):
    assert compare_layers(tiny, *build(tiny), reference)[1].layer == 0


@pytest.fixture
def against(tiny):
    """Compares the golden run with a copy that `change` has altered."""
    program, execution = build(tiny)
    (run,) = execution.runs

    def compare(change=lambda trace: None, **fields):
        cycles = {"load": 10, "vector": 20, "store": 30, "matrix": 0}
        trace = {
            unit: [
                replace(r, addresses=r.addresses.copy(), data=r.data.copy(), cycle=cycles[unit] + index)
                for index, r in enumerate(queue)
            ]
            for unit, queue in run.outcome.trace.items()
        }
        change(trace)
        return compare_runs(tiny, program, run, replace(run.outcome, trace=trace, **fields))

    compare.memory = run.outcome.memory
    return compare


def test_equal_runs_match(against):
    assert against() is None


def test_the_earliest_wrong_write_is_named_with_its_element(against):
    def corrupt(trace):
        trace["store"][0].data[0] ^= 1
        trace["vector"][1].data[5] += 1

    mismatch = against(corrupt)
    assert (mismatch.layer, mismatch.element, mismatch.expected, mismatch.actual) == (0, (1, 2), 600, 856)
    assert "MUL widen" in str(mismatch) and f"pc {mismatch.pc}: vmul" in str(mismatch)


def test_a_wrong_store_is_named_by_the_result_that_it_writes(against):
    mismatch = against(lambda trace: trace["store"][0].data.put(2, 0))
    assert (mismatch.layer, mismatch.element, mismatch.expected, mismatch.actual) == (1, (0, 1), 205, 0)


def test_a_wrong_byte_outside_any_tensor_is_named_by_its_address(against):
    mismatch = against(lambda trace: trace["load"][0].data.put(4, 0))
    assert (mismatch.pc, mismatch.element, mismatch.expected, mismatch.actual) == (0, None, 5, 0)
    assert "address 0x4" in mismatch.problem


def shorten(trace):
    (load,) = trace["load"]
    trace["load"] = [replace(load, addresses=load.addresses[:-1], data=load.data[:-1])]


@pytest.mark.parametrize(
    "change, said",
    [
        (lambda trace: trace["vector"][0].addresses.put(1, 7), "went to address 0x7, not 0x65"),
        (shorten, "wrote 5 bytes, not 6"),
        (lambda trace: trace["vector"].pop(0), "in place of pc"),
        (lambda trace: trace["store"].pop(), "store unit retired 0 instructions, not 1"),
        (lambda trace: trace["matrix"].append(trace["load"][0]), "matrix unit retired 1 instructions, not 0"),
    ],
)
def test_any_other_difference_in_the_trace_is_a_mismatch(against, change, said):
    assert said in against(change).problem


def test_a_fault_or_a_stray_write_is_a_mismatch(against):
    assert "fault deadlock at pc 8" in against(fault="deadlock", fault_pc=8).problem
    memory = against.memory.copy()
    memory[-1] = 9
    assert against(memory=memory).actual == 9
