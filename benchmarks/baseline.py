"""The committed cycle counts on `g2`, which the tests hold every change to."""

import json
from collections.abc import Mapping
from pathlib import Path

from benchmarks.workloads import NETWORKS

PATH = Path(__file__).with_name("baseline.json")
NETWORK_ALLOWANCE, OPERATOR_ALLOWANCE = 0.05, 0.03


def regression(name: str, cycles: int) -> str | None:
    """What is wrong with a workload's cycle count, if anything."""
    before = json.loads(PATH.read_text())[name]
    allowance = NETWORK_ALLOWANCE if name in NETWORKS else OPERATOR_ALLOWANCE
    if cycles <= before * (1 + allowance):
        return None
    return (
        f"{name} takes {cycles} cycles, {cycles / before - 1:.1%} more than its baseline of {before}; "
        "if that is meant, run `python -m benchmarks cycles --update-baseline`"
    )


def update(cycles: Mapping[str, int]) -> None:
    PATH.write_text(json.dumps(cycles, indent=2) + "\n")
