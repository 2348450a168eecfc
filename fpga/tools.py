"""Runs the YoWASP builds of Yosys and nextpnr."""

import os
import shutil
import subprocess
import sysconfig
from collections.abc import Sequence
from pathlib import Path

from tilewright.fpga.errors import FlowError
from tilewright.isa.errors import InputError

_LOG_TAIL_LINES = 10


def find_tool(name: str) -> str:
    """The program of the package `yowasp-NAME`, from this Python's environment or else from the PATH."""
    search = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", os.defpath)])
    program = shutil.which(f"yowasp-{name}", path=search)
    if program is None:
        raise InputError(f"yowasp-{name} is not installed; run `pip install yowasp-{name}`")
    return program


def run_tool(name: str, arguments: Sequence[str], folder: Path, *, timeout: float) -> None:
    """Runs a tool in `folder`, to which its paths must be relative, and keeps its output in `NAME.log`."""
    command, log = [find_tool(name), *arguments], folder / f"{name}.log"
    with log.open("w") as output:
        try:
            done = subprocess.run(
                command,
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                timeout=timeout,
            )
        except subprocess.TimeoutExpired:
            raise FlowError(f"{name} did not finish within {timeout:g} s; its log is {log}") from None
    if done.returncode:
        tail = "\n".join(log.read_text(errors="replace").splitlines()[-_LOG_TAIL_LINES:])
        raise FlowError(f"{name} failed; {log} ends with:\n{tail}")
