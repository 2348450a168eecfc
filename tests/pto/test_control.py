"""Loops, choices and scalars: the interpreter against NumPy, and the compiler against the interpreter."""

import numpy as np
import pytest

import tilewright
from tests.compiler.checks import instructions
from tests.support.pto_checks import assert_compiles_right, interpret, program, refusal
from tilewright.isa.binary import twx
from tilewright.verification.fuzz.kernels.addressing import addressing_source

RAMP = np.arange(37 * 21, dtype=np.int32).reshape(37, 21)

TRANSPOSE_BY_TILES = """
loop %i = 0 to M step 8 {
  loop %j = 0 to N step 4 {
    %t = TLOAD %a {at=[%i, %j], clip=true} : tile<i32[8, 4]>
    TSTORE %t, %c {offset=%j * M + %i, strides=[1, M]}
  }
}"""


def transposer():
    return program("%a: tensor<i32[M, N]>, %c: out segment<i32[N, M]>", TRANSPOSE_BY_TILES)


@pytest.mark.parametrize("shape", [(37, 21), (32, 20), (1, 1), (9, 3)])
def test_ragged_edges_become_loops_of_their_own(tiny, shape):
    a = RAMP[: shape[0], : shape[1]]
    assert np.array_equal(assert_compiles_right(transposer(), tiny, a).outputs["c"], a.T)


def test_a_loop_s_code_does_not_grow_with_its_count(tiny):
    small, large = (
        tilewright.compile(transposer(), tiny, dims={"M": size, "N": 101}) for size in (3003, 300_003)
    )
    assert "loop" in [one.name for one in instructions(tiny, large)]
    assert len(large.steps[0].code) < 1.5 * len(small.steps[0].code)


def test_loops_beyond_the_hardware_s_depth_branch(tiny):
    opening = "".join(f"loop %i{level} = 0 to 2 {{\n" for level in range(6))
    place = " + ".join(f"%i{level} * {1 << level}" for level in range(6))
    body = f"%t = read %a {{offset={place}}} : tensor<i8[1]>\nwrite %t, %c {{offset=63 - ({place})}}\n"
    source = program("%a: tensor<i8[64]>, %c: out segment<i8[64]>", opening + body + "}\n" * 6)
    a = np.arange(64, dtype=np.int8)
    assert np.array_equal(
        tilewright.run(source, tiny, inputs=[a], disable=["unrolling"]).outputs["c"], a[::-1]
    )
    rolled = source.bind().compilation(tiny, disable=["unrolling"]).notes
    assert [note.text.split(",")[0] for note in rolled] == ["branch"] * 2 + ["hardware"] * 4


@pytest.mark.parametrize("count, expected", [(-3, (0, 1)), (0, (0, 1)), (1, (1, 1)), (10, (55, 89))])
def test_a_count_from_data_with_carried_values_that_swap(tiny, count, expected):
    source = program(
        "%n: tensor<i32[1]>",
        """
        %count = element %n {at=[0]}
        %zero = let 0
        %one = let 1
        %x, %y = loop %i = 0 to %count carry (%a = %zero, %b = %one) {
          %sum = let %a + %b
          yield %b, %sum
        }
        return %x, %y""",
    )
    outputs = assert_compiles_right(source, tiny, np.int32([count])).outputs
    assert (outputs["x"][0], outputs["y"][0]) == expected


@pytest.mark.parametrize(
    "x, y", [(7, 2), (-7, 2), (7, -2), (-7, -2), (5, 5), (-(2**31), -1), (2**31 - 1, -(2**31))]
)
def test_run_time_scalars_are_python_s_wrapped_to_32_bits(tiny, x, y):
    expressions = [
        "%x / %y",
        "%x % %y",
        "%x * %y",
        "%x / 4",
        "%x % 8",
        "min(%x, %y)",
        "max(%x, 3)",
        "ceil_div(%y, 3)",
    ]
    expressions += [f"%x {operator} %y" for operator in ("<", "<=", "==", "!=", ">=", ">", "and", "or", "-")]
    expected = [
        x // y,
        x % y,
        x * y,
        x // 4,
        x % 8,
        min(x, y),
        max(x, 3),
        -(np.int64(-y).astype(np.int32).item() // 3),
    ]
    expected += [x < y, x <= y, x == y, x != y, x >= y, x > y, 1, 1, x - y]
    lets = "".join(f"%r{index} = let {text}\n" for index, text in enumerate(expressions))
    names = ", ".join(f"%r{index}" for index in range(len(expressions)))
    source = program(
        "%v: tensor<i32[2]>", f"%x = element %v {{at=[0]}}\n%y = element %v {{at=[1]}}\n{lets}return {names}"
    )
    outputs = assert_compiles_right(source, tiny, np.int32([x, y])).outputs
    assert [int(array[0]) for array in outputs.values()] == np.int64(expected).astype(np.int32).tolist()


@pytest.mark.parametrize("flag, row", [(0, 1), (5, 0)])
def test_a_choice_and_a_selection_follow_the_data(tiny, flag, row):
    source = program(
        "%a: tensor<i32[2, 21]>, %f: tensor<u8[1]>",
        """
        %flag = element %f {at=[0]}
        %first = read %a {at=[0, 0]} : tensor<i32[21]>
        %chosen = if %flag {
          yield %first
        } else {
          %second = read %a {at=[1, 0]} : tensor<i32[21]>
          yield %second
        }
        %last = read %a {at=[1, 0]} : tensor<i32[21]>
        %selected = select %first, %last {when=%flag > 2}
        return %chosen, %selected""",
    )
    outputs = assert_compiles_right(source, tiny, RAMP[:2], np.uint8([flag])).outputs
    assert all(np.array_equal(array, RAMP[row]) for array in outputs.values())


def test_a_triangle_takes_another_shape_in_each_iteration(tiny):
    source = program(
        "%a: tensor<i32[5, 21]>, %c: out segment<i32[5, 21]>",
        "loop %i = 4 to -1 step -1 {\n%t = TLOAD %a {at=[%i, 0]} : tile<i32[1, 8], valid=[1, %i + 1]>\n"
        "TSTORE %t, %c {at=[%i, 0]}\n}",
    )
    assert np.array_equal(assert_compiles_right(source, tiny, RAMP[:5]).outputs["c"], np.tril(RAMP[:5]))


ROW_FROM_DATA = """
%row = element %k {at=[0]}
%t = read %a {at=[%row, 0]} : tensor<i32[21]>
return %t"""


@pytest.mark.parametrize("row", [-1, 37, 2**30])
def test_an_index_from_data_is_checked_when_it_runs(tiny, row):
    source = program("%a: tensor<i32[37, 21]>, %k: tensor<i32[1]>", ROW_FROM_DATA)
    assert np.array_equal(assert_compiles_right(source, tiny, RAMP, np.int32([36])).outputs["t"], RAMP[36])
    assert "test.pto:4:6: read leaves axis 0 of %a" in str(refusal(source, RAMP, np.int32([row])))
    stored = twx.loads(twx.dumps(tilewright.compile(source, tiny)), tiny)
    fault = tilewright.run(stored, tiny, inputs=[RAMP, np.int32([row])]).fault
    assert fault.name == "check_failed" and "test.pto:4:6: read leaves axis 0 of %a" in fault.doc


def test_an_access_that_a_choice_guards_is_no_error(tiny):
    source = program(
        "%a: tensor<i32[21]>, %c: out segment<i32[21]>",
        "loop %i = 0 to 21 {\nif %i > 0 {\n%t = read %a {at=[%i - 1]} : tensor<i32[1]>\n"
        "write %t, %c {at=[%i]}\n}\n}",
    )
    assert assert_compiles_right(source, tiny, RAMP[1]).outputs["c"].tolist() == [0, *RAMP[1, :-1]]


def test_a_constant_is_read_at_a_run_time_offset(tiny):
    source = program(
        "%c: out segment<i16[4]>",
        "%k = constant {values=[5, 6, 7, 8]} : tensor<i16[4]>\nloop %i = 0 to 4 {\n"
        "%t = read %k {at=[3 - %i]} : tensor<i16[1]>\nwrite %t, %c {at=[%i]}\n}",
    )
    assert assert_compiles_right(source, tiny).outputs["c"].tolist() == [8, 7, 6, 5]


def test_an_endless_program_ends_in_an_error():
    source = program("%c: out segment<i8[1]>", "loop %i = 0 to 2000000000 {\n}")
    assert "more than 5,000,000 operations" in str(refusal(source))


@pytest.mark.parametrize(
    "seed", [*range(25), *(pytest.param(seed, marks=pytest.mark.full) for seed in range(25, 300))]
)
def test_a_random_program(tiny, g2, seed):
    source = addressing_source(g2, seed).variant
    disable = [[], ["all"], ["residency"]][seed % 3]
    expected = interpret(source, seed=seed)
    report = tilewright.run(source, (tiny, g2)[seed % 2], seed=seed, disable=disable)
    assert not report.fault and all(map(np.array_equal, report.outputs.values(), expected))


def test_an_inner_loop_s_ragged_count_may_depend_on_an_outer_one(tiny):
    source = program(
        "%a: tensor<i32[5, 21]>, %c: out segment<i32[5, 21]>",
        "loop %i = 0 to 5 {\nloop %j = 0 to %i + 1 step 2 {\n"
        "%t = read %a {at=[%i, %j]} : tensor<i32[min(2, %i + 1 - %j)]>\nwrite %t, %c {at=[%i, %j]}\n}\n}",
    )
    assert np.array_equal(assert_compiles_right(source, tiny, RAMP[:5]).outputs["c"], np.tril(RAMP[:5]))
