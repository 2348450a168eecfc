"""The worked study of docs/guides/exploring.md. The test of that page's commands builds its bitstream."""

import pytest

import tilewright
from tests.doc_pages import table_rows

pytestmark = pytest.mark.full

BOARD, G1_MHZ, FOUND_MHZ = "ulx3s-85f", 65, 60


def cycles_on_board(model, machine, board):
    found = tilewright.verify(model, machine, on="board", port="sim", board=board)
    assert found.match and not found.report.host_ops
    return found.report.cycles


def test_a_machine_for_keyword_spotting_beats_g1_on_the_ulx3s(models, g1, tmp_path):
    model = models / "kws_ref_model.tflite"
    report = tilewright.explore(
        model, board=BOARD, budget={"dsps": 125}, count=100, confirm=True, choose=["fastest"], folder=tmp_path
    )
    best = report.picks["fastest"]
    assert report.ok and report.reference_name == "g1"
    found = tilewright.load_machine(report.file_of(best))
    on_rtl = [tilewright.run(model, g1, on="verilator").cycles, best.confirmation.rtl_cycles[model.name]]
    boards = [tilewright.load_board(BOARD, clock_mhz=mhz) for mhz in (G1_MHZ, FOUND_MHZ)]
    on_board = [cycles_on_board(model, *pair) for pair in zip((g1, found), boards, strict=True)]
    assert on_board[1] / boards[1].clock_mhz <= 0.85 * on_board[0] / boards[0].clock_mhz
    assert best.cycles == pytest.approx(on_board[1], rel=0.05)
    stated = {row[0]: row[1:] for row in table_rows("exploring.md", "Measured")}
    assert stated["Cycles on the RTL"] == [f"{cycles:,}" for cycles in on_rtl]
    assert stated["Cycles on the simulated board"] == [f"{cycles:,}" for cycles in on_board]
