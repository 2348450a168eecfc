"""What the families MM, MEM, LAY and IRR refuse, and where they fault."""

import re

import numpy as np
import pytest

import tilewright
from tests.pto.tile_sheet import Sheet
from tests.support.pto_checks import assert_compiles_right, program, refusal
from tilewright.isa.errors import InputError

REFUSALS = [
    ("TMATMUL u8[2,3], i8[3,2]", "both sides signed"),
    ("TMATMUL i32[2,3], i32[3,2]", "takes i8, i16"),
    ("TMATMUL i8[2,3], i8[4,2]", "needs MxK and KxN"),
    ("TMATMUL i8[1,2,3], i8[3,2]", "needs 2 axes"),
    ("TMATMUL_MX f32[2,3], f16[3,2]", "takes f16, bf16"),
    ("TGEMV i8[2,3], i8[3,2]", "takes one row"),
    ("TMATMUL_ACC u32[2,2], i8[2,3], i8[3,2]", "takes i32"),
    ("TMATMUL_BIAS i8[2,3], i8[3,2], i32[2,2]", "needs tile<i32[1, 2]>"),
    ("TMATMUL u8[2,3], u8[3,2] {dtype=i8}", "cannot post-process sums of u32"),
    ("TMATMUL i8[2,3], i8[3,2] {scale=2}", "sums of i32 into i32"),
    ("TMATMUL i8[2,3], i8[3,2] {shift=3, relu=true}", "does nothing else"),
    ("TMATMUL i8[2,3], i8[3,2] {dtype=i8, scale=0}", "cannot scale by 0"),
    ("TMATMUL i8[2,3], i8[3,2] {dtype=i8, slope=nan}", "cannot have the slope"),
    ("TMATMUL i8[2,3], i8[3,2] {dtype=i8, slope=1, relu=true}", "both `relu` and `slope`"),
    ("TMATMUL i8[2,3], i8[3,2] {dtype=i8, offset=256}", "cannot add 256"),
    ("TMATMUL i8[2,3], i8[3,2] {dtype=f16, offset=1}", "cannot add an offset"),
    ("MGATHER %m, i16[2,2]", "takes i32, u32"),
    ("MGATHER %m, i32[2,2] : tile<i8[2,2]>", "moves i8"),
    ("MGATHER_MASK %m, i32[2,2], u8[2,2]", "takes a predicate"),
    ("MGATHER_CAS %m, i32[2,2], i16[2,2], i16[2,3]", "same shape"),
    ("GMOV i8[2,2] {peer=1}", "cannot reach core 1"),
    ("TCONCAT i8[2,2], i8[3,2]", "as many rows"),
    ("TEXTRACT i8[4,4] {at=[0, 3]} : tile<i8[2,2]>", "leaves the columns"),
    ("TEXTRACT i8[4,4] : tile<i8[2]>", "gives rows and columns"),
    ("TINSERT i8[4,4], i8[2,2] {at=[-1, 0]}", "leaves the rows"),
    ("TFILLPAD i8[4,4] : tile<i8[3,8]>", "has no room"),
    ("TFILLPAD i8[4,4] {scalar=0.5}", "cannot make i8 of 0.5"),
    ("TFILLPAD pred[4,4] {scalar=2}", "cannot make pred of 2"),
    ("TIMG2COL i8[4,4] {kernel=[1, 1]}", "as its feature map"),
    ("TIMG2COL i8[1,2,2,1] {kernel=[3, 1]}", "larger than the padded map"),
    ("TIMG2COL i8[1,2,2,1] {kernel=[1, 1], channels=2}", "only 1 channels"),
    ("TIMG2COL i8[1,2,2,1] {kernel=[1, 1], at=[3, 0]} : tile<i8[2,1]>", "leaves the rows"),
    ("TIMG2COL i8[1,2,2,1] {kernel=[1, 1], padding=[65535, 65535, 65535, 65535]}", "too large"),
    ("TCI : tile<i32[2,4]>", "makes one row"),
    ("TCI : tile<f32[1,4]>", "cannot make f32"),
    ("THISTOGRAM u16[2,4] {byte=2}", "no such byte"),
    ("THISTOGRAM u32[2,4], u8[2,1]", "of 3 row(s)"),
    ("THISTOGRAM u16[2,4]", "of 2 row(s)"),
    ("TQUANT f32[2,2] {multiplier=1e39} : tile<i8[2,2]>", "cannot multiply by inf"),
    ("TDEQUANT u8[2,2] {zero=-1}", "is no u8"),
    ("TMRGSORT f32[2,2], f32[1,2]", "single rows"),
    ("TGATHER i8[2,2], i32[2,3]", "more columns"),
    ("TSCATTER i8[2,2], i32[2,2] : tile<i8[4,1]>", "too few columns"),
    ("TPARTADD i8[2,3], i8[3,2]", "cover the other"),
]


@pytest.mark.parametrize(("use", "problem"), REFUSALS)
def test_the_verifier_refuses(use, problem):
    lines = []

    def operand(kind):
        lines.append(f"%t{len(lines)} = constant {{values=0}} : tile<{kind[0]}>")
        return f"%t{len(lines) - 1}"

    lines.append("%d = " + re.sub(r"(?<= )\w+\[[\d,]+\]", operand, use))
    assert problem in str(refusal(program("%m: out segment<i16[4]>", "\n".join(lines))))


FAULTS = [
    *(("%d = MGATHER %m, %i", [0, bad], "misaligned or outside") for bad in (1, 8, -2, -(2**31))),
    ("%d = MGATHER %m, %i {bitcast=true} : tile<i32[2, 1]>", [0, 2], "misaligned or outside"),
    ("%d = MGATHER_MASK %m, %i, %p", [0, 8], "misaligned or outside"),
    ("MSCATTER %m, %a, %i", [3, 0], "misaligned or outside"),
    ("MSCATTER_MASK %m, %a, %i, %p", [0, 8], "misaligned or outside"),
    ("%d = MGATHER_CAS %m, %i, %a, %a", [0, 8], "misaligned or outside"),
    *(("%d = TGATHER %a, %i", [0, bad], "outside the valid rows") for bad in (2, -1)),
    ("%d = TSCATTER %a, %i : tile<i16[8, 1], valid=[3, 1]>", [0, 3], "outside the valid rows"),
    ("%d = TSCATTER %a, %i", [1, 1], "writes an element twice"),
    ("%d = GMOV %a {peer=%n}", [1, 0], "has one core"),
    ("TPREFETCH %m {offset=%n, shape=[1, 2]}", [3, 0], "leaves %m"),
    ("%d = TEXTRACT %a {at=[%n, 0]} : tile<i16[1, 1]>", [2, 0], "leaves the rows"),
    ("%d = TINSERT %a, %a {at=[0, %n]}", [1, 0], "leaves the columns"),
]


@pytest.mark.parametrize(("use", "indices", "problem"), FAULTS)
def test_bad_data_faults_in_the_interpreter_and_on_the_machine_though_the_result_is_unused(
    tiny, use, indices, problem
):
    body = "%i = TLOAD %x : tile<i32[2, 1]>\n%n = element %x {at=[0, 0]}\n"
    body += "%a = constant {values=5} : tile<i16[2, 1]>\n%p = constant {values=1} : tile<pred[2, 1]>\n"
    source, x = (
        program("%x: tensor<i32[2, 1]>, %m: out segment<i16[4]>", body + use),
        np.int32(indices)[:, None],
    )
    for message in (str(refusal(source, x)), tilewright.run(source, tiny, inputs=[x]).fault.doc):
        assert problem in message and "test.pto:7:" in message


def test_a_merge_of_unsorted_rows_faults_on_the_host(g1):
    source = program(
        "%x: tensor<f32[1, 2]>", "%a = TLOAD %x : tile<f32[1, 2]>\n%d = TMRGSORT %a, %a\nreturn %d"
    )
    for row in ([2, 1], [np.nan, 1]):
        assert "unsorted" in str(refusal(source, np.float32([row])))
        with pytest.raises(InputError, match="unsorted"):
            tilewright.run(source, g1, inputs=[np.float32([row])])


def test_a_gather_after_a_scatter_needs_a_barrier_and_then_sees_it_in_a_loop(tiny):
    body = (
        "%i = constant {values=[2, 0]} : tile<i32[1, 2]>\n%j = constant {values=[0, 2]} : tile<i32[1, 2]>\n"
    )
    body += (
        "loop %k = 0 to 3 {\n%a = MGATHER %m, %i\n%b = TADDS %a {scalar=%k}\nMSCATTER %m, %b, %j\nFENCE\n}"
    )
    memory = np.int16([10, 20, 30])
    unfenced, fenced = (
        program("%m: inout segment<i16[3]>", body.replace("FENCE", w)) for w in ("", "barrier")
    )
    assert "no barrier" in str(refusal(unfenced, memory))
    assert assert_compiles_right(fenced, tiny, memory).outputs["m"].tolist() == [23, 13, 30]


def test_bytes_can_be_gathered_and_scattered_as_wider_elements(tiny):
    sheet, memory = Sheet(), np.arange(7, dtype=np.uint8)
    index = sheet.tile(np.int32([[4, 0]]))
    use = f"MGATHER {sheet.tensor(memory, 'raw')}, {index} {{bitcast=true}} : tile<u16[1, 2]>"
    found = sheet.expect(use, np.uint16([[0x504, 0x100]]))
    into = sheet.segment(np.full(7, 9, np.uint8), np.uint8([0, 1, 9, 9, 4, 5, 9]))
    sheet.lines.append(f"MSCATTER {into}, {found}, {index} {{bitcast=true}}")
    sheet.check(tiny)
