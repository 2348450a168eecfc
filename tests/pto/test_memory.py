"""Segments, barriers, layouts, hints and the compile report."""

from dataclasses import replace

import numpy as np
import pytest

import tilewright
from tests.compiler.checks import instructions
from tests.support.pto_checks import assert_compiles_right, interpret, notes, program, refusal
from tilewright.golden.machine.run import run_golden
from tilewright.isa.binary import twx
from tilewright.runtime.layout import lay_out, read_outputs

SEGMENTS = "%a: tensor<i8[8, 8]>, %c: out segment<i8[8, 8]>"
ROWS = np.arange(64, dtype=np.int8).reshape(8, 8)
LOAD = "%t = TLOAD %a {at=[0, 0]} : tile<i8[2, 8]>\n"


def texts(source, machine, kind):
    return [(note.line, note.text) for note in notes(source, machine) if note.kind == kind]


@pytest.mark.parametrize(
    "body, line",
    [
        ("TSTORE %t, %c {at=[2, 0]}\n%u = TLOAD %c {at=[3, 0]} : tile<i8[2, 8]>", 5),
        (
            "loop %i = 0 to 6 step 2 {\n%u = TLOAD %c {at=[%i, 0]} : tile<i8[2, 8]>\n"
            "TSTORE %u, %c {at=[%i + 2, 0]}\n}",
            5,
        ),
        (
            "%k = element %t {at=[0, 0]}\nTSTORE %t, %c {at=[%k, 0]}\n"
            "%u = TLOAD %c {at=[6, 0]} : tile<i8[2, 8]>",
            6,
        ),
        (
            "%k = element %t {at=[0, 0]}\nTSTORE %t, %c\nif %k {\nbarrier\n}\n%u = TLOAD %c : tile<i8[2, 8]>",
            9,
        ),
        ("%k = element %t {at=[0, 0]}\nTSTORE %t, %c\nloop %i = 0 to %k {\nbarrier\n}\n%u = copy %c", 9),
    ],
)
def test_a_missing_barrier_names_the_load_and_the_store(tiny, body, line):
    error = refusal(program(SEGMENTS, LOAD + body), machine=tiny)
    assert error.line == line and "reads what TSTORE on line" in str(error)
    fixed = body.split("\n")
    fixed.insert(line - 4, "barrier")
    assert_compiles_right(program(SEGMENTS, LOAD + "\n".join(fixed)), tiny, ROWS)


def test_places_that_do_not_overlap_need_no_barrier(tiny):
    body = "loop %i = 0 to 8 {\n%t = TLOAD %c {at=[0, %i]} : tile<i8[8, 1]>\n"
    body += "%u = TADDS %t {scalar=%i}\nTSTORE %u, %c {at=[0, %i]}\n}"
    report = assert_compiles_right(program("%c: inout segment<i8[8, 8]>", body), tiny, ROWS)
    assert np.array_equal(report.outputs["c"], ROWS + np.arange(8))


def test_barriers_merge_only_where_nothing_is_lost(tiny):
    body = """barrier {scope=global, tag="x"}
        barrier
        barrier {scope=global, tag="x"}
        barrier {scope=global, tag="y"}
        barrier {scope=global, tag="x"}
        TSTORE %t, %c
        barrier {scope=global, tag="x"}
        %u = TLOAD %c : tile<i8[1, 8]>
        barrier
        barrier {scope=global}
        TSTORE %u, %c {at=[7, 0]}"""
    source = program(SEGMENTS, LOAD + body)
    merged = {line: text for line, text in texts(source, tiny, "barrier") if text.startswith("merged")}
    assert merged == {5: "merged into that of line 4", 6: "merged into that of line 4"}
    assert_compiles_right(source, tiny, ROWS)


@pytest.mark.parametrize("stop, fills", [(8, False), (6, True)])
def test_an_output_is_cleared_only_if_its_zeros_can_be_seen(tiny, stop, fills):
    source = program(SEGMENTS, LOAD + f"loop %i = 0 to {stop} step 2 {{\nTSTORE %t, %c {{at=[%i, 0]}}\n}}")
    compiled = tilewright.compile(source, tiny)
    assert ("vfill" in [one.name for one in instructions(tiny, compiled)]) == fills
    (kernel,) = compiled.steps
    job = lay_out(tiny, kernel, {compiled.inputs[0].name: ROWS})
    dirty = job.memory.copy()
    dirty[job.segments[-1].base :] = 0x55
    (result,) = read_outputs(kernel, job, run_golden(tiny, replace(job, memory=dirty)).memory).values()
    assert np.array_equal(result, interpret(source, ROWS)[0])


def test_zero_copy_updates_a_segment_in_place(tiny):
    body = "%t = TLOAD %c : tile<i8[1, 8]>\nTSTORE %t, %c {at=[5, 0]}\n"
    copied, in_place = (
        program("%c: inout segment<i8[8, 8]>", body + hint) for hint in ("", "hint %c {zero_copy=true}")
    )
    assert texts(copied, tiny, "copy") == [(4, "64 bytes, as i8[8, 8]")] and not texts(in_place, tiny, "copy")
    (kernel,) = twx.loads(twx.dumps(tilewright.compile(in_place, tiny)), tiny).steps
    assert kernel.inputs[0].segment == kernel.outputs[0].segment
    for source in (copied, in_place):
        assert np.array_equal(
            assert_compiles_right(source, tiny, ROWS).outputs["c"], ROWS[[0, 1, 2, 3, 4, 0, 6, 7]]
        )


def test_zero_copy_refuses_a_value_that_must_be_copied(tiny):
    source = program(
        "%a: tensor<i8[8, 4], layout=col>", "hint %a {zero_copy=true}\n%b = add %a, %a\nreturn %b"
    )
    assert "test.pto:3:1: %a must be copied" in str(refusal(source, machine=tiny))


def test_an_alignment_is_kept(tiny):
    body = LOAD + "%u = TLOAD %a {at=[2, 0]} : tile<i8[2, 8]>\n{hint}\n%v = TADD %t, %u\nTSTORE %v, %c"

    def address(hint):
        compiled = tilewright.compile(
            program(SEGMENTS, body.replace("{hint}", hint)), tiny, disable=["bank-placement"]
        )
        return next(one.fields["b"] for one in instructions(tiny, compiled) if one.name == "vadd")

    assert address("") % 512 and address("hint %u {align=512, row_padding=8}") % 512 == 0


def blocks(a, inner_rows_first):
    padded = np.zeros((32, 32), a.dtype)
    padded[:19, :21] = a
    block = [[padded[r : r + 16, c : c + 16] for c in (0, 16)] for r in (0, 16)]
    if inner_rows_first:
        return np.array([[block[r][c] for r in (0, 1)] for c in (0, 1)])
    return np.array([[block[r][c].T for c in (0, 1)] for r in (0, 1)])


def in_channel_groups(a):
    stored = np.zeros((1, 2, 3, 7, 16), a.dtype)
    for channel in range(19):
        stored[:, channel // 16, :, :, channel % 16] = a[:, channel]
    return stored


@pytest.mark.parametrize(
    "layout, shape, store",
    [
        ("col", [19, 21], np.transpose),
        ("nz", [19, 21], lambda a: blocks(a, True)),
        ("zn", [19, 21], lambda a: blocks(a, False)),
        ("nc1hwc0", [1, 19, 3, 7], in_channel_groups),
    ],
)
def test_a_layout_is_how_inputs_and_outputs_are_stored(tiny, layout, shape, store):
    a, kind = np.arange(1, 400, dtype=np.int16).reshape(shape), f"tensor<i16{shape}"
    reading = program(f"%a: {kind}, layout={layout}>", f"%b = read %a : {kind}>\nreturn %b")
    writing = program(f"%a: {kind}>", f"%b = read %a : {kind}, layout={layout}>\nreturn %b")
    assert np.array_equal(assert_compiles_right(reading, tiny, store(a)).outputs["b"], a)
    assert np.array_equal(assert_compiles_right(writing, tiny, a).outputs["b"], store(a))
    assert texts(reading, tiny, "copy")


@pytest.mark.parametrize(
    "dtype, pad, value",
    [("i8", "min", -128), ("u32", "max", 2**32 - 1), ("f16", "min", -65504), ("bf16", "zero", 0)],
)
def test_padding_shows_when_it_is_made_valid(tiny, dtype, pad, value):
    body = f"%t = TLOAD %a {{clip=true}} : tile<{dtype}[4, 4], pad={pad}>\n%w = tw.whole %t\nreturn %w"
    (whole,) = assert_compiles_right(program(f"%a: tensor<{dtype}[3, 2]>", body), tiny).outputs.values()
    assert (whole[3] == value).all() and (whole[:, 2:] == value).all() and (whole[:3, :2] != value).any()


def test_a_tile_larger_than_the_scratchpad_is_split(tiny):
    body = "loop %i = 0 to 2 {\n%t = TLOAD %a {at=[%i * 90, 1]} : tile<i32[90, 150]>\n"
    body += "TSTORE %t, %c {at=[90 - %i * 90, 0]}\n}"
    assert_compiles_right(program("%a: tensor<i32[180, 151]>, %c: out segment<i32[180, 150]>", body), tiny)


def test_a_segment_outlasts_a_host_step(g1):
    body = """%t = TLOAD %a : tile<f32[2, 8]>
        TSTORE %t, %c
        %u = TADD %t, %t
        loop %i = 2 to 6 step 2 {
          TSTORE %u, %c {at=[%i, 0]}
        }"""
    source = program("%a: tensor<f32[2, 8]>, %c: out segment<f32[8, 8]>", body)
    assert assert_compiles_right(source, g1, host=True).host_ops == ["TADD (%u, line 5)"]
    with pytest.raises(tilewright.InputError, match=r"test.pto:5:14: TADD needs the host"):
        tilewright.compile(source, g1, allow_host=False)


def test_the_host_cannot_work_within_a_loop(g1):
    body = "loop %i = 0 to 2 {\n%t = TLOAD %c {at=[%i, 0]} : tile<f32[1, 8]>\n%u = TEXP %t\n"
    body += "TSTORE %u, %c {at=[%i, 0]}\n}"
    assert refusal(program("%c: inout segment<f32[2, 8]>", body), machine=g1).line == 5


def test_a_predicate_input_holds_only_0_and_1(tiny):
    source = program("%p: tensor<pred[3, 4]>", "%r = cast %p {dtype=i32}\nreturn %r")
    assert set(assert_compiles_right(source, tiny).outputs["r"].ravel()) == {0, 1}
    stored = twx.loads(twx.dumps(tilewright.compile(source, tiny)), tiny)
    assert tilewright.run(stored, tiny, inputs=np.eye(3, 4, dtype=bool)).outputs["r"].sum() == 3
    with pytest.raises(tilewright.InputError, match="is a predicate, but holds 2"):
        tilewright.run(stored, tiny, inputs=np.full((3, 4), 2, np.uint8))
