"""Keeps what it takes to see a mismatch again."""

import shlex
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from tilewright.files import read_bytes, write_folder
from tilewright.isa.binary import twx
from tilewright.isa.binary.program import Program
from tilewright.isa.dtypes import Array
from tilewright.isa.machine import Machine
from tilewright.report import Mismatch
from tilewright.runtime.tensors import npz_bytes
from tilewright.sim.cache import cache_folder
from tilewright.sim.plan import Conditions

#: Words of a command line. A path stands for a file that the reproducer needs a copy of.
Flags = Sequence[str | Path]


def size_flags(machine: Machine) -> list[str]:
    """Flags that give a machine of the same sizes, for one that did not come from a command line."""
    return [f"--set={setting}" for setting in machine.arch.settings]


def memory_flags(conditions: Conditions) -> list[str]:
    flags = [f"--latency={conditions.latency}"] if conditions.latency else []
    return flags + ([f"--stall={conditions.stall}"] if conditions.stall else [])


def keep_reproducer(
    folder: Path | None,
    program: Program,
    inputs: Mapping[str, Array],
    mismatch: Mismatch,
    model: tuple[str, bytes] | None,
    flags: Flags,
) -> tuple[Path, str]:
    """The folder and the command that replays it, from the file `model` or else from the program."""
    files = {
        "program.twx": twx.dumps(program),
        "inputs.npz": npz_bytes(inputs),
        "mismatch.txt": f"{mismatch}\n".encode(errors="replace"),
    }
    source = "program.twx"
    if model:
        source, content = model
        files[source] = content
    words: list[str | Path] = ["tilewright", "verify", Path(source), "--input", Path("inputs.npz")]
    return keep_command(folder, files, words, flags)


def keep_command(
    folder: Path | None, files: dict[str, bytes], words: list[str | Path], flags: Flags
) -> tuple[Path, str]:
    """Writes the files and `replay.sh`. A path among `words` names one of the files."""
    folder = (
        folder.absolute() if folder else Path(tempfile.mkdtemp(prefix="", dir=cache_folder("mismatches")))
    )
    for flag in flags:
        if isinstance(flag, Path):
            name = str(words[-1]).removeprefix("--") + flag.suffix
            files[name] = read_bytes(flag)
            words.append(Path(name))
        else:
            words.append(flag)
    # The script works wherever the folder is copied to.
    script = f'cd "$(dirname "$0")" && {shlex.join(map(str, words))} "$@"\n'
    write_folder(folder, files | {"replay.sh": script.encode(errors="surrogateescape")})
    return folder, shlex.join(str(folder / word) if isinstance(word, Path) else word for word in words)
