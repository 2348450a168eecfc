"""The core file, as FuseSoC itself reads it."""

import os
import subprocess
import sys
from dataclasses import replace

import pytest
import yaml

from tilewright.fpga.fusesoc import core_file
from tilewright.sim.design import accelerator_verilog
from tilewright.sim.tools import find_simulator

pytest.importorskip("fusesoc")


def fusesoc(folder, machine, *arguments):
    """Runs FuseSoC on the machine's core, away from the user's own libraries."""
    text = core_file(machine)
    (folder / "tilewright.core").write_text(text, encoding="ascii")
    (folder / "tilewright_top.v").write_text(accelerator_verilog(machine))
    (folder / "fusesoc.conf").write_text("[main]\ncache_root = cache\n")
    command = [sys.executable, "-m", "fusesoc.main", "--config", "fusesoc.conf", "--cores-root", "."]
    ending = subprocess.run(
        [*command, *arguments, yaml.safe_load(text)["name"]],
        cwd=folder,
        env=os.environ | {"PATH": find_simulator("verilator").search_path},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert ending.returncode == 0, ending.stdout + ending.stderr
    return ending.stdout


@pytest.mark.full
def test_the_lint_target_passes(tmp_path, tiny):
    fusesoc(tmp_path, tiny, "run", "--target", "lint")
    (options,) = tmp_path.glob("build/*/lint/*.vc")
    for part in ("--lint-only", "--top-module tilewright_top", "tilewright_top.v"):
        assert part in options.read_text()


def test_the_default_target_sets_up_a_vendors_project(tmp_path, tiny):
    fusesoc(tmp_path, tiny, "run", "--setup", "--tool", "vivado")
    scripts = "".join(path.read_text() for path in tmp_path.glob("build/*/default-vivado/*.tcl"))
    assert "tilewright_top.v" in scripts and "set_property top tilewright_top" in scripts


@pytest.mark.parametrize(
    "name, core",
    [
        ("g1+array.rows=4", "g1_array_rows_4"),
        ('a: "b" #\n$(c) é', "a_b_c"),
        ("机", "machine"),
        ("1.0", "1_0"),
    ],
)
def test_any_name_gives_a_core_that_fusesoc_reads(tmp_path, tiny, name, core):
    from fusesoc.capi2.coreparser import Core2Parser
    from fusesoc.core import Core

    path = tmp_path / "tilewright.core"
    path.write_text(core_file(replace(tiny, arch=replace(tiny.arch, name=name))), encoding="ascii")
    assert str(Core(Core2Parser(), str(path)).name) == f"tilewright:accelerator:{core}:0"
