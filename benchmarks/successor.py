"""`g4` beside `g2`, from the RTL's counters."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.area import against
from benchmarks.cycles import verified
from benchmarks.tables import table
from benchmarks.workloads import network_path
from tilewright import api
from tilewright.verification.fuzz.networks.builder import with_random_weights
from tilewright.verification.regress.workloads import NETWORKS

MEMORIES = "", "flash.bytes_per_cycle=1 flash.latency=64", "memory.latency=200"


def networks(folder: Path) -> Iterator[str]:
    paths = {name: network_path(name) for name in NETWORKS}
    paths["vww_96_int8, dense random weights"] = dense = folder / "dense.tflite"
    dense.write_bytes(with_random_weights(paths["vww_96_int8"].read_bytes()))
    machines = [api.load_machine("g4", settings=text.split()) for text in MEMORIES]
    rows = []
    for name, path in paths.items():
        modelled = [api.run(path, machine, on="cycle") for machine in (*machines, api.load_machine("g2"))]
        counts = [
            against(report.cycles or 0, verified(path, machine=machine).cycles or 0)
            for report, machine in zip(modelled, machines, strict=False)
        ]
        energies = (report.estimate and report.estimate.energy for report in (modelled[0], modelled[-1]))
        rows.append([name, *counts, *(f"{energy.uj:.0f}" for energy in energies if energy)])
    heads = "`g4`, RTL cycles (the cycle model's error)", "As measured", "With flash", "At a latency of 200"
    yield table([*heads, "µJ", "µJ on `g2`"], rows)
