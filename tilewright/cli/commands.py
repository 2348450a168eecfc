"""The commands."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Option

import tilewright
from tilewright.cli import check, coverage, debug, fpga, fuzz, mutate, prove, quantize, regress
from tilewright.cli import options as o
from tilewright.cli import spec as spec_commands
from tilewright.cli.output import BAD_INPUT, FAILED, complain, emit, emit_json
from tilewright.files import check_writable, write_bytes
from tilewright.isa.errors import InputError

if TYPE_CHECKING:
    from tilewright.fpga.board.description import Board

app = typer.Typer(
    add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
)
app.add_typer(fpga.app, name="fpga")
app.add_typer(spec_commands.app, name="spec")
app.add_typer(mutate.app, name="mutate")


def _show_version(wanted: bool) -> None:
    if wanted:
        emit(f"tilewright {tilewright.__version__}")
        raise typer.Exit


def _board(name: str | None, clock_mhz: float | None) -> "Board | None":
    return None if name is None and clock_mhz is None else tilewright.load_board(name, clock_mhz=clock_mhz)


@app.callback()
def _root(
    version: Annotated[bool, Option("--version", callback=_show_version, help="Prints the version.")] = False,
) -> None:
    """Generates a tile accelerator, compiles networks for it, and proves the two bit-exact."""


@app.command()
def verify(
    file: o.Source,
    sim: Annotated[str, Option("--sim", metavar="verilator|icarus", help="The simulator.")] = "verilator",
    on: Annotated[
        Literal["verilator", "icarus", "board"] | None,
        Option("--on", help="A simulator, as --sim, or a board."),
    ] = None,
    input_file: o.InputFile = None,
    seed: o.Seed = 0,
    dim: o.Dim = None,
    dtype: o.Dtype = None,
    arch: o.Arch = None,
    settings: o.Settings = None,
    spec: o.Spec = None,
    no_host: o.NoHost = False,
    disable: o.Disable = None,
    rtl: o.Rtl = None,
    cycle_limit: o.CycleLimit = None,
    latency: Annotated[
        int | None, Option("--latency", metavar="N", help="Cycles until memory answers; by default 32.")
    ] = None,
    stall: Annotated[
        float, Option("--stall", metavar="SHARE", help="How often memory holds up each AXI channel.")
    ] = 0.0,
    port: o.Port = None,
    board: o.Board = None,
    clock: o.Clock = None,
    keep: Annotated[Path | None, Option("--keep", metavar="DIR", help="Where a reproducer goes.")] = None,
    no_waveform: Annotated[bool, Option("--no-waveform", help="Records none on a mismatch.")] = False,
    as_json: o.Json = False,
) -> None:
    """Compares oracle, golden model and RTL at every layer."""
    from tilewright.cli.tables import format_verification

    flags = o.machine_flags(arch, settings, spec)
    if board:
        flags += ["--board", Path(board) if Path(board).suffix.lower() in (".yaml", ".yml") else board]
    if clock:
        flags.append(f"--clock={clock}")
    result = tilewright.verify(
        file,
        tilewright.load_machine(arch, settings=settings or (), spec=spec),
        simulator=sim,
        inputs=input_file,
        seed=seed,
        dims=o.dims(dim),
        dtype=dtype,
        allow_host=not no_host,
        disable=disable or (),
        rtl=rtl,
        cycle_limit=cycle_limit,
        latency=latency,
        stall=stall,
        keep=keep,
        waveform=not no_waveform,
        machine_flags=flags,
        on=on,
        port=port,
        board=_board(board, clock),
    )
    if result.report.fault:
        complain(str(result.report.fault))
    if as_json:
        if result.mismatch:
            complain(str(result.mismatch))
        emit_json(result.to_json())
    else:
        emit(format_verification(result))
    if not result.match or result.report.fault:
        raise typer.Exit(FAILED)


@app.command()
def run(
    file: o.Source,
    on: Annotated[
        str, Option("--on", metavar="golden|cycle|pto|verilator|icarus|board", help="What runs it.")
    ] = "golden",
    input_file: o.InputFile = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="F.npz", help="Keeps the outputs.")
    ] = None,
    seed: o.Seed = 0,
    dim: o.Dim = None,
    dtype: o.Dtype = None,
    arch: o.Arch = None,
    settings: o.Settings = None,
    spec: o.Spec = None,
    no_host: o.NoHost = False,
    disable: o.Disable = None,
    rtl: o.Rtl = None,
    cycle_limit: o.CycleLimit = None,
    port: o.Port = None,
    board: o.Board = None,
    clock: o.Clock = None,
    as_json: o.Json = False,
) -> None:
    """Runs a program once."""
    from tilewright.cli.tables import format_report
    from tilewright.runtime.tensors import npz_bytes

    if output and on == "cycle":
        raise InputError("the cycle model computes no outputs; drop --output, or use --on golden")
    if output:
        check_writable(output)
    report = tilewright.run(
        file,
        tilewright.load_machine(arch, settings=settings or (), spec=spec),
        on=on,
        inputs=input_file,
        seed=seed,
        dims=o.dims(dim),
        dtype=dtype,
        allow_host=not no_host,
        disable=disable or (),
        rtl=rtl,
        cycle_limit=cycle_limit,
        port=port,
        board=_board(board, clock),
    )
    if output and not report.fault:
        write_bytes(output, npz_bytes(report.outputs))
    if as_json:
        emit_json(report.to_json())
    elif not report.fault:
        emit(format_report(report))
    if report.fault:
        complain(str(report.fault))
        raise typer.Exit(FAILED)


app.command("check")(check.check)
app.command()(fuzz.fuzz)
app.command("regress")(regress.regress)
app.command("prove")(prove.prove)
app.command("coverage")(coverage.coverage)
app.command("debug")(debug.debug)


@app.command()
def generate(
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder to write to.")],
    arch: o.Arch = None,
    settings: o.Settings = None,
    spec: o.Spec = None,
    as_json: o.Json = False,
) -> None:
    """Writes the Verilog, a FuseSoC core, the C header and driver, and the ISA manual."""
    machine = tilewright.load_machine(arch, settings=settings or (), spec=spec)
    paths = [str(path) for path in tilewright.generate(output, machine)]
    if as_json:
        emit_json({"arch": machine.arch.name, "files": paths})
    else:
        emit("\n".join(paths))


@app.command("compile")
def compile_command(
    file: o.Source,
    output: Annotated[
        Path | None,
        Option(
            "--output",
            "-o",
            metavar="F.twx",
            help="The program, as a C array if F is .c or .h; or the text of --emit.",
        ),
    ] = None,
    stage: Annotated[
        Literal["tensor", "tile", "asm"] | None, Option("--emit", help="Prints a stage.")
    ] = None,
    report: Annotated[
        bool, Option("--report", help="Prints what became of the operations, and each cast.")
    ] = False,
    embed_pto: Annotated[
        bool, Option("--embed-pto", help="The program carries its PTO, which other machines recompile.")
    ] = False,
    dim: o.Dim = None,
    dtype: o.Dtype = None,
    arch: o.Arch = None,
    settings: o.Settings = None,
    spec: o.Spec = None,
    no_host: o.NoHost = False,
    disable: o.Disable = None,
    as_json: o.Json = False,
) -> None:
    """Compiles a model, or prints a stage of the compiler."""
    from tilewright.cli.stages import compile_to_stage
    from tilewright.isa import twx

    if output:
        check_writable(output)
    elif not stage and not report:
        raise InputError("say where the program goes with -o F.twx, or print a stage with --emit")
    if embed_pto and (not output or (stage and output.suffix.lower() not in (".twx", ".c", ".h"))):
        raise InputError("--embed-pto needs a program to write; add -o F.twx")
    machine = tilewright.load_machine(arch, settings=settings or (), spec=spec)
    program, text, notes = compile_to_stage(
        file,
        machine,
        stage,
        dims=o.dims(dim),
        dtype=dtype,
        allow_host=not no_host,
        disable=disable or (),
        with_notes=report or as_json,
        embed_pto=embed_pto,
    )
    if output and output.suffix.lower() in (".c", ".h"):
        from tilewright.fpga.driver.c_array import c_array

        write_bytes(output, c_array(twx.dumps(program), output.stem).encode())
    elif output and text is not None and output.suffix.lower() != ".twx":
        write_bytes(output, text.encode())
        text = None
    elif output:
        write_bytes(output, twx.dumps(program))
    if as_json:
        emit_json(
            {
                "arch": machine.arch.name,
                "output": output and str(output),
                "text": text,
                "report": [asdict(note) for note in notes],
            }
        )
        return
    if text is not None:
        emit(text)
    if report:
        # As comments, so that a printed stage stays valid input.
        emit("\n".join(f"# {note}" for note in notes) or "# nothing to report")


app.command("quantize")(quantize.quantize)


@app.command()
def asm(
    file: Annotated[Path, typer.Argument(metavar="FILE.s", help="Machine assembly.")],
    output: Annotated[Path, Option("--output", "-o", metavar="F.twx", help="The program to write.")],
    arch: o.Arch = None,
    settings: o.Settings = None,
    spec: o.Spec = None,
) -> None:
    """Assembles a program."""
    from tilewright.isa import twx
    from tilewright.sources.loading import require_kind

    require_kind(file, "assembly", "asm")
    machine = tilewright.load_machine(arch, settings=settings or (), spec=spec)
    write_bytes(output, twx.dumps(tilewright.compile(file, machine)))


@app.command()
def disasm(
    file: o.Source,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="F.s", help="Else it is printed.")
    ] = None,
    arch: o.Arch = None,
    settings: o.Settings = None,
    spec: o.Spec = None,
    dim: o.Dim = None,
    dtype: o.Dtype = None,
) -> None:
    """Prints a program as assembly."""
    from tilewright.isa.disassembler import disassemble

    machine = tilewright.load_machine(arch, settings=settings or (), spec=spec)
    text = disassemble(machine, tilewright.compile(file, machine, dims=o.dims(dim), dtype=dtype))
    if output:
        write_bytes(output, text.encode())
    else:
        emit(text)


@app.command()
def doctor(
    install: Annotated[bool, Option("--install", help="Fetches the simulators if one is missing.")] = False,
    as_json: o.Json = False,
) -> None:
    """Says which tools are found."""
    from tilewright.cli.doctor import examine_tools, format_findings, simulators_found

    findings = examine_tools()
    if install and not simulators_found(findings):
        from tilewright.sim.install import install_simulators

        install_simulators()
        findings = examine_tools()
    if as_json:
        emit_json({name: vars(finding) for name, finding in findings.items()})
    else:
        emit(format_findings(findings))
    if not simulators_found(findings):
        raise typer.Exit(BAD_INPUT)
