"""The float forms of the tile operations, compiled with no host step, give the interpreter's bits."""

import numpy as np
import pytest

import tilewright
from tests.pto import tile_float_cases
from tests.pto.elementwise_cases import GROUPS, Use, build, make_inputs
from tests.pto.tile_float_cases import CASES, FAMILIES, Batch, check_group, in_order
from tests.support.pto_checks import assert_compiles_right, program, refusal
from tests.support.tiers import quick
from tilewright.isa.pto.ir import FLOATS
from tilewright.isa.pto.parser import parse
from tilewright.verification.conformance.pto_status import example_text, examples, form, public_operations


@pytest.mark.parametrize("dtype", quick(FLOATS, "bf16"))
@pytest.mark.parametrize("group", GROUPS)
def test_elementwise_and_reducing_operations(group, dtype, tiny):
    check_group(group, dtype, (21, 19), tiny)


@pytest.mark.parametrize("add", FAMILIES)
def test_a_slice_of_each_family(add, tiny):
    batch = Batch(every=14)
    add(batch, "f32")
    batch.run(tiny)


@pytest.mark.full
@pytest.mark.parametrize(("add", "dtype"), CASES)
def test_each_family(add, dtype, g2f):
    batch = Batch(1)
    add(batch, dtype)
    batch.run(g2f)


@pytest.mark.parametrize("shape", quick([(1, 1), (2, 1300), (1300, 2)], (1, 1), (2, 1300)), ids=str)
def test_folds_keep_their_order_at_any_length(shape, tiny):
    batch = Batch()
    near_one = (1 + batch.rng.normal(0, 0.02, shape)).astype(np.float16)
    for array in (near_one, np.full(shape, -0.0, np.float16), np.full(shape, -np.nan, np.float16)):
        tile = batch.tile(array)
        for name in ("SUM", "PROD", "ARGMAX"):
            batch.use(f"T{'ROW' if shape[0] < 3 else 'COL'}{name} {tile}")
    batch.run(tiny)


@pytest.mark.full
def test_tiles_of_several_blocks(tiny):
    batch = Batch()
    a, b = (batch.tile(batch.edgy("f32", 13, 31)) for _ in range(2))
    batch.use(f"TFMA {a}, {b}, {a}")
    batch.use(f"TREM {a}, {b}")
    batch.use(f"TREMS {a} {{scalar=0.7}}")
    batch.use(f"TREM {batch.tile(batch.edgy('f32', 1, 31))}, {b} {{broadcast=true}}")
    whole = batch.value(f"TQUANT {a} {{multiplier=0.3}} : tile<u8[13, 31]>")
    batch.use(f"TDEQUANT {whole} {{multiplier=0.3, rmode=rtp}}")
    factors = (batch.tile(batch.sparse("f16", 13, columns)) for columns in (13, 31))
    batch.use(f"TMATMUL {', '.join(factors)} {{dtype=bf16, scale=0.3}}")
    batch.use(f"TSORT {a} {{width=6}}", 2)
    rows = [batch.tile(in_order(batch.edgy("f16", 1, size), False)) for size in (500, 130)]
    batch.use(f"TMRGSORT {', '.join(rows)}")
    batch.run(tiny)


def test_floats_work_within_loops_and_choices(tiny, g1):
    source, inputs = tile_float_cases.control()
    assert assert_compiles_right(source, tiny, *inputs).host_ops == []
    assert "g2f" in str(refusal(source, machine=g1))


def test_constants_and_tiles_of_any_rank(tiny):
    body = """
        %c = constant {values=[5.5, -7.25, 1e30]} : tile<f32[1, 3]>
        %folded = TREMS %c {scalar=2}
        %sorted, %places = TSORT %c
        %t = TLOAD %a : tile<bf16[]>
        %u = TREMS %t {scalar=0.3}
        %v = TFMA %t, %u, %t
        return %folded, %sorted, %places, %v"""
    report = assert_compiles_right(program("%a: tensor<bf16[]>", body), tiny)
    assert report.outputs["folded"].tolist() == [[1.5, 0.75, 0]]


@pytest.mark.parametrize("role", "ab")
def test_an_unsorted_row_faults(role, tiny):
    inputs = {"a": np.float32([[0, -0.0, 1]]), "b": np.float32([[-1, 2, np.nan]])}
    inputs[role] = inputs[role][:, ::-1].copy()
    source, problem = build([Use("TMRGSORT", "ab")], inputs), f"is given an unsorted row as `{role}`"
    assert problem in str(refusal(source, *inputs.values()))
    assert problem in str(tilewright.run(source, tiny, on="golden", inputs=list(inputs.values())).fault)


@pytest.mark.parametrize("dtype", quick(FLOATS, "bf16"))
def test_without_floats_arithmetic_goes_to_the_host(dtype, g1):
    uses, inputs = [use for group in GROUPS.values() for use in group(dtype)], make_inputs(dtype, (3, 5))
    source = build(uses, inputs)
    assert assert_compiles_right(source, g1, *inputs.values(), host=True).host_ops
    assert all(part in str(refusal(source, machine=g1, allow_host=False)) for part in ("no floats", "g2f"))


def test_without_floats_the_other_families_go_to_the_host_too(g1):
    batch = Batch(every=30)
    for add in FAMILIES:
        add(batch, "f16")
    hosted = {step.split()[0] for step in batch.run(g1, host=True).host_ops}
    assert hosted >= {"TFMA", "TQUANT", "TDEQUANT", "TSORT", "TMRGSORT", "TGEMV", "TFILLPAD"}


@pytest.mark.full
def test_every_public_operation_runs_on_g2f_in_each_float_type(g2f):
    for name in public_operations():
        for dtype in (dtype for dtype, example in examples(name) if form(example) == "float"):
            source = tilewright.PtoProgram(parse(example_text(name, dtype)))
            inputs = [tile_float_cases.legal_data(name, port) for port in source.bind().inputs]
            assert_compiles_right(source, g2f, *inputs)
