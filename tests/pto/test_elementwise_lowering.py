"""Compiled element-wise and reducing tile operations give the interpreter's bits, and its faults."""

import numpy as np
import pytest

import tilewright
from tests.pto.elementwise_cases import GROUPS, Use, build, make_inputs, random_values
from tests.pto.elementwise_reference import ends
from tests.support.pto_checks import assert_compiles_right, interpret, notes, program, refusal
from tests.support.tiers import quick
from tilewright.isa.dtypes import DTYPES
from tilewright.isa.pto.ir import FLOATS, INTEGERS, NUMBERS


def check(uses, inputs, machine, **options):
    return assert_compiles_right(build(uses, inputs), machine, *inputs.values(), **options)


@pytest.mark.parametrize("dtype", quick(INTEGERS, "u16"))
@pytest.mark.parametrize("group", GROUPS)
def test_integers_run_on_the_machine(group, dtype, tiny):
    seed = INTEGERS.index(dtype)
    shape = tuple(np.random.default_rng(seed).integers(14, 24, 2).tolist())
    check(GROUPS[group](dtype), make_inputs(dtype, shape, seed), tiny)


@pytest.mark.parametrize("shape", quick([(1, 1), (1, 7), (6, 1)], (1, 1)), ids=str)
def test_reductions_of_thin_tiles(shape, tiny):
    check(GROUPS["reductions"]("i8"), make_inputs("i8", shape), tiny)


@pytest.mark.parametrize("shape", quick([(97, 91), (2, 9001), (9001, 2)], (97, 91)), ids=str)
def test_tiles_larger_than_the_scratchpad(shape, tiny):
    uses = [
        *(Use(name, "o") for name in ("TROWSUM", "TCOLPROD", "TROWARGMIN", "TCOLARGMAX")),
        Use("TROWEXPAND", "r", dtype="i32"),
        Use("TCOLEXPANDSUB", "ac"),
        Use("TSELS", "pa", {"scalar": "%n"}),
    ]
    check(uses, make_inputs("i32", shape), tiny)


@pytest.mark.parametrize("shape", [(), (5,), (2, 3, 1, 4, 5)], ids=str)
def test_tiles_of_any_rank(shape, tiny):
    rng = np.random.default_rng(0)
    inputs = {name: np.asarray(rng.integers(-99, 99, shape, np.int16)) for name in "ab"}
    uses = [
        Use("TMAX", "ab"),
        Use("TMULS", "a", {"scalar": "%n"}),
        Use("TNEG", "a"),
        Use("TEXPANDS", "", {}, "f16"),
    ]
    check(uses, inputs | {"s": np.array([3], np.int32)}, tiny)


@pytest.mark.parametrize("dtype", quick(INTEGERS, "u32"))
def test_a_constant_divisor_needs_no_long_division(dtype, g1):
    rng, (low, high) = np.random.default_rng(1), ends(dtype)
    divisors = [3, 5, -7, high, high // 2 + 2, low or 1, int(rng.integers(9, high))]
    # An inexact reciprocal shows first next to the largest multiples.
    near = [end // d * d + step for d in divisors for end in (low, high) for step in (-1, 0, 1)]
    inputs = {"a": np.concatenate([np.array(near).astype(DTYPES[dtype]), random_values(rng, dtype, (300,))])}
    source = build([Use(name, "a", {"scalar": d}) for name in ("TDIVS", "TREMS") for d in divisors], inputs)
    assert_compiles_right(source, g1, inputs["a"])
    assert {note.text for note in notes(source, g1) if note.kind == "lowering"} == {
        "expansion into a multiplication or a shift"
    }


@pytest.mark.parametrize("dtype", FLOATS)
def test_floats_that_only_move_stay_on_a_machine_without_floats(dtype, g1):
    uses = [
        Use("TSEL", "pab"),
        Use("TSELS", "pa", {"scalar": -0.1}),
        Use("TEXPANDS", "", {"scalar": "-inf"}, dtype),
        Use("TROWEXPAND", "r", dtype=dtype),
        Use("TCOLEXPAND", "c", dtype=dtype),
        Use("TCVT", "a", dtype=dtype),
    ]
    check(uses, make_inputs(dtype, (19, 21)), g1)


@pytest.mark.parametrize("dtype", [*NUMBERS, "raw", "pred", "bool", "i64"])
def test_any_type_can_be_filled(dtype, tiny):
    scalar = 1 if dtype in ("pred", "bool") else -3
    source = program("", f"%d = TEXPANDS {{scalar={scalar}}} : tile<{dtype}[3, 5]>\nreturn %d")
    (filled,) = assert_compiles_right(source, tiny).outputs.values()
    np.testing.assert_array_equal(filled, np.full((3, 5), scalar).astype(DTYPES[dtype]))


def test_predicates_padding_layouts_and_counters(tiny):
    source = program(
        "%m: tensor<i8[2, 3], layout=col>",
        """
        %stored = TLOAD %m : tile<i8[2, 3], layout=col>
        %a = TCVT %stored : tile<i16[2, 3]>
        %low = TCMPS %a {scalar=2, mode=lt}
        %high = TCMPS %a {scalar=4, mode=gt}
        %outer = TOR %low, %high
        %inner = TNOT %outer
        %sum = loop %i = 1 to 4 carry (%acc = %a) {
          %next = fused {
            %more = TADDS %acc {scalar=10 * %i}
            %chosen = TSEL %inner, %more, %acc
            yield %chosen
          }
          yield %next
        }
        %best = TROWMAX %sum : tile<i16[3, 2], pad=min>
        %whole = tw.whole %best
        %turned = TCVT %sum : tile<i8[2, 3], layout=col>
        return %whole, %turned
        """,
    )
    report = assert_compiles_right(source, tiny, np.array([[0, 3], [1, 4], [2, 5]], np.int8))
    whole, turned = (array.tolist() for array in report.outputs.values())
    assert whole == [[62, -32768], [64, -32768], [-32768, -32768]]
    assert turned == [[0, 63], [1, 64], [62, 5]]


@pytest.mark.parametrize(
    "use",
    [
        Use("TDIV", "ad"),
        Use("TREM", "ad"),
        Use("TROWEXPANDDIV", "ar"),
        Use("TCOLEXPANDDIV", "ac"),
        Use("TDIVS", "a", {"scalar": "%n"}),
        Use("TREMS", "a", {"scalar": 256}),
    ],
    ids=lambda use: use.name,
)
def test_a_zero_divisor_faults(use, tiny):
    inputs = make_inputs("i8", (3, 5)) | {"s": np.array([512], np.int32)}
    for name in "drc":
        inputs[name][-1, -1] = 0
    source = build([use], inputs)
    assert f"{use.name} divides by zero" in str(refusal(source, *inputs.values()))
    report = tilewright.run(source, tiny, on="golden", inputs=list(inputs.values()))
    assert f"{use.name} divides by zero" in str(report.fault)


def test_a_zero_divisor_on_a_path_not_taken_is_no_fault(tiny):
    source = program(
        "%m: tensor<i8[4]>",
        """
        %a = TLOAD %m : tile<i8[4]>
        %n = element %m {at=[0]}
        %d = if %n != 0 {
          %quotient = TDIVS %a {scalar=%n}
          yield %quotient
        } else {
          yield %a
        }
        return %d
        """,
    )
    for values, wanted in (([0, 5, -5, 7], [0, 5, -5, 7]), ([2, 5, -5, 7], [1, 2, -2, 3])):
        assert interpret(source, np.array(values, np.int8))[0].tolist() == wanted
        assert_compiles_right(source, tiny, np.array(values, np.int8))
