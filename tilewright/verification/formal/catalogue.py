"""The proofs, by name."""

from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from functools import partial

from tilewright.hw.queue import peer_fields, queue_units
from tilewright.isa.errors import InputError
from tilewright.isa.machine import Machine
from tilewright.verification.formal.harness import Harness
from tilewright.verification.formal.proofs import (
    axi_lite,
    axi_manager,
    banks,
    bursts,
    bus_arbiter,
    events,
    loops,
    queues,
    unpacking,
)

Proof = Callable[[Harness, Machine], None]


def proofs_of(machine: Machine) -> dict[str, Proof]:
    """Those of the parts that the machine has."""
    return {
        "axi_reads": axi_manager.axi_reads,
        "axi_writes": axi_manager.axi_writes,
        "axi_lite": axi_lite.axi_lite,
        "fetch_bursts": bursts.fetch_bursts,
        "load_bursts": bursts.load_bursts,
        "store_bursts": bursts.store_bursts,
        **({"unpack": unpacking.unpack} if machine.arch.unpacks else {}),
        "bank_arbiter": banks.bank_arbiter,
        **({"bus_arbiter": bus_arbiter.bus_arbiter} if machine.arch.cores > 1 else {}),
        "backlog": queues.backlog,
        # Queues differ only where they also carry tokens between cores.
        **{
            f"{unit}_queue" if peer_fields(machine, unit) else "queue": partial(queues.queue, unit=unit)
            for unit in queue_units(machine)
        },
        "events": events.events,
        "loop_stack": loops.loop_stack,
        "loop_fault": loops.loop_fault,
    }


def select(machine: Machine, patterns: Sequence[str]) -> dict[str, Proof]:
    """Those that a name or a shell pattern matches, or all if there is none."""
    proofs = proofs_of(machine)
    chosen: dict[str, Proof] = {}
    for pattern in patterns or ["*"]:
        wanted = pattern.lower().replace("-", "_")
        found = {name: proof for name, proof in proofs.items() if fnmatchcase(name, wanted)}
        if not found and fnmatchcase("bus_arbiter", wanted):
            raise InputError(
                f"{machine.arch.name} has one core and so no bus arbiter; try --arch g3 or --set cores=2"
            )
        if not found:
            raise InputError(f"there is no proof '{pattern}'; there are {', '.join(proofs)}")
        chosen |= found
    return chosen
