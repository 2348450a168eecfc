"""Measures a machine's coverage."""

import logging
from collections.abc import Sequence
from pathlib import Path

from tilewright.files import protecting_inputs, reserve, write_bytes, write_folder
from tilewright.isa.errors import InputError
from tilewright.isa.resources import temporary_folder
from tilewright.isa.spec.loader import load_machine
from tilewright.sim.design import accelerator_verilog
from tilewright.verification.coverage.campaign import Campaign, Recording
from tilewright.verification.coverage.code import DATA_FILE, coverage_build, read_points
from tilewright.verification.coverage.page import PAGE_FILE, markdown
from tilewright.verification.coverage.points import Point
from tilewright.verification.coverage.report import CoverageReport, tally
from tilewright.verification.coverage.waivers import SHIPPED_WAIVERS, Waiver, apply_waivers, read_waivers

log = logging.getLogger(__name__)

#: Of each instruction, so many with fields of full width.
_WIDE_TESTS = 4


@protecting_inputs()
def measure_coverage(
    arch: str | Path | None = None,
    *,
    settings: Sequence[str] = (),
    spec: str | Path | None = None,
    count: int = 20,
    seed: int = 0,
    bins_only: bool = False,
    waivers: str | Path | None = None,
    output: str | Path | None = None,
) -> CoverageReport:
    """Runs `count` random programs, and directed tests for the bins that those leave open.

    `waivers` is a file of them, besides those that come with Tilewright. The folder `output` gets the page.
    """
    if count < 0 or seed < 0:
        raise InputError(f"the count and the seed start at 0, and are {count} and {seed}")
    machine = load_machine(arch, settings=settings, spec=spec)
    excuses = [*read_waivers(SHIPPED_WAIVERS), *(read_waivers(waivers) if waivers else ())]
    if output:
        write_folder(Path(output), {})
        reserve(Path(output, PAGE_FILE))
    campaign = Campaign(machine, seed)
    code = [] if bins_only else _count_code(campaign, count, seed)
    with Recording(machine, seed=seed) as simulation:
        if bins_only:
            _run_short_tests(campaign, simulation, count)
        log.info("Running the long tests")
        campaign.run(simulation, campaign.directed_tests(long=True))
    report = make_report(campaign, code, excuses)
    if output:
        write_bytes(Path(output, PAGE_FILE), markdown(report).encode())
    return report


def make_report(campaign: Campaign, code: Sequence[Point], waivers: Sequence[Waiver]) -> CoverageReport:
    points = [*(Point("bin", b.group, b.name, b in campaign.hit) for b in campaign.model.bins), *code]
    waived, uses = apply_waivers(waivers, points)
    return CoverageReport(
        campaign.model.machine.arch.name,
        campaign.seed,
        campaign.tests,
        campaign.cycles,
        tally(points, waived),
        [point for point in points if not point.hit and point not in waived],
        uses,
        campaign.mismatches,
    )


def _run_short_tests(campaign: Campaign, simulation: Recording, count: int) -> None:
    log.info("Running random tests, and then directed ones")
    campaign.run(simulation, campaign.random_tests(count))
    campaign.run(simulation, campaign.directed_tests(long=False))


def _count_code(campaign: Campaign, count: int, seed: int) -> list[Point]:
    machine = campaign.model.machine
    verilog = accelerator_verilog(machine)
    build = coverage_build(machine, verilog)
    with temporary_folder("coverage") as folder:
        data = Path(folder, DATA_FILE)
        data.touch()  # A simulator that fails may write none.
        with Recording(machine, build=build, seed=seed, keep={DATA_FILE: data}) as simulation:
            _run_short_tests(campaign, simulation, count)
            campaign.run(simulation, campaign.wide_tests(_WIDE_TESTS))
        with data.open(encoding="utf-8") as records:
            return list(read_points(records, verilog))
