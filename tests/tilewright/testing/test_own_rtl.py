"""Users' own Verilog: in several files, and under the fixture `tilewright_bench`."""

import os
import shutil
import subprocess
import sys
import tomllib

import numpy as np
import pytest

from conftest import TINY_SETTINGS
from tests.support.paths import ROOT
from tilewright.isa.errors import InputError
from tilewright.sim.build import build
from tilewright.sim.errors import BuildError
from tilewright.sim.own_rtl import as_one_file
from tilewright.sim.tools import find_simulator
from tilewright.testing import golden
from tilewright.testing.bench import Bench

EXAMPLE = ROOT / "examples" / "own_rtl"
FILES = {
    "top.v": '\ufeff`include "inc/width.vh"\r\n// `include "top.v"\r\n`include "leaf.v"\r\n'
    "module top; leaf a(); other b(); endmodule",
    "leaf.v": "module leaf; wire [`WIDTH:0] w; endmodule",
    "other.sv": '`ifdef NEVER\n`include "absent.vh"\n`endif\nmodule other; endmodule',
    "inc/width.vh": '`ifndef WIDTH\n`define WIDTH 8\n`include "width.vh"\n`endif',
}
THREE_BYTES = """
.input x i8[3]
.output y i8[3]
load segment=x offset=0 sram=0 size=3 signal=store
store segment=y offset=0 sram=0 size=3 wait=load
halt
"""
CHECK_SOURCE = """
import os, cocotb
from tilewright.testing.accelerator import Accelerator

@cocotb.test()
async def check(dut):
    await (await Accelerator.after_reset(dut)).check(os.environ["SOURCE"])
"""


def compiled(rtl):
    return build(find_simulator("icarus"), {"design.v": as_one_file(rtl).read_text()}, "top")


@pytest.fixture
def design(tmp_path):
    (tmp_path / "inc").mkdir()
    for name, text in FILES.items():
        (tmp_path / name).write_bytes(text.encode())
    return tmp_path


def test_files_folders_and_includes_are_joined(design):
    assert compiled(design) == compiled([design / "other.sv", design / "top.v", design / "top.v"])
    assert as_one_file(design / "leaf.v") == design / "leaf.v"
    assert as_one_file([]) is None


def test_an_error_names_the_users_file_and_line(design):
    (design / "top.v").write_text('`include "inc/width.vh"\n\nmodule top; nonsense! endmodule')
    with pytest.raises(BuildError, match=r"top\.v:3"):
        compiled(design)


def test_what_cannot_be_joined_is_refused(design):
    with pytest.raises(InputError, match=r"has no \.v or \.sv file"):
        as_one_file(design / "inc")
    for level in range(30):
        (design / f"{level}.vh").write_text(f'`include "{level + 1}.vh"\n' * 2)
    with pytest.raises(InputError, match="1000 includes"):
        as_one_file(design / "0.vh")


def test_a_lane_is_computed_for_arrays_of_any_size():
    a, b = np.random.default_rng(0).integers(-128, 128, (2, 3, 100), np.int8)
    np.testing.assert_array_equal(golden.lane("vadd", a, b), a + b, strict=True)
    wide = golden.lane("vmul", a, b_source="immediate", imm=100, d_type="i16")
    np.testing.assert_array_equal(wide, a.astype(np.int16) * 100, strict=True)
    with pytest.raises(InputError, match="takes no int64"):
        golden.lane("vadd", np.zeros(1, np.int64))


def run_pytest(*arguments):
    """The plugin is named as the package's metadata names it, which an older installation may lack."""
    (plugin,) = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"][
        "pytest11"
    ].values()
    command = [sys.executable, "-m", "pytest", "-p", plugin, "-p", "no:cacheprovider", "--noconftest"]
    variables = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    ran = subprocess.run([*command, *arguments], env=variables, capture_output=True, text=True)
    assert ran.returncode == 0 and "1 passed" in ran.stdout, ran.stdout + ran.stderr


def test_the_plugin_imports_nothing_heavy():
    script = "import sys, tilewright.pytest_plugin; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert sorted(name for name in loaded if name.startswith(("tilewright", "numpy", "cocotb"))) == [
        "tilewright",
        "tilewright.moved",
        "tilewright.pytest_plugin",
    ]


def test_the_example_of_a_block_passes():
    run_pytest(EXAMPLE / "test_lane.py", "--tilewright-sim=icarus")


@pytest.mark.full
def test_the_example_of_a_top_passes():
    settings = [f"--tilewright-set={setting}" for setting in (*TINY_SETTINGS, "cores=1", "float=false")]
    run_pytest(EXAMPLE / "test_top.py", "--tilewright-sim=icarus", "--tilewright-arch=g1", *settings)


@pytest.mark.full
def test_a_store_may_end_within_a_bus_word(tmp_path, solo):
    (tmp_path / "three.s").write_text(THREE_BYTES)
    (tests := tmp_path / "three_bytes.py").write_text(CHECK_SOURCE)
    bench = Bench(tests, tmp_path, "icarus", "g1", solo.arch.settings)
    bench.run(bench.generated(), env={"SOURCE": str(tmp_path / "three.s")})


@pytest.mark.full
def test_the_examples_fail_on_wrong_rtl(tmp_path, solo, add_five):
    shutil.copy(EXAMPLE / "max_lane.v", wrong := tmp_path / "wrong.v")
    wrong.write_text(wrong.read_text().replace("signed ", ""))
    bench = Bench(EXAMPLE / "test_lane.py", tmp_path, "icarus", "g1", solo.arch.settings)
    with pytest.raises(AssertionError, match="agrees_with_vmax failed"):
        bench.run(wrong, "max_lane", only=["agrees_with_vmax"])

    assert bench.verify(add_five, bench.generated()).instructions_compared == 3
    wrong.write_text(
        bench.generated().read_text().replace("assign m_axi_wdata = ", "assign m_axi_wdata = 1 ^ ")
    )
    with pytest.raises(AssertionError, match="RTL differs from golden model"):
        bench.using(tests=EXAMPLE / "test_top.py").run(wrong)
    with pytest.raises(AssertionError, match="replay: tilewright verify"):
        bench.verify(add_five, wrong)
