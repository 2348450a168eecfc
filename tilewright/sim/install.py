"""Fetches the simulators and ccache from conda-forge into the cache."""

import asyncio
import logging
import shutil

from filelock import FileLock
from rattler import VirtualPackage, install, solve
from rattler.exceptions import SolverError

from tilewright.isa.errors import InputError
from tilewright.sim.cache import cache_folder
from tilewright.sim.tools import SIMULATORS, install_marker, install_prefix

log = logging.getLogger(__name__)


def install_simulators() -> None:
    """Does nothing if they are there. Conda packages cannot move, so they are installed in place."""
    with FileLock(cache_folder("") / "tools.lock"):
        if install_marker().exists():
            return
        log.info("Fetching Verilator, Icarus Verilog and ccache from conda-forge (about 250 MB)")
        install_prefix().parent.mkdir(mode=0o700, exist_ok=True)
        shutil.rmtree(install_prefix(), ignore_errors=True)
        try:
            asyncio.run(_fetch())
        except Exception as error:  # rattler's errors share no base class.
            raise InputError(
                f"could not fetch the simulators from conda-forge: {error}\n"
                "Check the network and try again, or put Verilator and Icarus Verilog on PATH."
            ) from None
        install_marker().touch()


async def _fetch() -> None:
    packages = {name: f"{wanted.program}>={wanted.oldest}" for name, wanted in SIMULATORS.items()}
    needed, system = [packages["verilator"], "ccache"], VirtualPackage.detect()
    try:
        records = await solve(["conda-forge"], [*needed, packages["icarus"]], virtual_packages=system)
    except SolverError:  # conda-forge builds Icarus only for x86-64.
        records = await solve(["conda-forge"], needed, virtual_packages=system)
        log.info("conda-forge has no Icarus Verilog for this machine, so it is left out")
    await install(records, target_prefix=install_prefix(), show_progress=False)
