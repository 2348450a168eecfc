from dataclasses import replace

import numpy as np
import pytest

import tilewright
from tilewright.isa.asm.assembler import assemble
from tilewright.isa.binary.program import Binding, Kernel, Layer, Origin, Program, TensorInfo
from tilewright.isa.errors import InputError
from tilewright.isa.execution import Outcome, Retired
from tilewright.runtime.accounting import account, layer_cycles
from tilewright.runtime.budget import ENDLESS_PROGRAM_CYCLES, golden_with_cycle_limit
from tilewright.runtime.layout import lay_out
from tilewright.runtime.steps import KernelRun

X = np.arange(-20, 20, dtype=np.int8).reshape(2, 20)


def test_segments_are_aligned_exact_and_writable_only_where_needed(tiny):
    a, b, c = (TensorInfo(name, (3,), "i16") for name in "abc")
    kernel = Kernel(b"code" * 17, b"xyz", 5, (Binding(a, 3), Binding(b, 3, 10)), (Binding(c, 5, 2),))
    job = lay_out(tiny, kernel, {"a": np.int16([1, 2, 3]), "b": np.int16([4, 5, 6])})
    assert [(s.base, s.length, s.writable) for s in job.segments] == [
        (0, 68, False),
        (128, 3, False),
        (192, 5, True),
        (256, 16, False),
        (320, 0, False),
        (320, 8, True),
    ]
    assert job.code == kernel.code and job.memory[128:131].tobytes() == b"xyz"
    assert job.memory[256:272].view(np.int16).tolist() == [1, 2, 3, 0, 0, 4, 5, 6]


def test_a_kernel_too_large_for_memory_is_refused(tiny):
    with pytest.raises(InputError, match="2 GiB"):
        lay_out(tiny, Kernel(b"code", scratch_bytes=1 << 40), {})


def test_steps_pass_tensors_on_and_outputs_may_repeat_or_be_inputs(tiny, add_five):
    program = tilewright.compile(add_five, tiny)
    (first,), (x,), (y,) = program.steps, program.inputs, program.outputs
    z = TensorInfo("z", (40,), "i8", "z")
    second = replace(
        first,
        inputs=(replace(first.inputs[0], tensor=y),),
        outputs=(replace(first.outputs[0], tensor=z),),
    )
    report = tilewright.run(replace(program, steps=(first, second), outputs=(z, x, z)), tiny, inputs=X)
    assert list(report.outputs) == ["z", "in/put", "z_1"]
    assert np.array_equal(report.outputs["z"], X.ravel() + 10)
    assert np.array_equal(report.outputs["in/put"], X)
    assert (report.cycles, report.utilization, report.layers[0].cycles) == (None, None, None)


def test_a_program_of_another_machine_is_refused(tiny, g1, add_five):
    with pytest.raises(InputError, match="another machine"):
        tilewright.run(tilewright.compile(add_five, tiny), g1)


def timed_run(retirements, **counters):
    """From (layer, cycle) pairs."""
    nothing = np.zeros(0, np.uint8)
    kernel = Kernel(b"", origins={pc: Origin(layer) for pc, (layer, _) in enumerate(retirements)})
    trace = {"load": [Retired(pc, nothing, nothing, cycle) for pc, (_, cycle) in enumerate(retirements)]}
    return KernelRun(kernel, None, Outcome(nothing, trace, counters=counters))


def test_layers_run_from_one_last_retirement_to_the_next():
    # Layer 1 finishes before layer 0, and layer 3 prefetches early.
    run = timed_run([(0, 10), (3, 20), (1, 90), (0, 100), (2, 150), (3, 190)], cycles=200)
    assert layer_cycles(run) == {0: 100, 1: 0, 2: 50, 3: 50}


def test_kernels_add_up(solo):
    program = Program(
        "", 0, (), (), (), (Layer("a", "conv", 800), Layer("b", "reshape"), Layer("c", "conv", 1600))
    )
    runs = [timed_run([(0, 90)], cycles=100, queue_peak=4), timed_run([(2, 50)], cycles=200, queue_peak=3)]
    report = account(solo, program, runs, {}, "verilator")
    assert [layer.cycles for layer in report.layers] == [100, 0, 200]
    assert (report.cycles, report.utilization) == (300, 0.5)
    assert report.counters == {"cycles": 300, "queue_peak": 4}


def test_the_cycle_limit_grows_with_the_work_that_the_golden_model_saw(tiny):
    def limit(text):
        return golden_with_cycle_limit(tiny, lay_out(tiny, assemble(tiny, text).steps[0], {}))[1]

    assert limit("halt") < 20_000
    assert (
        limit("add rd=r1 ra=r0 imm=30000\nloop count=50 end=done\nvfill d=0 n0=r1\ndone: halt") > 50 * 30_000
    )
    assert limit("again: branch target=again") == ENDLESS_PROGRAM_CYCLES
