"""Stages cut among cores, on the golden model, whose race checker proves the tokens."""

from dataclasses import replace

import numpy as np
import pytest

from tests.compiler.checks import assert_compiles_right, instructions
from tests.support.convolutions import DRAIN, convolutions
from tests.support.pto_checks import assert_compiles_right as assert_program_right
from tests.support.pto_checks import program
from tests.support.random_primitives import random_function
from tilewright.compiler.options import Options
from tilewright.compiler.plan import sharding
from tilewright.compiler.plan.residency import plan_memory
from tilewright.compiler.plan.stages import make_stages
from tilewright.isa.binary.program import CONSTANT_SEGMENT, Layer
from tilewright.isa.pto.builder import Builder
from tilewright.isa.spec.loader import load_machine


def cut_axes(function, machine):
    staged, options = make_stages(function, fuse=True), Options()
    boxes = sharding.choose_shares(staged, plan_memory(staged, machine, options), machine, options)[-1].boxes
    return [axis for axis, parts in enumerate(zip(*boxes, strict=True)) if len(set(parts)) > 1]


def test_a_large_image_is_cut_into_rows_with_halos(g3):
    function = convolutions((1, 64, 31, 32))
    assert cut_axes(function, g3) == [1]
    awaited = [
        i.fields["from_cores"]
        for i in instructions(g3, assert_compiles_right(function, g3))
        if i.name == "load.await"
    ]
    assert awaited and all(mask.bit_count() <= 2 for mask in awaited), "a core waits only for its neighbours"


def test_large_weights_are_cut_by_channel_and_fetched_once(g3):
    function = convolutions((1, 6, 6, 256))
    assert cut_axes(function, g3) == [3]
    loads = [i.fields for i in instructions(g3, assert_compiles_right(function, g3)) if i.name == "load"]
    fetched = sum(f["size"] * f["n1"] * f["n2"] for f in loads if f["segment"] == CONSTANT_SEGMENT)
    assert fetched == sum(data.nbytes for data in function.constants.values())


def test_heads_are_cut_apart(g3):
    builder = Builder()
    operands = {"x": builder.input((8, 64, 128), "i8"), "w": builder.input((8, 128, 64), "i8")}
    function = builder.finish(
        [builder.emit("qmatmul", (8, 64, 64), "i8", operands, **DRAIN)], layers=[Layer("a", "b")]
    )
    assert cut_axes(function, g3) == [0]
    assert_compiles_right(function, g3)


def test_little_work_stays_on_one_core(g3):
    names = {i.name for i in instructions(g3, assert_compiles_right(convolutions((1, 2, 2, 4)), g3))}
    assert "spawn" not in names


def test_a_loop_between_sharded_stages(g3):
    body = """%p = matmul %a, %b {accum_dtype=i32}
    %r = loop %i = 0 to 3 carry (%sum = %p) {
      %next = add %sum, %p
      yield %next
    }
    %small = cast %r {dtype=i8}
    %q = matmul %small, %b {accum_dtype=i32}
    return %q"""
    assert_program_right(program("%a: tensor<i8[256, 128]>, %b: tensor<i8[128, 128]>", body), g3)


@pytest.mark.parametrize(
    "seed", [*range(20), *(pytest.param(s, marks=pytest.mark.full) for s in range(20, 120))]
)
def test_any_cut_of_a_random_program(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    machine = load_machine("g1", settings=[f"cores={rng.integers(2, 9)}", "array.cols=4", "sram.kib=32"])
    # The shortest queues make a wrong order of dispatch a deadlock.
    machine = replace(machine, limits=replace(machine.limits, queue_depth=2))
    for name in ("matrix_cycles", "vector_cycles"):
        monkeypatch.setattr(
            sharding, name, lambda builder: rng.random() * (1e9 if builder.sharers == 1 else 2e9)
        )
    assert_compiles_right(random_function(rng), machine)
