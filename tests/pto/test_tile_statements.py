"""The families MM, MEM, LAY and IRR against their statements, interpreted and on the golden model."""

from itertools import product

import pytest

from tests.pto import tile_statements as statements
from tests.pto.tile_sheet import ROUND, Sheet
from tests.support.pto_checks import assert_compiles_right, program
from tilewright.isa.pto.ir import INTEGERS, NUMBERS

PAIRS = [(f"{sign}{a}", f"{sign}{b}") for sign, a, b in product("iu", (8, 16), (8, 16))]
USES = [
    *((statements.products, pair) for pair in PAIRS),
    *((statements.post_processes, ([mode],)) for mode in ROUND),
    *product(
        [statements.layouts, statements.indexed, statements.by_row, statements.triangles],
        [(dtype,) for dtype in NUMBERS],
    ),
    *((statements.image_to_columns, use) for use in zip(NUMBERS, [(1, 1), (2, 1), (2, 2)] * 3, strict=True)),
    *((statements.counts_and_partials, (dtype,)) for dtype in INTEGERS),
    *((statements.histograms, (dtype,)) for dtype in ("u16", "u32")),
]


@pytest.mark.parametrize(
    "machine", ["tiny", *(pytest.param(g, marks=pytest.mark.full) for g in ("g1", "g2"))]
)
@pytest.mark.parametrize("number", range(len(USES)), ids=[f"{add.__name__}{given}" for add, given in USES])
def test_an_operation_is_as_stated_and_needs_no_host(request, machine, number):
    sheet, (add, given) = Sheet([number, ord(machine[1])]), USES[number]
    add(sheet, *given)
    sheet.check(request.getfixturevalue(machine))


CARRIED = """
%a = TLOAD %x : tile<i8[2, 2]>
%i = constant {values=[1, 0, 0, 1]} : tile<i32[2, 2]>
%r, %s = loop %k = 0 to 5 carry (%u = %a, %v = %a) {
  %t = TTRANS %u
  %w = TSCATTER %t, %i
  %g = TGATHER %v, %i
  %e = TEXTRACT %v {at=[%k % 2, 0]} : tile<i8[1, 2]>
  %n = TINSERT %g, %e {at=[1 - %k % 2, 0]}
  %p = TPARTADD %w, %e
  %m = TMATMUL %p, %n {dtype=i8, scale=0.01}
  %o = TMOV %u
  yield %m, %o
}
return %r, %s
"""


def test_the_operands_may_be_carried_round_a_loop(tiny):
    assert_compiles_right(program("%x: tensor<i8[2, 2]>", CARRIED), tiny)
