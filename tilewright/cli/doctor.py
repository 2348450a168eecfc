"""The command `doctor`."""

from typing import Annotated

import typer
from typer import Option

from tilewright.cli import options as o
from tilewright.cli.output import BAD_INPUT, emit, emit_json


def doctor(
    install: Annotated[
        bool, Option("--install", help="Fetches the simulators into the cache if one is missing.")
    ] = False,
    as_json: o.Json = False,
) -> None:
    """Says which simulators and optional packages are installed.

    It exits 2 if a simulator is missing.
    """
    from tilewright.cli.findings import examine_tools, format_findings, simulators_found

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
