"""Checks machines on the RTL and by synthesis."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

from tilewright.analysis.exploration.area_synthesis import synthesised_area
from tilewright.analysis.exploration.budget import Budget, in_words
from tilewright.analysis.exploration.point import Confirmation, Point
from tilewright.analysis.exploration.timing import INPUT_SEED
from tilewright.analysis.exploration.trials import Trials
from tilewright.files import read_bytes
from tilewright.fpga.board.description import load_board
from tilewright.fpga.errors import FlowError
from tilewright.fpga.fit import Resources
from tilewright.fpga.tools import find_tool
from tilewright.isa.errors import InputError
from tilewright.isa.machine import Machine
from tilewright.sim.tools import find_simulator
from tilewright.verification.regress.execution import run_test
from tilewright.workers.run import Workers
from tilewright.workers.task import Result, Task

_SIMULATOR, _BOARD_FILE, _SPEC_FILE = "verilator", "board.yaml", "spec.yaml"


def require_tools() -> None:
    find_simulator(_SIMULATOR)
    find_tool("yosys")


def confirmed(workers: Workers, trials: Trials, points: Sequence[Point], budget: Budget) -> list[Point]:
    results = iter(workers.run([task for point in points for task in _tasks(trials, point)], _describe))
    found = []
    for point in points:
        synthesis, runs = next(results), {model: next(results) for model in trials.models}
        problems = [f"{model}: {problem}" for model, run in runs.items() if (problem := _problem(run))]
        problems += [f"synthesis: {synthesis.error}"] if synthesis.error else []
        area = None if synthesis.error else Resources(**synthesis.value)
        if area and budget.allows(point.area) and not budget.allows(area):
            problems.append(f"synthesis: {in_words(asdict(area))} are over the budget of {budget}")
        cycles = {model: run.value["cycles"] for model, run in runs.items() if not _problem(run)}
        found.append(replace(point, confirmation=Confirmation(cycles, area, tuple(problems))))
    return found


def synthesise(folder: Path, machine: Machine, clock_mhz: float | None) -> dict[str, int]:
    """On a worker. With a clock, it is for the board whose description is in `folder`."""
    board = None if clock_mhz is None else load_board(folder / _BOARD_FILE, clock_mhz=clock_mhz)
    try:
        return asdict(synthesised_area(machine, folder / "synthesis", board))
    except FlowError as error:
        raise InputError(str(error)) from None


def _tasks(trials: Trials, point: Point) -> list[Task]:
    machine, board, spec = trials.family.machine(point.sizes), trials.board, trials.family.spec
    described = {_BOARD_FILE: board.description.model_dump_json(exclude_none=True).encode()} if board else {}
    arguments = {"machine": machine, "clock_mhz": board and board.clock_mhz}
    tasks = [Task(f"{point.name}/synthesis", synthesise, arguments, described, point.area.luts)]
    shared = {"machine": machine, "simulator": _SIMULATOR, "seed": INPUT_SEED, "rtl": None}
    shared |= {"spec": spec and _SPEC_FILE}
    for name, model in trials.models.items():
        files = {**model.files, **({_SPEC_FILE: read_bytes(spec)} if spec else {})}
        tasks.append(Task(f"{point.name}/rtl/{name}", run_test, shared | {"recipe": model.recipe}, files))
    return tasks


def _problem(run: Result) -> str | None:
    problem = run.error or run.value["reason"]
    return problem and problem + (f"\n  the reproducer is in {run.kept}" if run.kept else "")


def _describe(result: Result) -> str:
    if result.error:
        return "ERROR"
    if "result" not in result.value:
        return in_words(result.value)
    return f"{result.value['result']}, {result.value['cycles']:,} cycles"
