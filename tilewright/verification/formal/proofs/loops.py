"""The loop stack, and the sequencer's use of it."""

from amaranth import Mux, Signal

from tilewright.hw.sequencer.loops import LoopStack
from tilewright.hw.sequencer.unit import Sequencer
from tilewright.isa.machine import Machine
from tilewright.verification.formal.harness import Harness, implies, moves

#: The assumptions of the stack's proof, which are rules in the sequencer's.
_COUNTED = "a loop that is pushed has a count of at least 1"
_ADVANCED = "the stack advances only at a loop's end, and never with a push"


def loop_stack(h: Harness, machine: Machine) -> None:
    depth = machine.limits.loop_depth
    bits = max(spec.fields["count"].bits for spec in machine.instructions.values() if spec.action == "loop")
    stack = LoopStack(depth=depth, count_bits=bits)
    probe, push, layout = h.mount("stack", stack), stack.push, stack.push.payload.shape()
    h.assume(_COUNTED, implies(push.valid, push.p.count != 0))
    h.assume(_ADVANCED, implies(stack.advance, stack.at_end & ~push.valid))
    pops = stack.advance & ~stack.repeats
    level = h.count("open_loops", (depth + 1).bit_length(), moves(push), pops)

    # One loop, which the solver picks, is followed from its push to its pop.
    loop, its_level = Signal(layout, name="followed"), Signal.like(level, name="its_level")
    picked = moves(push) & (its_level == 0) & h.free("pick")
    innermost = h.wire("innermost", its_level.any() & (its_level == level))
    done = h.count("iterations_done", bits, innermost & stack.advance, clear=picked)
    with h.m.If(picked):
        h.m.d.sync += [loop.eq(push.payload), its_level.eq(level + 1)]
    with h.m.Elif(innermost & pops):
        h.m.d.sync += its_level.eq(0)

    h.rule("it takes a loop just when fewer than `loop_depth` are open", push.ready == (level < depth))
    h.rule("there is no end without a loop", implies(stack.at_end, level != 0))
    h.rule(
        "the innermost loop keeps its start and end, whatever ran inside it",
        implies(innermost, (stack.start == loop.start) & (stack.at_end == (stack.position == loop.end))),
    )
    h.rule(
        "a loop runs exactly `count` times, and an empty one does not repeat",
        implies(innermost, stack.repeats == ((done + 1 != loop.count) & (loop.start != loop.end))),
    )

    stored = layout(
        h.wire("stored", Mux(innermost, probe.signal("inner"), probe.part("outer").row(its_level)))
    )
    h.lemma("`level` is exact", (probe.signal("level") == level) & (level <= depth) & (its_level <= level))
    h.lemma(
        "the followed loop is intact",
        implies(
            its_level,
            (stored.start == loop.start)
            & (stored.end == loop.end)
            & (stored.count + done == loop.count)
            & stored.count.any(),
        ),
    )
    h.cover("a full stack refuses a loop", push.valid & ~push.ready)
    h.cover("a loop ends after 3 iterations", innermost & pops & (done == 2))
    if depth > 1:
        h.cover(
            "a loop repeats after one inside it", innermost & stack.advance & stack.repeats & h.past(pops)
        )
    h.reach = max(depth + 2, 7)


def loop_fault(h: Harness, machine: Machine) -> None:
    sequencer = Sequencer(machine)
    # The rules hold for any words, registers, range checks and stack; `loop_stack` says when that is full.
    probe = h.mount("sequencer", sequencer, without=("fetcher", "bounds", "scalars", "loops"))
    stack, fetcher, bounds = sequencer._loops, sequencer._fetcher, sequencer._bounds
    push = stack.push
    h.rule(_COUNTED, implies(push.valid, push.p.count != 0))
    h.rule(_ADVANCED, implies(stack.advance, stack.at_end & ~push.valid))
    h.rule(
        "a loop's end jumps to its start just when it repeats",
        implies(stack.advance, (fetcher.jump == stack.repeats) & (fetcher.target == stack.start)),
    )
    h.rule(
        "no instruction is begun at a loop's end",
        implies(probe.in_state("header") & stack.at_end, stack.advance & ~fetcher.word.ready),
    )

    is_loop = h.wire("is_loop", sequencer._is("loop"))
    opens = is_loop & (push.p.count != 0)
    h.rule("each loop with a count is pushed, and nothing else", moves(push) == (sequencer.issued & opens))
    h.rule(
        "a loop with a count of 0 jumps to its end",
        implies(sequencer.issued & is_loop & ~opens, fetcher.jump & (fetcher.target == push.p.end)),
    )
    # Other faults and the instruction's tokens come first.
    held = sequencer._decoder.illegal() | bounds.busy | bounds.beyond_sram | bounds.beyond_segment
    held |= (sequencer._header.wait & ~sequencer.events.available).any()
    too_deep = h.flag("too_deep", probe.in_state("issue") & ~held & opens & ~push.ready)
    faulted = sequencer.fault == machine.faults["loop_depth"].code
    h.rule("the fault is `loop_depth` just when a loop has met a full stack", faulted == too_deep)
    h.rule("a fault stops the sequencer", implies(sequencer.fault, sequencer.stopped))
    kind = sequencer._kind
    h.lemma("an instruction is of one kind", (kind & (kind - 1)) == 0)

    h.cover("a loop meets a full stack", faulted)
    h.cover("a loop repeats", stack.advance & fetcher.jump)
    h.cover("a loop is skipped", sequencer.issued & is_loop & ~opens)
    words = max(spec.words for spec in machine.instructions.values() if spec.action == "loop")
    h.induction, h.reach = 4, words + 5
