"""Arm's own estimates for its Ethos-U accelerators, from the Vela compiler."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

from tilewright.isa.errors import InputError

PEERS = {
    "U55-256": ("ethos-u55-256", "Ethos_U55_High_End_Embedded"),
    "U85-256": ("ethos-u85-256", "Ethos_U85_SYS_Flash_High"),
}


def vela_cycles(model: Path, peer: str) -> int:
    return vela_run(model, peer)[0]


def vela_run(model: Path, peer: str) -> tuple[int, int]:
    """The cycles, and the number of operators that it leaves to the CPU, whose time those leave out."""
    accelerator, system = PEERS[peer]
    with tempfile.TemporaryDirectory() as folder:
        command = [
            *(sys.executable, "-m", "ethosu.vela", str(model), "--output-dir", folder),
            *("--accelerator-config", accelerator, "--config", "Arm/vela.ini", "--system-config", system),
            *("--memory-mode", "Sram_Only", "--optimise", "Performance", "--verbose-cycle-estimate"),
        ]
        done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    if total := re.search(r"^Total cycles\s+(\d+)", done.stdout, re.MULTILINE):
        left = re.search(r"^CPU operators = (\d+)", done.stdout, re.MULTILINE)
        return int(total[1]), int(left[1]) if left else 0
    raise InputError(f"Vela gave no estimate for {model}; `make bench` installs it\n{done.stderr[-500:]}")
