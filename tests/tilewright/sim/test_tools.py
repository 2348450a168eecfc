import json

import pytest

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
