import json
import os
import subprocess
import sys

import pytest
from rattler.exceptions import SolverError

from tests.support.paths import ROOT
from tilewright.isa.errors import InputError
from tilewright.sim import install
from tilewright.sim.tools import find_simulator, install_marker, install_prefix


@pytest.fixture
def path(tmp_path, monkeypatch):
    """The only folder on PATH, beside an empty cache."""
    monkeypatch.setenv("TILEWRIGHT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    return tmp_path / "bin"


def fake(folder, program, banner):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / program).write_text(f"#!/bin/sh\necho '{banner}'\n")
    (folder / program).chmod(0o755)


async def fake_fetch():
    fake(install_prefix() / "bin", "verilator", "Verilator 5.100 2027-01-01")
    fake(install_prefix() / "bin", "iverilog", "Icarus Verilog version 13.0 (stable)")


@pytest.mark.parametrize("command", [("verify", "--sim"), ("run", "--on")])
@pytest.mark.parametrize(
    "simulator, program, banner, said",
    [
        ("verilator", "other", "", "Verilator 5.036 or newer is not installed"),
        ("icarus", "other", "", "Icarus Verilog 12.0 or newer is not installed"),
        ("verilator", "verilator", "Verilator 5.006 2023-01-22", "Verilator 5.006 at"),
        ("icarus", "iverilog", "Icarus Verilog version 11.0 (stable)", "is too old; 12.0 or newer"),
        ("verilator", "verilator", "", "does not state its version"),
    ],
)
def test_a_missing_or_old_simulator_is_bad_input(
    cli, add_five, path, command, simulator, program, banner, said
):
    fake(path, program, banner)
    ending = cli(command[0], add_five, command[1], simulator)
    assert (ending.status, ending.out) == (2, "")
    assert said in ending.err and "tilewright doctor --install" in ending.err


def test_the_oldest_versions_are_accepted(path):
    fake(path, "verilator", "Verilator 5.036 2025-04-27")
    fake(path, "iverilog", "Icarus Verilog version 12.0 (stable)")
    assert [find_simulator(name).version for name in ("verilator", "icarus")] == ["5.036", "12.0"]


def test_the_golden_model_needs_no_simulator(cli, add_five, path):
    assert cli("run", add_five, "--on", "golden").status == 0


def test_doctor_fetches_only_when_asked(cli, path, monkeypatch):
    monkeypatch.setattr(install, "_fetch", fake_fetch)
    fake(path, "verilator", "Verilator 5.006")
    before = cli("doctor", "--json")
    assert before.status == 2 and not json.loads(before.out)["verilator"]["found"]
    after = cli("doctor", "--install", "--json")
    assert after.status == 0 and json.loads(after.out)["verilator"]["version"] == "5.100"


def test_verilator_is_fetched_where_conda_forge_has_no_icarus(cli, path, monkeypatch):
    async def solve(channels, packages, **_):
        if any(package.startswith("iverilog") for package in packages):
            raise SolverError("No candidates were found for iverilog")
        return [package.partition(">")[0] for package in packages]

    async def unpack(records, target_prefix, **_):
        for program in records:
            fake(target_prefix / "bin", program, f"{program} 5.100")

    monkeypatch.setattr(install, "solve", solve)
    monkeypatch.setattr(install, "install", unpack)
    ending = cli("doctor", "--install", "--json")
    found = json.loads(ending.out)
    assert ending.status == 0 and found["verilator"]["found"] and (install_prefix() / "bin/ccache").exists()
    assert "your system's package" in found["icarus"]["advice"]


@pytest.mark.parametrize("banner, status", [("Verilator 5.036", 0), ("Verilator 5.006", 2)])
def test_a_failed_fetch_matters_only_without_verilator(cli, path, monkeypatch, banner, status):
    async def offline():
        raise ConnectionError("no network")

    monkeypatch.setattr(install, "_fetch", offline)
    fake(path, "verilator", banner)
    ending = cli("doctor", "--install")
    assert ending.status == status and "no network" in ending.err


WITH_AND_WITHOUT_ICARUS = """
import subprocess, pytest
from tilewright.sim.tools import find_simulator

@pytest.fixture(scope="module")
def icarus(): return find_simulator("icarus")
def test_first(icarus): pass
def test_second(icarus): pass
def test_in_another_process(): assert subprocess.check_output(["iverilog", "-V"])
def test_wrong(): assert False
def test_right(): pass
"""


def test_without_icarus_only_the_tests_that_need_it_are_skipped(path, tmp_path):
    (tmp_path / "test_some.py").write_text(WITH_AND_WITHOUT_ICARUS)
    env = os.environ | {"PYTHONPATH": str(ROOT), "TILEWRIGHT_REQUIRE_ICARUS": ""}
    command = [sys.executable, "-m", "pytest", "-p", "conftest", "test_some.py"]
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=300)
    assert "test_some.py sssF." in done.stdout, done.stdout + done.stderr


def test_an_interrupted_installation_is_not_used_and_starts_afresh(path, monkeypatch):
    async def cut_off():
        await fake_fetch()
        (install_prefix() / "half").touch()
        raise ConnectionError("the line dropped")

    monkeypatch.setattr(install, "_fetch", cut_off)
    with pytest.raises(InputError, match="the line dropped"):
        install.install_simulators()
    with pytest.raises(InputError, match="not installed"):
        find_simulator("verilator")
    monkeypatch.setattr(install, "_fetch", fake_fetch)
    install.install_simulators()
    assert install_marker().exists() and not (install_prefix() / "half").exists()
