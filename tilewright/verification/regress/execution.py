"""Runs one test, on a worker."""

from collections.abc import Sequence
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tilewright.isa.dtypes import Array
from tilewright.isa.errors import InputError
from tilewright.isa.machine import Machine
from tilewright.verification.regress.recipe import Recipe, Step
from tilewright.workers.task import KEPT, Unfit

if TYPE_CHECKING:
    from tilewright.sim.session import Simulation


def run_test(
    folder: Path,
    machine: Machine,
    simulator: str,
    recipe: Recipe,
    seed: int,
    rtl: str | None,
    spec: str | None,
) -> dict[str, Any]:
    """Stops at the first step that fails. `rtl` and `spec` name files in `folder`, as the steps do."""
    # The client only names this function, and need not wait for these.
    from tilewright import api
    from tilewright.runtime.backends import RunOptions
    from tilewright.runtime.tensors import resolve_inputs
    from tilewright.sources import loading
    from tilewright.sources.model import Model
    from tilewright.verification.compare.flow import Request, verify_program
    from tilewright.verification.compare.reproducer import size_flags

    @cache
    def compiled(step: Step) -> Any:
        given = folder / step.inputs if step.inputs else None
        source = loading.bind(
            folder / step.source, recipe.dims, given, recipe.dtype, machine, recipe.signature
        )
        return source, api.compile(source, machine, allow_host=recipe.allow_host)

    if any(step.source.lower().endswith(".tflite") for step in recipe.steps) and not find_spec(
        "ai_edge_litert"
    ):
        raise Unfit("the tests of models need LiteRT\n  hint: pip install ai-edge-litert")
    options = RunOptions(folder / rtl if rtl else None)
    flags: list[str | Path] = [*size_flags(machine)]
    flags += ["--spec", folder / spec] if spec else []
    found: dict[str, Any] = {"cycles": 0, "host_ops": [], "tensors": 0, "instructions": 0}
    try:
        programs = [compiled(step) for step in recipe.steps]
    except InputError as refusal:
        return found | {"result": "unmapped", "reason": str(refusal).replace(f"{folder}/", "")}
    outputs: Sequence[Array] = ()
    with _simulation(machine, simulator, options.rtl) as simulation:
        for number, (step, (source, program)) in enumerate(zip(recipe.steps, programs, strict=True)):
            given = outputs if step.chained else folder / step.inputs if step.inputs else None
            request = Request(
                source.path if isinstance(source, Model) else source,
                simulator,
                options,
                keep=folder / KEPT,
                waveform=False,
                machine_flags=flags,
                dims=recipe.dims,
                dtype=recipe.dtype,
                signature=recipe.signature,
                unfused=partial(api.compile, source, machine, disable=["fusion"]),
                simulation=simulation,
            )
            step_found = verify_program(
                machine, program, resolve_inputs(program.inputs, given, seed + number), request
            )
            report = step_found.report
            found["cycles"] += report.cycles or 0
            found["host_ops"] = list(dict.fromkeys(found["host_ops"] + report.host_ops))
            found["tensors"] += step_found.tensors_compared
            found["instructions"] += step_found.instructions_compared
            if problem := step_found.mismatch or report.fault:
                place = f"step {number + 1} of {len(programs)}, {step.source}: " * (len(programs) > 1)
                return found | {
                    "result": "mismatch" if step_found.mismatch else "fault",
                    "reason": f"{place}{problem}",
                }
            outputs = list(report.outputs.values())
    if recipe.answer is not None and (answer := outputs[0].ravel().tolist()) != list(recipe.answer):
        return found | {"result": "mismatch", "reason": f"the answer is {answer}, not {list(recipe.answer)}"}
    return found | {"result": "passed", "reason": None}


def _simulation(machine: Machine, simulator: str, rtl: Path | None) -> "Simulation":
    """No test can run without a simulator, or with Verilog that does not compile or is of another machine."""
    from tilewright.isa.asm.assembler import assemble
    from tilewright.sim.session import Simulation
    from tilewright.verification.compare.check import Check

    try:
        simulation = Simulation(machine, simulator=simulator, rtl=rtl)
        if rtl:
            Check(machine, assemble(machine, machine.halt.name), [], simulation=simulation).compare(None)
    except InputError as error:
        raise Unfit(str(error)) from None
    return simulation
