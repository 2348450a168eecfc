"""The matrix unit against the golden model, and its rates."""

import cocotb
import pytest
import yaml

from cocotb_tests.unit_bench import UnitBench, bench_machine, complete, environment
from tilewright.hw.matrix.unit import MatrixUnit
from tilewright.hw.ports import unit_instructions
from tilewright.isa import pipeline
from tilewright.isa.spec.loader import DEFAULT_SPEC, load_machine
from tilewright.sim.blocks import run_block
from tilewright.verification.fuzz.programs.instructions import random_instruction

RAW_SUMS = {
    "multiplier": 1,
    "shift": 0,
    "per_channel": 0,
    "has_table": 0,
    "low": -(1 << 31),
    "high": (1 << 31) - 1,
}


def any_instruction(machine, rng, floats=(False, True), **fixed):
    specs = unit_instructions(machine, "matrix")
    name = str(rng.choice([spec.name for spec in specs if spec.needs_floats in floats]))
    return random_instruction(machine, rng, name, fixed={"kh": int(rng.integers(1, 3)), **fixed})


def pointwise(machine, *, pixels, passes, **fields):
    """A 1x1 convolution that the drain finishes in one beat a pixel."""
    depth, n = passes * machine.arch.rows, machine.arch.drain_lanes
    window = {"a": 0, "a_width": pixels * depth, "stride_x": depth, "run": depth, "out_w": pixels, "n": n}
    return complete(machine, "conv", **{**window, "w": 20_000, "w_row": n, "d": 25_000, "d_x": n, **fields})


@cocotb.test()
@cocotb.parametrize(stall=[0.0, 0.3])
async def random_instructions_match(dut, stall):
    machine = bench_machine()
    bench = UnitBench(dut, machine, "matrix", seed=int(10 * stall))
    program = [any_instruction(machine, bench.rng, out_w=int(bench.rng.integers(1, 6))) for _ in range(14)]
    await bench.run(program, stall=stall)


@cocotb.test()
@cocotb.parametrize(stall=[0.0, 0.4])
async def random_chains_continue_their_sums_at_every_distance(dut, stall):
    machine = bench_machine()
    bench, starts = UnitBench(dut, machine, "matrix", seed=5), machine.enums["start"]
    program = []
    for pixels in (1, 2, *range(machine.arch.rows - 1, machine.arch.rows + 3)):
        shape = {"out_h": 1, "out_w": pixels, "groups": 1, "kw": 1, "n": machine.arch.cols, **RAW_SUMS}
        shape |= {"d_type": machine.enums["dtype"]["i32"], "pad_top": 0}
        for start, finish in (("zero", 0), ("shifted", 0), ("keep", 0), ("keep", 1)):
            fixed = shape | {"start": starts[start], "finish": finish}
            program.append(any_instruction(machine, bench.rng, [False], **fixed))
        shape |= {"low": 0xFF80_0000, "high": 0x7F80_0000}
        for start, finish in (("zero", 0), ("keep", 0), ("keep", 1)) if machine.arch.floats else ():
            fixed = shape | {"start": starts[start], "finish": finish}
            program.append(any_instruction(machine, bench.rng, [True], **fixed))
    await bench.run(program, stall=stall)


@cocotb.test()
async def windows_far_beyond_the_input_read_padding(dut):
    machine = bench_machine()
    far = {"a": 0, "a_width": 64, "a_height": 4, "a_pitch": 64, "pad_value": 7, "run": 2, "n": 2, "w": 500}
    far |= {"d": 1000, "d_type": machine.enums["dtype"]["i32"], "d_x": 8, "d_y": 400}
    program = [
        complete(machine, "conv", **far, out_w=18, stride_x=1 << 21),
        complete(machine, "conv", **far, kw=10, dilation_x=1 << 21),
        complete(machine, "conv", **far, groups=5, a_group=1 << 15, out_w=2, stride_x=(1 << 22) - 1),
        complete(machine, "conv", **far, out_w=3, stride_x=(1 << 22) - 1, pad_left=(1 << 22) - 2),
        complete(machine, "conv", **far, out_h=66, stride_y=128),
        complete(machine, "conv", **far, out_h=18, stride_y=255, pad_top=4080),
    ]
    await UnitBench(dut, machine, "matrix", seed=6).run(program)


@cocotb.test()
async def passes_follow_each_other_without_a_gap(dut):
    machine = bench_machine()
    rows = machine.arch.rows
    shapes = [(rows, 3, 4), (rows + 1, 2, 2), (1, 9, 2), (36, 1, 1), (36, 1, 1), (rows - 1, 6, 1), (40, 1, 2)]
    program = [
        pointwise(machine, pixels=pixels, passes=passes, groups=groups) for pixels, passes, groups in shapes
    ]
    timeline = await UnitBench(dut, machine, "matrix", seed=7).run(program)
    # The flag comes a cycle after its slot.
    expected, cycle = [], timeline.accepted[0] + pipeline.MATRIX_STARTUP + rows + 1
    for pixels, passes, groups in shapes:
        for _ in range(passes * groups):
            expected += range(cycle, cycle + pixels)
            cycle += max(pixels, rows)
    assert timeline.flags["mac_busy"] == expected
    assert not timeline.flags["drain_stall"]


@cocotb.test()
async def depthwise_takes_a_cycle_for_each_position_that_is_not_skipped(dut):
    machine = bench_machine()
    run, n = machine.arch.depthwise_taps, machine.arch.drain_lanes
    window = {
        "a": 0,
        "a_width": 400,
        "a_height": 9,
        "a_pitch": 400,
        "stride_x": n,
        "kh": 3,
        "out_h": 4,
        "out_w": 5,
    }
    instruction = complete(
        machine, "dwconv", **window, run=run, skip=run // 2, slide=2, n=n, w=5000, w_row=n, d=6000
    )
    timeline = await UnitBench(dut, machine, "matrix", seed=8).run([instruction])
    busy = timeline.flags["mac_busy"]
    assert len(busy) == busy[-1] + 1 - busy[0] == 3 * 4 * (4 * 2 + run - run // 2)
    last_slot = busy[-1] - 1
    assert timeline.retired == [last_slot + pipeline.matrix_tail(machine)]


@cocotb.test()
async def a_full_result_queue_holds_the_array_back(dut):
    machine = bench_machine()
    arch, wide = machine.arch, machine.enums["dtype"]["i32"]
    shape = {"pixels": arch.accumulator_rows, "passes": 1, "n": arch.cols, "d_type": wide, "d_x": 0}
    program = [
        pointwise(machine, **shape),
        pointwise(machine, **shape | {"pixels": arch.accumulator_rows * 2 // 3}),
    ]
    timeline = await UnitBench(dut, machine, "matrix", seed=9).run(program)
    assert timeline.flags["drain_stall"]


def test_matrix_unit(tiny):
    run_block(MatrixUnit(tiny), __file__, env=environment(tiny, "."))


@pytest.mark.full
def test_an_odd_array_without_depthwise(tmp_path):
    spec = yaml.safe_load(DEFAULT_SPEC.read_text())
    del spec["instructions"]["dwconv"]
    path = tmp_path / "spec.yaml"
    path.write_text(yaml.safe_dump(spec, sort_keys=False))
    machine = load_machine("g1", settings=["array.rows=5", "array.cols=7", "depthwise.taps=1"], spec=path)
    run_block(MatrixUnit(machine), __file__, env=environment(machine, "random_instr.*0.3|gap", spec=path))


@pytest.mark.full
@pytest.mark.parametrize(
    "arch, settings",
    [
        ("g1", []),
        ("g2", []),
        ("g1", ["array.rows=6", "array.cols=11", "depthwise.taps=6", "drain.lanes=8"]),
        ("g1", ["array.rows=12", "array.cols=4", "bus.bits=512", "drain.lanes=1"]),
    ],
)
def test_matrix_unit_of_other_sizes(arch, settings):
    machine = load_machine(arch, settings=settings)
    run_block(MatrixUnit(machine), __file__, env=environment(machine, "random|gap|depthwise"))
