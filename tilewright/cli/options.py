"""The arguments that several commands share."""

import re
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tilewright.isa.errors import InputError

Source = Annotated[
    Path,
    Argument(metavar="FILE", help="A .tflite or .onnx model, a .pto program, .s assembly or a .twx program."),
]
Arch = Annotated[
    str | None, Option("--arch", metavar="NAME|FILE.yaml", help="A generation, such as g2 or g2f, or a file.")
]
Settings = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Changes a size, as in array.rows=8. Repeatable."),
]
Spec = Annotated[
    Path | None, Option("--spec", metavar="FILE.yaml", help="Another specification, or an overlay on one.")
]
NoHost = Annotated[bool, Option("--no-host", help="Makes an operator that needs the host an error.")]
Disable = Annotated[
    list[str] | None, Option("--disable", metavar="OPTIMISATION", help="Compiles without it. Repeatable.")
]
InputFile = Annotated[
    Path | None, Option("--input", metavar="F", help="A .npy or .npz file. Without it, inputs are random.")
]
Seed = Annotated[int, Option("--seed", metavar="N", min=0, help="The seed of random inputs.")]
Rtl = Annotated[
    list[Path] | None,
    Option("--rtl", metavar="FILE.v|DIR", help="Simulates this Verilog, not the generated one. Repeatable."),
]
CycleLimit = Annotated[
    int | None,
    Option("--cycle-limit", metavar="N", min=1, help="When to give up. By default a golden run decides."),
]
Dim = Annotated[
    list[str] | None,
    Option(
        "--dim", metavar="NAME=N", help="Binds a dimension of a PTO program or an ONNX model. Repeatable."
    ),
]
Dtype = Annotated[
    str | None, Option("--dtype", metavar="fp16|bf16", help="A float model's 16-bit type; by default fp16.")
]
Json = Annotated[bool, Option("--json", help="Prints one JSON object.")]
Board = Annotated[
    str | None,
    Option("--board", metavar="NAME|FILE.yaml", help="ulx3s-85f (the default), ecpix5-85f or a file."),
]
Clock = Annotated[float | None, Option("--clock", metavar="MHZ", help="In place of the board's own.")]
Port = Annotated[
    str | None,
    Option("--port", metavar="DEV|sim", help="For --on board: a serial port, or a simulated board."),
]


def machine_flags(arch: str | None, settings: list[str] | None, spec: Path | None) -> list[str | Path]:
    """For a reproducer, which copies the files among them."""
    flags: list[str | Path] = [f"--set={setting}" for setting in settings or ()]
    if arch:
        flags += ["--arch", Path(arch) if Path(arch).suffix.lower() in (".yaml", ".yml") else arch]
    return [*flags, "--spec", spec] if spec else flags


def dims(given: list[str] | None) -> dict[str, int]:
    bound = {}
    for setting in given or ():
        found = re.fullmatch(r"\s*([^=\s]+)\s*=\s*([0-9]{1,18})\s*", setting)
        if not found:
            raise InputError(f"--dim takes a name and a whole number, as in M=64, not '{setting}'")
        bound[found[1]] = int(found[2])
    return bound
