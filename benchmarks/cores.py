"""Networks on `g3`, and the GEMM on each generation: `python -m benchmarks.cores [networks] [gemm]`."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from benchmarks.resnets import MODELS
from benchmarks.tables import table
from benchmarks.workloads import HAND_WRITTEN_INT32_GEMMS, PTO_GEMM, PTO_GEMM_DIMS, workload_path
from examples import resnet
from tilewright import api
from tilewright.isa.errors import InputError
from tilewright.isa.machine import Machine
from tilewright.report import Report
from tilewright.verification.regress.workloads import NETWORKS, REFERENCE_CONVOLUTION

CONVOLUTION_UTILISATION, GEMM_UTILISATION, GEMM_SPEED = 0.90, 0.85, 0.98
RESNET_CYCLES = 1_200_000
MODEL_ERROR = 0.03


def _verified(path: Path, machine: Machine, **arguments: Any) -> Report:
    """A count is worth printing only if the result is right."""
    verification = api.verify(path, machine, waveform=False, **arguments)
    if not verification.match or verification.report.fault:
        raise SystemExit(
            f"{path} on {machine.arch.name}: {verification.mismatch or verification.report.fault}"
        )
    return verification.report


def _misses(targets: dict[str, bool]) -> Iterator[str]:
    return (f"Missed: {target}." for target, is_met in targets.items() if not is_met)


def networks(folder: Path, resnet_path: Path | None = None) -> Iterator[str]:
    g3, one_core = api.load_machine("g3"), api.load_machine("g3", settings=["cores=1"])
    images, resnet_name = resnet.synthetic_images(), "ResNet-18, int8"
    paths = {name: workload_path(name, folder) for name in (*NETWORKS, REFERENCE_CONVOLUTION)}
    paths[resnet_name] = resnet_path or resnet.build(MODELS[0], images, folder)[0]
    rows, targets = [], {}
    for name, path in paths.items():
        report = _verified(path, g3, inputs=images[:1] if name == resnet_name else None)
        cycles, utilisation = report.cycles or 0, report.utilization or 0
        modelled, alone = (api.run(path, machine, on="cycle").cycles or 0 for machine in (g3, one_core))
        error, host = modelled / cycles - 1, ", ".join(report.host_ops)
        rows.append(
            [
                name,
                cycles,
                f"{utilisation:.1%}",
                modelled,
                f"{error:+.2%}",
                alone,
                f"{alone / cycles:.2f}x",
                host,
            ]
        )
        targets[f"the cycle model within {MODEL_ERROR:.0%} on {name}"] = abs(error) <= MODEL_ERROR
        if name == REFERENCE_CONVOLUTION:
            targets[f"{CONVOLUTION_UTILISATION:.0%} on the {name}"] = utilisation >= CONVOLUTION_UTILISATION
        if name == resnet_name:
            targets[f"{RESNET_CYCLES:,} cycles for {name}"] = cycles <= RESNET_CYCLES
    heading = ["Work", "`g3`, RTL cycles", "Utilisation", "Cycle model", "Its error"]
    yield table([*heading, "`--set cores=1`, cycle model", "Gain", "On the host"], rows)
    yield from _misses(targets)


def gemms() -> Iterator[str]:
    a, b = np.random.default_rng(0).integers(-128, 128, (2, 512, 512), np.int8)
    expected = a.astype(float) @ b.astype(float)
    rows, targets = [], {}
    for name, path in HAND_WRITTEN_INT32_GEMMS.items():
        machine = api.load_machine(name)
        compiled = _verified(PTO_GEMM, machine, inputs=[a, b], dims=PTO_GEMM_DIMS)
        by_hand = _verified(path, machine, inputs=[a, b])
        if not all(np.array_equal(report.outputs["c"], expected) for report in (compiled, by_hand)):
            raise SystemExit(f"a GEMM on {name} differs from NumPy's")
        speed, utilisation = (by_hand.cycles or 0) / (compiled.cycles or 1), compiled.utilization or 0
        rows.append([f"`{name}`", compiled.cycles, f"{utilisation:.1%}", by_hand.cycles, f"{speed:.1%}"])
        targets[f"{GEMM_SPEED:.0%} of the hand-written speed on {name}"] = speed >= GEMM_SPEED
        targets[f"{GEMM_UTILISATION:.0%} utilisation on {name}"] = utilisation >= GEMM_UTILISATION
    heading = [
        "`gemm.pto`, 512x512x512",
        "Compiled, RTL cycles",
        "Utilisation",
        "By hand, RTL cycles",
        "Speed",
    ]
    yield table(heading, rows)
    yield from _misses(targets)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cores", description=__doc__)
    parser.add_argument("tables", nargs="*", help="networks, gemm; both by default")
    parser.add_argument("--resnet", type=Path, help="an int8 ResNet-18 that examples/resnet.py has made")
    arguments = parser.parse_args()
    with TemporaryDirectory() as folder:
        tables = {"networks": networks(Path(folder), arguments.resnet), "gemm": gemms()}
        if unknown := set(arguments.tables) - tables.keys():
            parser.error(f"there is no table {', '.join(sorted(unknown))}")
        try:
            for name in arguments.tables or tables:
                for paragraph in tables[name]:
                    print(paragraph, end="\n\n", flush=True)
        except InputError as error:
            parser.exit(2, f"error: {error}\n")


if __name__ == "__main__":
    main()
