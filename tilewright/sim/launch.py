"""Runs cocotb tests in a built simulation.

cocotb's own runner is not used: it reads and exits the calling process, and behaves differently under pytest.
"""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree

import cocotb_tools.config
import find_libpython

from tilewright.isa.errors import InputError
from tilewright.isa.resources import working_in
from tilewright.sim.build import Build
from tilewright.sim.errors import SimulationError, log_tail
from tilewright.sim.processes import child
from tilewright.sim.progress import wait_for

LOG_NAME, _RESULTS_NAME = "simulation.log", "results.xml"
PATIENCE_SECONDS = 300.0


def launch(
    build: Build,
    test_module: str,
    folder: Path,
    *,
    env: Mapping[str, str] | None = None,
    import_from: Sequence[Path] = (),
) -> None:
    """Runs the module's tests in `folder`. Raises unless at least one ran and all passed."""
    with working_in(folder):
        with started(build, test_module, folder, env=env, import_from=import_from) as process:
            wait_for(process, lambda: None)
        check_results(test_module, folder, process.returncode)


@contextmanager
def started(
    build: Build,
    test_module: str,
    folder: Path,
    *,
    env: Mapping[str, str] | None = None,
    plusargs: Sequence[str] = (),
    import_from: Sequence[Path] = (),
) -> "Iterator[subprocess.Popen[bytes]]":
    """The simulator, which ends with the block."""
    results, log = folder / _RESULTS_NAME, folder / LOG_NAME
    environment = _environment(build, import_from) | {
        "COCOTB_TEST_MODULES": test_module,
        "COCOTB_RESULTS_FILE": str(results),
        **(env or {}),
    }
    with log.open("wb") as output, child([*build.command, *plusargs], folder, environment, output) as process:
        yield process


def random_power_up(build: Build, seed: int) -> list[str]:
    """Plusargs under which all that has no initial value starts random. Icarus has X there unasked."""
    return ["+verilator+rand+reset+2", f"+verilator+seed+{seed}"] if build.tool.name == "verilator" else []


def check_results(test_module: str, folder: Path, status: int) -> None:
    results, log = folder / _RESULTS_NAME, folder / LOG_NAME
    if not results.exists():
        raise SimulationError(
            f"no test of {test_module} ran; the simulator exited with {status}:\n{log_tail(log)}"
        )
    cases = [case for case in ElementTree.parse(results).iter("testcase") if case.find("skipped") is None]
    failed = [c.attrib["name"] for c in cases if c.find("failure") is not None or c.find("error") is not None]
    if failed:
        raise SimulationError(f"{', '.join(failed)} failed:\n{log_tail(log, 150)}")
    if not cases:
        raise SimulationError(f"no test of {test_module} ran:\n{log_tail(log)}")
    if status:
        raise SimulationError(f"the simulator exited with {status}:\n{log_tail(log)}")


def watchdog(progress: Callable[[], int]) -> Callable[[], None]:
    """A check that raises once the number that `progress` returns has stopped changing."""
    reached, since = progress(), time.monotonic()

    def check() -> None:
        nonlocal reached, since
        if (now := progress()) != reached:
            reached, since = now, time.monotonic()
        elif time.monotonic() - since > PATIENCE_SECONDS:
            raise SimulationError(
                f"simulated time stood still for {PATIENCE_SECONDS:g} s; look for a combinational loop"
            )

    return check


def _environment(build: Build, import_from: Sequence[Path]) -> dict[str, str]:
    libpython = os.environ.get("LIBPYTHON_LOC") or find_libpython.find_libpython()
    if libpython is None:
        raise InputError("cocotb needs Python's shared library; install libpython or set LIBPYTHON_LOC")
    libraries = [str(cocotb_tools.config.libs_dir), os.environ.get("LD_LIBRARY_PATH", "")]
    environment = {
        **os.environ,
        "GPI_USERS": f"{libpython};{cocotb_tools.config.pygpi_entry_point()}",
        "PYGPI_PYTHON_BIN": sys.executable,
        "PYTHONPATH": os.pathsep.join(
            os.path.abspath(entry) for entry in [*map(str, import_from), *sys.path]
        ),
        "LD_LIBRARY_PATH": os.pathsep.join(filter(None, libraries)),
        "COCOTB_TOPLEVEL": build.top,
        "TOPLEVEL_LANG": "verilog",
        "COCOTB_ANSI_OUTPUT": "0",
    }
    environment.setdefault("COCOTB_RANDOM_SEED", "1")
    if build.tool.name == "verilator":
        environment["COCOTB_TRUST_INERTIAL_WRITES"] = "1"
    return environment
