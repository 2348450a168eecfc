"""The commands for boards."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import tilewright
from tilewright.cli import options as o
from tilewright.cli.output import FAILED, complain, emit, emit_json
from tilewright.files import check_writable

app = typer.Typer(
    no_args_is_help=True, rich_markup_mode=None, help="Builds a bitstream for an FPGA board, and loads it."
)


@app.command()
def build(
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder to build in.")],
    board: o.Board = None,
    clock: o.Clock = None,
    seed: Annotated[int, Option("--seed", metavar="N", min=1, max=1 << 30, help="Varies the placement.")] = 1,
    arch: o.Arch = None,
    settings: o.Settings = None,
    spec: o.Spec = None,
    as_json: o.Json = False,
) -> None:
    """Builds a bitstream that meets timing."""
    machine = o.machine(arch, settings, spec)
    target = tilewright.load_board(board, clock_mhz=clock)
    # The tools write their files themselves.
    for path in filter(Path.is_file, [*output.glob("*.bit"), *output.glob("work/*")]):
        check_writable(path)
    built = tilewright.build_bitstream(machine, target, output, seed=seed)
    if as_json:
        emit_json(built.to_json())
    elif built.bitstream:
        emit(f"Bitstream: {built.bitstream}\nClock: {built.clock_mhz:.4g} MHz\n{built.report}")
    if not built.bitstream:
        complain(
            f"error: timing was missed, so there is no bitstream: the clock is {built.clock_mhz:.4g} MHz, "
            f"and the design reaches {built.report.fmax_mhz:.1f}\n"
            f"  critical path: {built.report.critical_path}\n"
            "  hint: lower --clock, or try another --seed"
        )
        raise typer.Exit(FAILED)


@app.command()
def program(
    bitstream: Annotated[Path, Argument(metavar="DIR|FILE.bit", help="A build's folder, or a bitstream.")],
    board: o.Board = None,
    flash: Annotated[bool, Option("--flash", help="Writes the board's flash, so that it lasts.")] = False,
) -> None:
    """Loads a bitstream with openFPGALoader."""
    tilewright.program_board(bitstream, tilewright.load_board(board), flash=flash)
