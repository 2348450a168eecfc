"""The SDRAM model must object to each breach of the data sheet, and to nothing else."""

import subprocess
from pathlib import Path

import pytest

import tilewright.board
from tilewright.sim.tools import find_simulator

CODES = {"mode": 0, "refresh": 1, "precharge": 2, "activate": 3, "write": 4, "read": 5}
ALL, LATENCY_2 = 1 << 10, 0x20

# A step is the cycles of 10 ns since the step before, a command, and perhaps its bank and address.
CLEAR = [(10_001, "precharge", 0, ALL)]
REFRESHED = [*CLEAR, (3, "refresh"), (7, "refresh")]
START = [*REFRESHED, (7, "mode", 0, LATENCY_2)]
OPEN = [*START, (2, "activate")]

TIGHTEST = [
    *OPEN,
    *[(2, "activate", 1), (1, "write"), (2, "precharge"), (1, "read", 1), (2, "activate"), (3, "write")],
    *[(2, "precharge", 0, ALL), (3, "refresh"), *[(781, "refresh")] * 20],
]

BREACHES = {
    "100 us": [(9_990, "precharge", 0, ALL)],
    "must precharge": [(10_001, "refresh")],
    "tRP: a refresh": [*CLEAR, (2, "refresh")],
    "tRFC": [*CLEAR, (3, "refresh"), (6, "refresh")],
    "before two refreshes": [*CLEAR, (3, "refresh"), (7, "mode", 0, LATENCY_2)],
    "before the mode": [*REFRESHED, (7, "activate")],
    "bursts of one": [*REFRESHED, (7, "mode", 0, LATENCY_2 + 1)],
    "tMRD": [*START, (1, "activate")],
    "no open row": [*START, (2, "read")],
    "tRCD": [*OPEN, (2, "read")],
    "tRRD": [*OPEN, (1, "activate", 1)],
    "had one open": [*OPEN, (9, "activate")],
    "while a row was open": [*OPEN, (9, "refresh")],
    "tRAS: a row was closed": [*OPEN, (4, "precharge")],
    "tWR": [*OPEN, (5, "write"), (1, "precharge")],
    "tRP: a row": [*OPEN, (9, "precharge"), (2, "activate")],
    "tHZ": [*OPEN, (3, "read"), (3, "write")],
    "tREF": [*START, *[(900, "refresh")] * 60],
}


def complaints(steps, folder, parameters=""):
    calls = "".join(
        f"step({gap}, {CODES[name]}, {bank}, {address});\n"
        for gap, name, bank, address, *_ in ((*s, 0, 0) for s in steps)
    )
    (folder / "tb.v").write_text(f"""
        module tb;
          reg clk = 0; reg [2:0] command = 7; reg [1:0] ba; reg [12:0] a; wire [15:0] dq;
          tb_sdram #(.PERIOD(10.0), .COLUMNS(4){parameters}) chip (
            clk, 1'b1, 1'b0, command[2], command[1], command[0], ba, a, 2'b0, dq);
          task tick; begin #1 clk = 1; #1 clk = 0; command = 7; end endtask
          task step(input integer gap, code, bank, address);
            begin repeat (gap - 1) tick; command = code; ba = bank; a = address; tick; end
          endtask
          initial begin {calls} $display("ran to its end"); end
        endmodule""")
    tool, model = find_simulator("icarus"), Path(tilewright.board.__file__).with_name("tb_sdram.v")
    subprocess.run([tool.path, "-g2012", "-o", folder / "tb", folder / "tb.v", model], check=True, timeout=60)
    done = subprocess.run(
        [tool.companion("vvp"), "-n", folder / "tb"], capture_output=True, text=True, timeout=60
    )
    assert ("ran to its end" in done.stdout) == (not done.stderr)
    return done.stderr


def test_the_tightest_legal_timing_passes(tmp_path):
    assert complaints(TIGHTEST, tmp_path) == ""


@pytest.mark.parametrize("rule", BREACHES)
def test_a_breach_ends_the_simulation(tmp_path, rule):
    assert rule in complaints(BREACHES[rule], tmp_path)


@pytest.mark.parametrize(
    "parameters, steps, rule",
    [
        (", .T_RC(90.0)", [*OPEN, (5, "precharge"), (3, "activate")], "tRC:"),
        (", .T_WR(10.0)", [*OPEN, (5, "write"), (1, "precharge")], "within two clocks"),
        (", .T_WR(21.0)", [*OPEN, (5, "write"), (2, "precharge")], "too soon after a write"),
        (", .REFRESH_MS(640.0)", [*OPEN, (12_001, "precharge")], "open too long"),
    ],
)
def test_rules_that_others_hide_on_this_chip(tmp_path, parameters, steps, rule):
    assert rule in complaints(steps, tmp_path, parameters)
