"""Cycle counts on `g2`, from the RTL's counters."""

from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path

from benchmarks.tables import table
from benchmarks.vela import PEERS, vela_cycles
from benchmarks.workloads import HAND_WRITTEN_GEMM, workload_path
from tilewright import api
from tilewright.compiler.options import Options
from tilewright.isa.machine import Machine
from tilewright.report import Report
from tilewright.verification.regress.baseline import PACKAGED, read_baseline, slowdown
from tilewright.verification.regress.workloads import GEMM, NETWORKS, OPERATORS


def verified(path: Path, disable: tuple[str, ...] = (), machine: Machine | None = None) -> Report:
    """A count is worth printing only if the result is right."""
    verification = api.verify(path, machine, disable=disable, waveform=False)
    if not verification.match or verification.report.host_ops or verification.report.fault:
        raise SystemExit(f"{path}: {verification.mismatch or verification.report.fault or 'ran on the host'}")
    return verification.report


def _in_tier(name: str) -> str:
    return f"{'network' if name in NETWORKS else 'operator'}/{name}"


def regression(name: str, cycles: int) -> str | None:
    """What is wrong with a workload's cycle count on `g2`, if anything."""
    before = read_baseline(PACKAGED).cycles(api.load_machine("g2"), _in_tier(name))
    assert before is not None, f"{name} has no baseline"
    problem = slowdown(_in_tier(name), cycles, before)
    return problem and f"{problem}; if that is meant, run `python -m benchmarks cycles --update-baseline`"


def against_peers(folder: Path, update_baseline: bool) -> Iterator[str]:
    rows, measured = [], {}
    for name in (*NETWORKS, *OPERATORS):
        path = workload_path(name, folder)
        report = verified(path)
        measured[name] = report.cycles or 0
        utilisation = f"{report.utilization:.1%}" if report.macs else ""
        rows.append([name, report.cycles, utilisation, *(vela_cycles(path, peer) for peer in PEERS)])
    yield table(["Work", "`g2`, RTL cycles", "Utilisation", *(f"{peer}, estimate" for peer in PEERS)], rows)

    machine = api.load_machine()
    arch = machine.arch
    yield (
        f"The estimates are by Arm's compiler, Vela {version('ethos-u-vela')}. The U55 has far less SRAM of "
        f"its own than the {arch.sram_bytes // 1024} KiB of `g2`, and keeps tensors in the system's. "
        f"Beside its {arch.macs} MACs, `g2` has 32-bit multipliers: {arch.drain_lanes} in the drain and two "
        f"in each of {arch.vector_lanes} vector lanes. The U85 has two wider memory ports."
    )
    by_hand = verified(HAND_WRITTEN_GEMM).cycles or 0
    yield (
        f"`examples/asm/gemm.s`, written by hand, takes {by_hand:,} cycles; the compiled GEMM runs at "
        f"{by_hand / measured[GEMM]:.1%} of its speed."
    )
    if update_baseline:
        baseline = read_baseline(PACKAGED)
        baseline.record(machine, {_in_tier(name): cycles for name, cycles in measured.items()})
        baseline.write(PACKAGED)
    yield from filter(None, (regression(name, cycles) for name, cycles in measured.items()))


def optimisation_gains(folder: Path) -> Iterator[str]:
    """The networks run on the RTL; the two large operators would take an hour there."""
    paths = {name: workload_path(name, folder) for name in (*NETWORKS, *list(OPERATORS)[:2])}

    def cycles(name: str, *disable: str) -> int:
        path = paths[name]
        report = verified(path, disable) if name in NETWORKS else api.run(path, on="cycle", disable=disable)
        return report.cycles or 0

    best = {name: cycles(name) for name in paths}
    rows = [
        [f"`{option}`", *(f"{cycles(name, option) / best[name] - 1:+.1%}" for name in paths)]
        for option in Options.names()
        if option not in ("compression", "sharding", "unrolling", "pipelining", "interchange", "splitting")
    ]
    yield table(
        ["Cycles without", *(name if name in NETWORKS else f"{name} (cycle model)" for name in paths)], rows
    )
