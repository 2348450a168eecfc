"""Blockwise attention on `g2f` against the unfused program, from the RTL's counters."""

import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.tables import table
from tilewright import api
from tilewright.compiler.options import Options
from tilewright.compiler.plan.residency import granule_bytes, plan_memory
from tilewright.compiler.plan.stages import make_stages
from tilewright.isa.machine import Machine
from tilewright.sources.pto_program import PtoProgram

EXAMPLES = Path(__file__).parent.parent / "examples" / "pto"
LENGTH, DEPTH = 512, 64


def memory_needs(machine: Machine, length: int) -> tuple[int, int]:
    """The most bytes of tensors in the scratchpad at once, and the bytes of external scratch memory."""
    variant = PtoProgram.read(EXAMPLES / "attention.pto").bind({"S": length, "D": DEPTH})
    plan = plan_memory(make_stages(variant.compilation(machine).tensor, fuse=True), machine, Options())
    return int(plan.occupied.sum(axis=1).max()) * granule_bytes(machine.arch), plan.scratch_bytes


def attention() -> Iterator[str]:
    machine, rows = api.load_machine("g2f"), []
    inputs = list(np.random.default_rng(0).normal(size=(3, LENGTH, DEPTH)).astype(np.float16))
    for name in ("attention.pto", "attention_unfused.pto"):
        (wanted,) = api.run(EXAMPLES / name, on="pto", inputs=inputs).outputs.values()
        report = api.run(EXAMPLES / name, machine, on="verilator", inputs=inputs, allow_host=False)
        if report.fault or [x.tobytes() for x in report.outputs.values()] != [wanted.tobytes()]:
            raise SystemExit(f"{name}: {report.fault or 'the RTL differs from the interpreter'}")
        moved = report.counters["load_bytes"] + report.counters["store_bytes"]
        rows.append([f"`{name}`", report.cycles, moved // 1024])
    yield table([f"S {LENGTH}, D {DEPTH}", "`g2f`, RTL cycles", "KiB loaded and stored"], rows)

    rows = []
    for length in (LENGTH, 10 * LENGTH):
        start = time.perf_counter()
        sizes = memory_needs(machine, length)
        rows.append([length, *(size // 1024 for size in sizes), f"{time.perf_counter() - start:.2f}"])
    yield table(
        ["S", "KiB of tensors in SRAM, at most", "KiB of external scratch", "Seconds to compile"], rows
    )


if __name__ == "__main__":
    print(*attention(), sep="\n\n")
