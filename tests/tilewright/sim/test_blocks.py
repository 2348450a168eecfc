import pytest
from amaranth import Module
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from tilewright.sim.blocks import run_block
from tilewright.sim.errors import SimulationError

COUNTS_BY_THREE = """
import os
import cocotb
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles, FallingEdge

@cocotb.test()
async def counts(dut):
    dut.step.value, dut.rst.value = 3, 1
    Clock(dut.clk, 10, "ns", impl="gpi").start()
    await ClockCycles(dut.clk, 2)
    await FallingEdge(dut.clk)
    dut.rst.value = 0
    await ClockCycles(dut.clk, 5, FallingEdge)
    assert dut.total.value == int(os.environ["EXPECTED"])
"""


class Accumulator(wiring.Component):
    step: In(4)
    total: Out(8)

    def elaborate(self, platform):
        m = Module()
        m.d.sync += self.total.eq(self.total + self.step)
        return m


@pytest.mark.parametrize("simulator", ["icarus", "verilator"])
def test_a_block_passes_and_fails_as_its_test_does(simulator, tmp_path, capfd):
    module = tmp_path / "a folder" / "counting.py"
    module.parent.mkdir()
    module.write_text(COUNTS_BY_THREE)
    run_block(Accumulator(), module, simulator=simulator, env={"EXPECTED": "15"})
    with pytest.raises(SimulationError, match="counts failed"):
        run_block(Accumulator(), module, simulator=simulator, env={"EXPECTED": "16"})
    assert capfd.readouterr().out == ""


@pytest.mark.parametrize(
    "text", ["", "import no_such_module", "import cocotb\n@cocotb.test(skip=True)\nasync def idle(dut): pass"]
)
def test_running_no_test_is_a_failure(text, tmp_path):
    (tmp_path / "nothing.py").write_text(text)
    with pytest.raises(SimulationError, match="no test of nothing ran"):
        run_block(Accumulator(), tmp_path / "nothing.py")
