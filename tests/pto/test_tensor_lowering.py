"""Which lowering the cost model takes, and what views and fused regions become."""

import re

import pytest

import tilewright
from tests.pto.tensor_cases import force_lowering
from tests.support.pto_checks import assert_compiles_right, notes, program
from tilewright.compiler.frontends.pto import candidates as cost

CHOICES = [
    ("direct", "%a: tensor<i32[8, 500]>", "reduce_max %a {axes=[0]}"),
    ("library", "%a: tensor<i8[64, 128]>", "reduce_sum %a {axes=[1], accum_dtype=i32}"),
    ("library", "%a: tensor<i32[12, 30]>, %b: tensor<i32[30, 12]>", "matmul %a, %b {accum_dtype=i32}"),
    ("loops", "%a: tensor<i32[30, 2]>, %b: tensor<i32[2, 30]>", "matmul %a, %b {accum_dtype=i32}"),
]


def lowering(source, machine):
    (text,) = (note.text for note in notes(source, machine) if note.kind == "lowering")
    return text


@pytest.mark.parametrize(("kind", "parameters", "operation"), CHOICES)
def test_the_lowering_taken_is_the_fastest(kind, parameters, operation, g2, monkeypatch):
    body = f"%r = {operation}\nreturn %r"
    text = lowering(program(parameters, body), g2)
    assert text.startswith(kind)
    measured = {}
    for name, estimate in re.findall(r"(\w+) ([\d,]+)[;)]", text):
        force_lowering(monkeypatch, name)
        measured[name] = tilewright.run(program(parameters, body), g2, on="cycle").cycles
        assert int(estimate.replace(",", "")) == pytest.approx(measured[name], rel=0.25)
    assert len(measured) > 1
    assert min(measured, key=measured.get) == kind


def test_an_average_pool_runs_on_the_array(g1):
    body = "%r = avg_pool %a {window=[3, 3], stride=[1, 1], accum_dtype=i32}\nreturn %r"
    assert lowering(program("%a: tensor<i8[1, 8, 8, 16]>", body), g1).startswith("library, as a depthwise")


def test_a_window_larger_than_the_scratchpad_takes_loops(tiny):
    source = program("%a: tensor<i32[1, 1, 9000, 1]>", "%r = max_pool %a {window=[1, 8990]}\nreturn %r")
    assert re.match(r"loops.*direct does not fit", lowering(source, tiny))
    assert any(note.text == "hardware, 8,990 iterations; pipelined" for note in notes(source, tiny))


@pytest.mark.full
def test_those_loops_give_the_right_result(tiny):
    body = "%r = max_pool %a {window=[1, 8990], stride=[1, 5]}\nreturn %r"
    assert_compiles_right(program("%a: tensor<i32[1, 1, 9000, 1]>", body), tiny)


def test_vast_padding_is_never_stored(tiny):
    body = f"%r = conv2d %x, %w {{accum_dtype=i32, padding={[10**6] * 4}, stride={[10**6] * 2}}}\nreturn %r"
    source = program("%x: tensor<i8[1, 3, 3, 2]>, %w: tensor<i8[2, 2, 2, 3]>", body)
    assert re.match(r"direct.*loops does not fit", lowering(source, tiny))
    assert_compiles_right(source, tiny)


def test_a_repeated_operation_is_estimated_once(g1, monkeypatch):
    trials, estimate = [], cost.estimate_cycles
    monkeypatch.setattr(cost, "_remembered", type(cost._remembered)())
    monkeypatch.setattr(cost, "estimate_cycles", lambda *given: trials.append(given) or estimate(*given))
    notes(program("%a: tensor<i16[5, 3]>", "%b = reduce_max %a\n%c = reduce_max %a\nreturn %b, %c"), g1)
    assert len(trials) == 2


@pytest.mark.parametrize(
    ("layout", "user", "stages", "added"),
    [
        ("row", "%u = transpose %t\n%r = relu %u", ["max"], 0),
        ("row", "%r = copy %t", ["view"], 0),
        ("row", "%r = slice %t {starts=[1, 2], sizes=[2, 2], steps=[3, 1]}", ["view"], 0),
        ("col", "%r = relu %t", ["max"], 0),
        ("row", "%r = relu %t", ["view", "max"], 1),
    ],
)
def test_a_transpose_is_copied_only_where_it_must_be(layout, user, stages, added, tiny):
    source = program(f"%a: tensor<i8[5, 7], layout={layout}>", f"%t = transpose %a\n{user}\nreturn %r")
    assert [stage.ops[0].name for stage in source.bind().compilation(tiny).stages] == stages
    assert sum(note.kind == "copy" for note in notes(source, tiny)) == added
    assert_compiles_right(source, tiny)


@pytest.mark.parametrize(
    ("other", "more", "text"),
    [("%b", 0, "direct, in one stage"), ("%c", 0, "direct, in one stage"), ("%b", 12, "direct, in 2 stages")],
)
def test_a_fused_chain_is_one_stage(other, more, text, tiny):
    further = "\n".join(f"%x{step + 1} = add %x{step}, %b" for step in range(more))
    source = program(
        "%a: tensor<i16[40, 30]>, %b: tensor<i8[30]>, %k: tensor<i32[1]>",
        f"""%s = element %k
        %r = fused {{
          %m = mul %a {{scalar=%s}}
          %n = add %m {{scalar=%s + 1}}
          %p = relu %n
          %c = scale %p {{multiplier=3, shift=9, dtype=i8}}
          %g = gelu %c {{scale=0.05, out_scale=0.05}}
          %x0 = xor %g, {other}
          {further}
          yield %x{more}
        }}
        return %r""",
    )
    (note,) = (note for note in notes(source, tiny) if (note.op, note.kind) == ("fused", "lowering"))
    assert note.text.startswith(text)
    assert_compiles_right(source, tiny)
