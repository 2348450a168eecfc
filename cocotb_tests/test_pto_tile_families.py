"""Every integer operation of the families MM, MEM, LAY and IRR on the RTL."""

import pytest

from tests.pto import tile_statements as statements
from tests.pto.tile_sheet import Sheet


def matrices(sheet, sign, width):
    statements.products(sheet, f"{sign}16", f"{sign}{min(width, 16)}")
    statements.post_processes(sheet, [{8: "rna", 16: "rne", 32: "rto"}[width]])


def moves(sheet, sign, width):
    for add in (statements.layouts, statements.image_to_columns, statements.indexed):
        add(sheet, f"{sign}{width}")


def irregular(sheet, sign, width):
    for add in (statements.by_row, statements.triangles, statements.counts_and_partials):
        add(sheet, f"{sign}{width}")
    statements.histograms(sheet, f"u{max(width, 16)}")


@pytest.mark.parametrize("add", [matrices, moves, irregular])
@pytest.mark.parametrize(
    ("machine", "sign", "width"),
    [
        ("tiny", "i", 16),
        *(pytest.param(*use, marks=pytest.mark.full) for use in (("g1", "u", 32), ("g2", "i", 8))),
    ],
)
def test_the_rtl_gives_the_stated_bits(request, add, machine, sign, width):
    sheet = Sheet(width)
    add(sheet, sign, width)
    sheet.check(request.getfixturevalue(machine), on="verilator")
