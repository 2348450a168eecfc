"""The command `examples`."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tilewright.cli import options as o
from tilewright.cli.output import emit, emit_json, printable
from tilewright.example_files import copy_examples


def examples(
    folder: Annotated[Path, Argument(metavar="DIR", help="The folder to copy to; it is made if need be.")],
    force: Annotated[bool, Option("--force", help="Replaces files that differ from the examples.")] = False,
    as_json: o.Json = False,
) -> None:
    """Copies the demo model and the examples to a folder."""
    paths = [str(path) for path in copy_examples(folder, force=force)]
    if as_json:
        emit_json({"files": paths})
    else:
        first = shlex.join(["tilewright", "verify", str(folder / "demo" / "digits.tflite"), "--arch", "g1"])
        emit(printable("\n".join([*paths, "", f"Try: {first}"])))
