"""The queue in front of a unit."""

from dataclasses import replace
from typing import Any

from amaranth import Cat, Mux, Value

from tilewright.hw.queue import Queue, peer_fields
from tilewright.isa.machine import Machine
from tilewright.isa.pipeline import MAX_STARTED
from tilewright.verification.formal.harness import Harness, implies, moves
from tilewright.verification.formal.order import Followed, fifo_item

#: A deeper queue fills too late for a trace.
_DEEPEST_COVER = 16


def queue(h: Harness, machine: Machine, unit: str) -> None:
    # A queue only carries a command, and without instructions that is just an opcode: far less to solve.
    port, depth = Queue(replace(machine, instructions={}), unit), machine.limits.queue_depth
    probe, events, layout = h.mount("queue", port), port.events, port.dispatch.payload.shape()
    starts, syncs = moves(port.command), port.retire & ~port.unit_retire
    leaves = h.wire("leaves", starts | syncs)
    waiting = Followed(
        h,
        "waiting",
        port.dispatch.payload.as_value(),
        enters=moves(port.dispatch),
        leaves=leaves,
        capacity=depth,
    )
    entry = layout(waiting.item)
    record = Cat(entry.pc, entry.signal)
    running = Followed(
        h, "running", record, enters=starts, leaves=port.unit_retire, capacity=MAX_STARTED, pick=waiting.due
    )
    waiting.lies_in(port.level, fifo_item(h, probe.part("waiting"), waiting.ahead, registered=True))
    running.lies_in(probe.part("started").component.level, fifo_item(h, probe.part("started"), running.ahead))
    h.assume("a unit retires only what it has started", implies(port.unit_retire, running.count.any()))

    h.rule("it takes an instruction just when it has room", port.dispatch.ready == (waiting.count < depth))
    h.rule("`level` and `busy` are exact", (port.level == waiting.count) & (port.busy == running.count.any()))
    h.rule("it never overflows", (waiting.count <= depth) & (running.count <= MAX_STARTED))
    h.rule(
        "only a dispatched instruction starts, one at a time",
        implies(port.command.valid | syncs, waiting.count.any()) & ~(starts & syncs),
    )
    h.rule(
        "instructions start in order and unchanged",
        implies(
            waiting.due & port.command.valid,
            ~entry.sync & (port.command.payload == entry.command) & (port.waiting_pc == entry.pc),
        ),
    )
    h.rule("a sync waits for an idle unit", implies(waiting.due & syncs, entry.sync & ~running.count.any()))

    has_tokens = (entry.wait & ~events.available) == 0
    if "from_cores" in layout.members:
        has_tokens &= (entry.from_cores & ~port.peers.available) == 0
        _takes(h, port.peers, entry.from_cores, waiting.due, syncs)
    _takes(h, events, entry.wait, waiting.due, leaves)
    h.rule(
        "a head starts only with all its tokens",
        implies(waiting.due & (port.command.valid | syncs), has_tokens),
    )
    h.rule(
        "a head with its tokens is offered from the second cycle after its dispatch",
        implies(
            waiting.due & h.past(waiting.inside) & has_tokens,
            Mux(entry.sync, syncs | running.count.any(), port.command.valid | (running.count == MAX_STARTED)),
        ),
    )

    running_pc, signal = running.item[: len(entry.pc)], running.item[len(entry.pc) :]
    retires, synced = running.due & port.unit_retire, waiting.due & syncs
    h.rule(
        "instructions retire in order",
        implies(running.due, port.running_pc == running_pc) & implies(port.unit_retire, port.retire),
    )
    _gives(h, events.give, Mux(retires, signal, entry.signal), retires | synced, port.retire)
    if "to_cores" in layout.members:
        _gives(h, port.peers.give, entry.to_cores, synced, syncs)

    h.cover("a head starts after waiting for a token", waiting.due & starts & h.past(port.event_stall))
    h.cover("an instruction signals while the next runs", h.past(retires) & events.give.any() & port.busy)
    h.cover("a sync signals", h.past(synced) & events.give.any())
    h.reach = 8
    if peer_fields(machine, unit):
        h.cover("a token passes between cores", port.peers.take.any() | port.peers.give.any())
    else:
        deepest = min(depth, _DEEPEST_COVER)
        h.cover(f"it holds {deepest} instructions", port.level == deepest)
        h.reach = max(h.reach, deepest + 1)


def _takes(h: Harness, port: Any, wanted: Value, due: Value, leaves: Value) -> None:
    h.rule("a token is taken only if it is available", (port.take & ~port.available) == 0)
    h.rule(
        "a head takes exactly its tokens, as it starts",
        Mux(leaves, implies(due, port.take == wanted), port.take == 0),
    )


def _gives(h: Harness, given: Value, tokens: Value, followed_retires: Value, any_retires: Value) -> None:
    h.rule(
        "a retirement gives exactly its tokens, in the next cycle",
        implies(h.past(followed_retires), given == h.past(tokens)),
    )
    h.rule("no token is given without a retirement", implies(given, h.past(any_retires)))
