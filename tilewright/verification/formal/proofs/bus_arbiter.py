"""The cores' turns on the bus."""

from collections.abc import Sequence
from typing import Any

from amaranth import Cat, Mux, Value

from tilewright.hw.arbiter import BusArbiter
from tilewright.isa.machine import Machine
from tilewright.verification.formal.harness import Harness, implies, moves
from tilewright.verification.formal.probe import Probe


def bus_arbiter(h: Harness, machine: Machine) -> None:
    arbiter = BusArbiter(machine.arch)
    # Exclusion and fairness hold whatever these FIFOs say.
    probe = h.mount("arbiter", arbiter, without=("fetch_bursts", "load_bursts", "store_bursts", "unanswered"))
    for name in ("fetch", "load", "store"):
        shared, cores = getattr(arbiter.shared, name), [getattr(core, name) for core in arbiter.cores]
        _turns(h, name, shared.request, [core.request for core in cores], probe.part(f"{name}_turns"))
        words = Cat(core.beat.ready if name == "store" else core.beat.valid for core in cores)
        h.rule("a word is to or from one core at most", _at_most_one(words))
    h.rule(
        "a write response is for one core at most",
        _at_most_one(Cat(core.store.response for core in arbiter.cores)),
    )
    h.reach = machine.arch.cores + 3


def _at_most_one(bits: Value) -> Value:
    return (bits & (bits - 1)) == 0


def _turns(h: Harness, name: str, shared: Any, requests: Sequence[Any], turns: Probe) -> None:
    cores, last = len(requests), turns.signal("last")
    granted = Cat(moves(request) for request in requests)
    h.rule("one core is granted at a time", _at_most_one(granted))
    h.rule("the bus takes a request just when a core is granted", moves(shared) == granted.any())
    h.lemma("`last` is a core", last < cores)
    for index, request in enumerate(requests):
        h.rule(
            "the bus gets the granted core's request",
            implies(moves(request), shared.payload == request.payload),
        )
        passed = h.count("passed", cores.bit_length(), moves(shared), clear=~request.valid | request.ready)
        h.rule("a core that keeps asking is passed at most `cores - 1` times", passed < cores)
        before_it = Mux(last < index, index - 1 - last, index + cores - 1 - last)
        h.lemma("each grant brings a core's turn nearer", passed + before_it < cores)
        h.cover(f"a {name} is granted after all other cores'", moves(request) & (passed == cores - 1))
