"""The command `fuzz`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from tilewright.cli import options as o
from tilewright.cli.output import FAILED, columns, emit, emit_json, printable
from tilewright.fuzz.kinds import KINDS, MOST_FAILURES
from tilewright.isa.errors import InputError

if TYPE_CHECKING:
    from tilewright.fuzz.report import FuzzReport


def fuzz(
    seed: Annotated[
        int, Option("--seed", metavar="N", help="The first case's seed; the others count on.")
    ] = 0,
    count: Annotated[int, Option("--count", metavar="N", help="Cases of each kind on each machine.")] = 100,
    kind: Annotated[
        list[str] | None, Option("--kind", metavar="|".join(KINDS), help="Repeatable; by default all.")
    ] = None,
    only: Annotated[
        list[str] | None,
        Option("--only", metavar="INSTRUCTION", help="Runs programs whose work is this. Repeatable."),
    ] = None,
    size: Annotated[
        int | None, Option("--size", metavar="N", help="Instructions, statements or layers in a case.")
    ] = None,
    arch: Annotated[
        list[str] | None, Option("--arch", metavar="NAME|FILE.yaml,...", help="Repeatable; by default g2.")
    ] = None,
    settings: o.Settings = None,
    spec: o.Spec = None,
    sim: Annotated[str, Option("--sim", metavar="verilator|icarus", help="The simulator.")] = "verilator",
    rtl: o.Rtl = None,
    max_failures: Annotated[
        int, Option("--max-failures", metavar="N", help="Stops after this many.")
    ] = MOST_FAILURES,
    keep: Annotated[Path | None, Option("--keep", metavar="DIR", help="Where reproducers go.")] = None,
    no_waveform: Annotated[bool, Option("--no-waveform", help="Records none of a failure.")] = False,
    as_json: o.Json = False,
) -> None:
    """Runs random programs, kernels, networks and faults on the RTL, and shrinks those that fail."""
    from tilewright.fuzz.bench import Bench
    from tilewright.fuzz.campaign import Campaign
    from tilewright.fuzz.report import FuzzReport
    from tilewright.isa.loader import load_machine
    from tilewright.sim.own_rtl import as_one_file

    verilog, benches = as_one_file(rtl), []
    for name in _names(arch) or (None,):
        machine = load_machine(name, settings=settings or (), spec=spec)
        benches.append(Bench(machine, sim, verilog, o.machine_flags(name, settings, spec)))
    if verilog and len(benches) > 1:
        raise InputError("--rtl is the Verilog of one machine, so give one --arch")
    campaign = Campaign(
        benches, _names(kind), seed, count, size, _names(only), max_failures, keep, not no_waveform
    )

    report = FuzzReport(seed, sim)
    try:
        campaign.run(report)
    except KeyboardInterrupt:
        _show(report, as_json, "Interrupted")
        raise
    except InputError:
        if report.failures:
            _show(report, as_json, "Stopped by an error")
        raise
    _show(report, as_json, "Stopped at --max-failures")
    if not report.ok:
        raise typer.Exit(FAILED)


def _names(given: list[str] | None) -> list[str]:
    lists = ([text] if Path(text).is_file() else text.split(",") for text in given or ())
    return list(dict.fromkeys(name.strip() for names in lists for name in names))


def _show(report: "FuzzReport", as_json: bool, why_short: str) -> None:
    if as_json:
        emit_json(report.to_json())
        return
    lines = []
    for failure in report.failures:
        lines += [
            f"FAILED: the {failure.kind} of seed {failure.seed} on {failure.arch}",
            str(failure.mismatch),
        ]
        kept = {"source": failure.source, "waveform": failure.waveform, "replay": failure.replay}
        lines += [*(f"  {name:<12} {value}" for name, value in kept.items() if value), ""]
    rows = [[run.arch, run.kind, f"{run.cases:,}", str(run.failed)] for run in report.runs]
    lines.append(columns([["machine", "kind", "cases", "failed"], *rows], right=(2, 3)))
    verdict = f"{len(report.failures)} of {report.cases:,} cases failed under {report.simulator}."
    emit(printable("\n".join([*lines, "", verdict if report.complete else f"{why_short}: {verdict}"])))
