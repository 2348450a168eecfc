"""Synthesises the designs that lack a run, measures short programs on their gates, and fits the estimates."""

import argparse
import json
import logging
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from tilewright.analysis.silicon.designs import CHECKED_IN_SILICON, FITTED, Design
from tilewright.analysis.silicon.runs import PROGRAMS, Run, measure_design, read_runs, write_runs
from tilewright.asic.estimate import MODEL_PATH
from tilewright.asic.technology import default_technology
from tilewright.asic.terms import EVENTS, Terms, by_term, energy_terms, largest_of, logic_terms, total_of
from tilewright.files import write_bytes
from tilewright.fpga.errors import FlowError
from tilewright.isa.errors import InputError
from tilewright.workers.run import run_tasks
from tilewright.workers.task import Task


def fit_blocks(samples: Sequence[tuple[Terms, Mapping[str, float]]]) -> Terms:
    """The cost of one of each term, from each block's cost. None is negative, so larger is never cheaper."""
    from scipy.optimize import nnls

    weights = {}
    for block in sorted({block for terms, _ in samples for block in terms}):
        present = [(terms[block], costs) for terms, costs in samples if block in terms]
        # An error counts by its share of the whole.
        totals = np.array([sum(costs.values()) for _, costs in present])
        amounts = np.array([list(terms.values()) for terms, _ in present], float) / totals[:, None]
        solution, _ = nnls(amounts, np.array([costs.get(block, 0) for _, costs in present]) / totals)
        weights[block] = {name: float(f"{x:.5g}") for name, x in zip(present[0][0], solution, strict=True)}
    return weights


def fit(runs: Mapping[str, Run]) -> dict[str, Terms]:
    terms = {design: logic_terms(design.machine()) for design in (*FITTED, *CHECKED_IN_SILICON)}
    area = fit_blocks([(terms[design], runs[design.name]["blocks"]) for design in FITTED])
    samples = [_events(design, area, runs, name) for design in FITTED for name in PROGRAMS]
    return {"mm2_per_term": area, "pj_per_term": fit_blocks(samples), "largest": largest_of(terms.values())}


def errors(
    model: Mapping[str, Terms], runs: Mapping[str, Run], design: Design
) -> tuple[float, dict[str, float]]:
    """By what share the estimate misses the logic's area, and each program's energy on the chip."""
    area, run = model["mm2_per_term"], runs[design.name]
    energies = {name: _events(design, area, runs, name) for name in run["programs"]}
    return total_of(area, logic_terms(design.machine())) / sum(run["blocks"].values()) - 1, {
        name: total_of(model["pj_per_term"], events) / sum(pj.values()) - 1
        for name, (events, pj) in energies.items()
    }


def _events(
    design: Design, area: Terms, runs: Mapping[str, Run], program: str
) -> tuple[Terms, Mapping[str, float]]:
    machine, measured = design.machine(), runs[design.name]["programs"][program]
    counters = dict(zip(EVENTS, measured["counters"], strict=True))
    mm2 = by_term(area, logic_terms(machine))
    return energy_terms(machine, mm2, counters, default_technology()), measured["pj"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("liberty", type=Path, help="the sky130 hd library at the typical corner")
    parser.add_argument("--all", action="store_true", help="synthesise every design, as when the RTL changed")
    parser.add_argument(
        "--folder", type=Path, default=Path("build/silicon"), help="where the journal is kept"
    )
    parser.add_argument("--jobs", type=int, help="syntheses at a time; one for each core by default")
    options = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    designs = (*FITTED, *CHECKED_IN_SILICON)
    try:
        runs, shared = {} if options.all else read_runs(), {"liberty": str(options.liberty.absolute())}
        missing = [design for design in designs if design.name not in runs]
        tasks = [
            Task(d.name, measure_design, shared | {"design": d}, weight=d.machine().arch.macs)
            for d in missing
        ]
        results = run_tasks(tasks, options.folder, jobs=options.jobs, resume=True)
        if failures := [f"{result.name}: {result.error}" for result in results if result.error]:
            raise FlowError("\n".join(failures))
        runs |= {result.name: result.value for result in results}
        write_runs({design.name: runs[design.name] for design in designs})
        model = fit(runs)
        write_bytes(MODEL_PATH, json.dumps({"version": 1, **model}, indent=2).encode() + b"\n")
    except (InputError, FlowError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1 if isinstance(error, FlowError) else 2
    for design in designs:
        area, energies = errors(model, runs, design)
        worst = max((miss for name, miss in energies.items() if name not in PROGRAMS), key=abs)
        role, mm2 = "fitted" if design in FITTED else "held out", sum(runs[design.name]["blocks"].values())
        print(
            f"{mm2:5.2f} mm2 {area:+6.1%}  held-out programs' energy {worst:+6.1%}  {role:8}  {design.name}"
        )
    return 0


if __name__ == "__main__":
    sys.exit(main())
