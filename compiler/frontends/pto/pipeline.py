"""Compiles a verified PTO program, and reports what became of it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from tilewright.compiler.frontends.pto.lowering import Lowered, lower_program
from tilewright.compiler.frontends.pto.rule import copying
from tilewright.compiler.machine.registers import loop_heights
from tilewright.compiler.notes import Note
from tilewright.compiler.options import Options
from tilewright.compiler.pipeline import Compilation, compile_function
from tilewright.compiler.plan.stages import LONGEST_STAGE, Stage
from tilewright.isa.binary.program import Kernel, Origin, Program
from tilewright.isa.machine import Machine
from tilewright.isa.pto.operations import MOVES
from tilewright.isa.pto.syntax import NOWHERE
from tilewright.isa.pto.typed import Checked, walk


def compile_program(
    program: Checked, machine: Machine, options: Options | None = None, *, allow_host: bool = True
) -> Compilation:
    options = options or Options()
    lowered = lower_program(program, machine, options, allow_host=allow_host)
    compilation = compile_function(lowered.function, machine, options)
    notes = [*lowered.notes, *_loops(compilation, machine), *_added_copies(program, lowered, compilation)]
    notes += [*compilation.notes, *fusion_notes(program, compilation.stages)]
    # The kernels see `raw` and `pred` as plain bytes, but their callers should not.
    inputs = tuple(
        replace(info, dtype=port.value.type.dtype)
        for info, port in zip(compilation.program.inputs, program.inputs, strict=True)
    )
    return replace(
        compilation,
        program=replace(without_variables(compilation), inputs=inputs),
        notes=tuple(sorted(dict.fromkeys(notes), key=lambda note: note.line)),
    )


def _loops(compilation: Compilation, machine: Machine) -> Iterator[Note]:
    heights = loop_heights(compilation.tensor)
    for op in (op for op in compilation.tensor.ops if op.name == "loop"):
        moving = op.attributes["moving"]
        count = "a run-time count of" if op.operands or moving.steps else f"{moving.constant:,}"
        kind = "branch" if heights[op.attributes["counter"]] > machine.limits.loop_depth else "hardware"
        yield Note("loop", (op.at or NOWHERE).line, "loop", f"{kind}, {count} iterations")


def _added_copies(program: Checked, lowered: Lowered, compilation: Compilation) -> Iterator[Note]:
    """An operation that is a copy may have one for each operand; any other is the compiler's."""
    sources = {op.at: op for op in walk(program.ops)}
    allowed: dict[object, int] = {}
    for op in (op for op in walk(program.ops) if op.name in copying()):
        allowed[op.at] = allowed.get(op.at, 0) + max(len(op.operands.keys() - {"into"}), 1)
    copies = [stage.ops[0] for stage in compilation.stages if stage.ops[0].name in (*MOVES, "read", "write")]
    for copy in reversed(copies):
        allowed[copy.at] = allowed.get(copy.at, 0) - 1
        if allowed[copy.at] >= 0:
            continue
        at, moved = copy.at or NOWHERE, copy.results[0] if copy.results else copy.operands["x"]
        subject = sources[at].name if at in sources else "an input or output"
        for value in (*copy.operands.values(), *copy.results):
            if hint := lowered.zero_copy.get(value.name):
                problem = f"%{hint.operands['of'].written} must be copied for {subject} on line {at.line}"
                raise hint.at.error(
                    problem, "drop `zero_copy`, or give the value the layout that is needed there"
                )
        yield Note(
            "copy", at.line, subject, f"{moved.type.bytes:,} bytes, as {moved.dtype}{list(moved.shape)}"
        )


def without_variables(compilation: Compilation) -> Program:
    """No probe follows a tensor that changes, so `verify` sees one only if it leaves its kernel."""
    program = compilation.program
    stores = [op for tiles in compilation.tile for op in tiles.ops if op.name == "TSTORE"]
    changing = {op.operands["tensor"].name for op in stores if op.holds is None}
    hidden = changing - {value.name for tiles in compilation.tile for value in tiles.outputs}

    def unprobed(origin: Origin) -> Origin:
        return Origin(origin.layer) if origin.probe and origin.probe.storage in changing else origin

    steps = [
        replace(step, origins={pc: unprobed(origin) for pc, origin in step.origins.items()})
        if isinstance(step, Kernel)
        else step
        for step in program.steps
    ]
    layers = [
        replace(layer, outputs=tuple(output for output in layer.outputs if output.storage not in hidden))
        for layer in program.layers
    ]
    return replace(program, steps=tuple(steps), layers=tuple(layers))


def fusion_notes(program: Checked, stages: Sequence[Stage]) -> Iterator[Note]:
    """A stage passes each tile through all its operations; between stages, the whole tensor is stored."""
    stages_at: dict[object, set[int]] = {}
    for index, stage in enumerate(stages):
        # Work on a single element, such as a run-time scalar, makes no pass over the tensor.
        for op in (op for op in stage.chain if op.result.type.elements > 1):
            stages_at.setdefault(op.at, set()).add(index)
    for region in (op for op in walk(program.ops) if op.name == "fused"):
        if count := len({index for op in region.blocks[0].ops for index in stages_at.get(op.at, ())}):
            several = f"{count} stages, as a stage has up to {LONGEST_STAGE} steps"
            text = "one stage" if count == 1 else several
            yield Note("lowering", region.at.line, "fused", f"direct, in {text}")
