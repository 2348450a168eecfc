"""Keeps what it takes to see a mismatch again."""

import shlex
import tempfile
from collections.abc import Sequence
from pathlib import Path

from tilewright.files import read_bytes, write_folder
from tilewright.isa import twx
from tilewright.isa.dtypes import Array
from tilewright.isa.machine import Machine
from tilewright.isa.program import Program
from tilewright.report import Mismatch
from tilewright.runtime.tensors import labels, npz_bytes
from tilewright.sim.cache import cache_folder

#: Words of a command line. A path stands for a file that the reproducer needs a copy of.
Flags = Sequence[str | Path]


def size_flags(machine: Machine) -> list[str]:
    """Flags that give a machine of the same sizes, for one that did not come from a command line."""
    arch = machine.arch
    sizes = {
        "array.rows": arch.rows,
        "array.cols": arch.cols,
        "sram.kib": arch.sram_bytes // 1024,
        "sram.banks": arch.banks,
        "bus.bits": arch.bus_bytes * 8,
        "vector.lanes": arch.vector_lanes,
        "drain.lanes": arch.drain_lanes,
        "depthwise.taps": arch.depthwise_taps,
    }
    return [f"--set={key}={value}" for key, value in sizes.items()]


def keep_reproducer(
    folder: Path | None,
    program: Program,
    inputs: Sequence[Array],
    mismatch: Mismatch,
    model: Path | None,
    flags: Flags,
) -> tuple[Path, str]:
    """The folder and the command that replays it, from `model` if one is given and else from the program."""
    folder = (
        folder.absolute() if folder else Path(tempfile.mkdtemp(prefix="", dir=cache_folder("mismatches")))
    )
    files = {
        "program.twx": twx.dumps(program),
        "inputs.npz": npz_bytes(dict(zip(labels(program.inputs), inputs, strict=True))),
        "mismatch.txt": f"{mismatch}\n".encode(errors="replace"),
    }
    source = "program.twx"
    if model:
        source = f"model{model.suffix.lower()}"
        files[source] = read_bytes(model)
    words = ["tilewright", "verify", str(folder / source), "--input", str(folder / "inputs.npz")]
    for flag in flags:
        if isinstance(flag, Path):
            name = words[-1].removeprefix("--") + flag.suffix
            files[name] = read_bytes(flag)
            words.append(str(folder / name))
        else:
            words.append(flag)
    command = shlex.join(words)
    write_folder(folder, files | {"replay.sh": f"{command}\n".encode(errors="surrogateescape")})
    return folder, command
